"""Each compiler's decorator on a whole program. Each imports its library itself, on the clock."""

import sys
from types import FunctionType


def plain(function):
    return function


def fused(function):
    import fusejit

    return fusejit.fuse(function)


def with_numba(function):
    """Numba calls only helpers that are marked, so all those of the program's module are."""
    import numba.extending

    for helper in list(function.__globals__.values()):
        is_helper = isinstance(helper, FunctionType) and helper is not function
        if is_helper and helper.__module__ == function.__module__:
            numba.extending.register_jitable(helper)
    return numba.njit(cache=True)(function)


def with_jax(function):
    """JAX cannot trace NumPy's functions, so the module's `np` becomes `jax.numpy` for the call."""
    from unittest import mock

    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

    def call(*arguments):
        static = [k for k, value in enumerate(arguments) if isinstance(value, int | float)]
        with mock.patch.object(sys.modules[function.__module__], "np", jax.numpy):
            return jax.block_until_ready(jax.jit(function, static_argnums=static)(*arguments))

    return call


def with_torch(function):
    import torch

    return torch.compile(function)


DECORATORS = {
    "numpy": plain,
    "fusejit": fused,
    "numba": with_numba,
    "jax": with_jax,
    "torch": with_torch,
}
PEERS = ("numba", "jax", "torch")
CACHE_VARIABLES = (
    "FUSEJIT_CACHE_DIR",
    "NUMBA_CACHE_DIR",
    "JAX_COMPILATION_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
)
