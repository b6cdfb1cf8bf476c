"""Every elementwise ufunc, through the whole pipeline, on every dtype that NumPy takes for it."""

import warnings

import numpy as np
import pytest

import fusejit
from fusejit.scalars import DTYPES

UFUNCS = sorted(
    {u for u in vars(np).values() if isinstance(u, np.ufunc) and not u.signature} - {np.isnat},
    key=lambda ufunc: ufunc.__name__,
)


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, 0, 1, 3, limits.max], dtype)
    if dtype.kind == "f":
        return np.array([-2.5, 0.0, 0.75, np.inf, np.nan], dtype)
    return np.array([0.5 - 2j, -0.25 + 0.5j, 3], dtype)


def calls(ufunc):
    """Each pairing of edge values in one dtype, then mixed dtypes and Python scalars."""
    columns = [edge_values(dtype) for dtype in sorted(DTYPES, key=str)]
    if ufunc.nin == 1:
        return [(column,) for column in columns]
    same = [(column[:, None], column) for column in columns]
    small, half, unsigned = (edge_values(np.dtype(code)) for code in ("i1", "f2", "u8"))
    return [
        *same,
        (small, half),
        (half, small),
        (unsigned, small),
        (half, 2),
        (3, small),
        (small, 0.5),
    ]


def accepted(ufunc, args):
    try:
        return ufunc(*args)
    except (TypeError, ValueError):
        return None


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_agrees_with_numpy(ufunc):
    with warnings.catch_warnings(action="ignore"):
        cases = [
            (args, want) for args in calls(ufunc) if (want := accepted(ufunc, args)) is not None
        ]
    fused = fusejit.fuse(
        lambda every: [ufunc(*args) for args in every], backend="checker", strict=True
    )
    results = fused([args for args, _ in cases])
    for got, (args, want) in zip(results, cases, strict=True):
        pairs = zip(got, want, strict=True) if ufunc.nout > 1 else [(got, want)]
        for found, wanted in pairs:
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), args
            if wanted.dtype.kind in "fc":
                tolerance = 8 * np.finfo(wanted.dtype).eps
                np.testing.assert_allclose(found, wanted, rtol=tolerance, err_msg=str(args))
            else:
                np.testing.assert_array_equal(found, wanted, err_msg=str(args))
