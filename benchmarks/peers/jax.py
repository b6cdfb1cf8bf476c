"""`jax.jit`."""

import jax
import jax.numpy as jnp

from benchmarks.peers import ported
from benchmarks.programs.core import JACOBI_STEPS
from benchmarks.race import Contender


def jacobi(u):
    """Alternating two buffers lets XLA update each in place, which is three times faster."""

    def step(u, out):
        average = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        return out.at[1:-1, 1:-1].set(average)

    def two_steps(_, buffers):
        u, spare = buffers
        spare = step(u, spare)
        return step(spare, u), spare

    return jax.lax.fori_loop(0, JACOBI_STEPS // 2, two_steps, (u, u))[0]


REWRITTEN = {"softmax": jax.nn.softmax, "jacobi": jacobi}


def contender(workload, inputs, device):
    function = REWRITTEN.get(workload.name) or ported(workload.function, jnp)
    arrays = jax.device_put(tuple(array.copy() for array in inputs), jax.devices(device)[0])
    return Contender(jax.jit(function), lambda: arrays, wait=lambda y: y.block_until_ready())
