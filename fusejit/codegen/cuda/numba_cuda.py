"""Every import of `numba.cuda`. It takes over a second, so nothing imports this before it must."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusejit.errors import FusejitError

# numba-cuda 0.30 registers this alias at its first compile, and NumPy 2.5 has removed it.
vars(np).setdefault("row_stack", np.vstack)

from numba import cuda as cuda  # noqa: E402


def simulated(function: Callable[..., None]) -> Any:
    """What `cuda.jit` returns under NUMBA_ENABLE_CUDASIM=1, whether or not that is set."""
    from numba.cuda.simulator.kernel import FakeCUDAKernel

    return FakeCUDAKernel(function, False)


def check_compiler() -> None:
    if cuda.config.ENABLE_CUDASIM:
        raise FusejitError(
            "NUMBA_ENABLE_CUDASIM=1 replaces Numba's CUDA compiler with its simulator. Unset it "
            'to compile for a GPU; backend="simulator" works without it.'
        )
