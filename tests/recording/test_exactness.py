"""Work that is called exact gives NumPy's very bits in a kernel."""

import numpy as np
import pytest

import fusejit
from fusejit.frontend.tape.exactness import is_exact_scalar
from fusejit.scalars.table import OPS


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_exact_ufuncs_give_numpys_bits(dtype):
    ufuncs = [
        ufunc
        for name, op in OPS.items()
        if is_exact_scalar(name, np.dtype(dtype))
        and isinstance(ufunc := getattr(np, name, None), np.ufunc)
        and (np.dtype(dtype),) * ufunc.nin in op.signatures
    ]
    assert len(ufuncs) > 15

    def each(a, b):
        return [ufunc(*(a, b)[: ufunc.nin]) for ufunc in ufuncs]

    rng = np.random.default_rng(0)
    parts = rng.random((2, 2, 3000)) * 10.0 ** rng.integers(-3, 4, (2, 2, 3000))
    a, b = (parts[0] + 1j * parts[1] if dtype is np.complex128 else parts[0]).astype(dtype)
    got = fusejit.fuse(each, backend="cpu", strict=True)(a, b)
    for ufunc, ours, theirs in zip(ufuncs, got, each(a, b), strict=True):
        assert ours.tobytes() == theirs.tobytes(), ufunc
