"""`jax.jit`."""

import jax
import jax.numpy as jnp

from benchmarks.peers import ported
from benchmarks.programs.core import JACOBI_STEPS
from benchmarks.race import Contender


def softmax(x):
    return jax.nn.softmax(x, axis=1)


def jacobi(u):
    def step(_, u):
        return u.at[1:-1, 1:-1].set(
            0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        )

    return jax.lax.fori_loop(0, JACOBI_STEPS, step, u)


REWRITTEN = {"softmax": softmax, "jacobi": jacobi}


def contender(workload, inputs, device):
    function = REWRITTEN.get(workload.name) or ported(workload.function, jnp)
    arrays = jax.device_put(tuple(array.copy() for array in inputs), jax.devices(device)[0])
    return Contender(jax.jit(function), lambda: arrays, wait=lambda y: y.block_until_ready())
