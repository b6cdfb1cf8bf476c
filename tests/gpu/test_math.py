"""The CPU's sweep of math functions over their whole range, on CUDA."""

import numpy as np
import pytest

import fusejit
from tests.scalars.sweep import LOOPS, ROUNDED, ROUNDED_IF_COMPLEX, disagreement
from tests.scalars.test_accuracy import complex_operands, operands_of

pytestmark = pytest.mark.gpu

# A card would take all, but the emulator runs some million instructions a second.
EVERY = 11


def report(ufuncs, operands_for):
    found = ""
    for ufunc in ufuncs:
        operands = operands_for(ufunc)
        actual = fusejit.fuse(ufunc, backend="cuda", strict=True)(*operands)
        with np.errstate(all="ignore"):
            found += disagreement(ufunc, operands, actual, ufunc(*operands), on_gpu=True)
    return found


@pytest.mark.parametrize("arity", [1, 2])
@pytest.mark.parametrize("dtype", [np.dtype("float32"), np.dtype("float64")], ids=str)
def test_real_functions(dtype, arity):
    def sample(ufunc):
        with np.errstate(all="ignore"):
            return [x[::EVERY].copy() for x in operands_of(ufunc.__name__, dtype)]

    names = ROUNDED | {"fmod", "remainder", "floor_divide"}
    ufuncs = [f for f in LOOPS[(dtype,) * arity] if f.__name__ in names]
    assert not (found := report(ufuncs, sample)), found


@pytest.mark.parametrize("arity", [1, 2])
@pytest.mark.parametrize("dtype", [np.dtype("complex64"), np.dtype("complex128")], ids=str)
def test_complex_functions(dtype, arity):
    ufuncs = [f for f in LOOPS[(dtype,) * arity] if f.__name__ in ROUNDED | ROUNDED_IF_COMPLEX]
    operands = complex_operands(dtype, arity)
    assert not (found := report(ufuncs, lambda ufunc: operands)), found
