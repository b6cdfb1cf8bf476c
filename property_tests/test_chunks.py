"""Random programs on randomly chunked Dask arrays give what they give on NumPy arrays."""

import itertools

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

import fusejit
from fusejit.frontend.numpy.nesting import leaves
from fusejit.testing import programs
from property_tests.settings import seeded

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

# Views of bytes, selections of unknown length, and the kinds of indexing that Dask lacks.
_REFUSALS = ("another type", "depends on the data", "Slicing with dask", "fancy indexing")


def chunked(array, random):
    def divided(extent):
        cuts = random.sample(range(1, extent), min(max(extent - 1, 0), random.randint(0, 2)))
        return tuple(b - a for a, b in itertools.pairwise([0, *sorted(cuts), extent]))

    return da.from_array(array, tuple(map(divided, array.shape)))


@seeded(12, thorough=25)
@given(programs(), st.randoms(use_true_random=True))
def test_chunks_change_nothing(program, random):
    # Dask arrays cannot overlap, so neither side's do.
    plain = [np.array(array, order="C") for array in program.args]
    lazy = [chunked(array, random) for array in plain]
    try:
        result = fusejit.fuse(program.function, backend="checker")(*lazy)
    except (fusejit.FusejitError, NotImplementedError) as error:
        if not any(cause in str(error) for cause in _REFUSALS):
            raise
        reject()
    with np.errstate(all="ignore"):
        expected = fusejit.fuse(program.function, backend="checker")(*plain)
    computed = dask.compute(*leaves((result, lazy)), scheduler="sync")
    for got, want in zip(computed, leaves((expected, plain)), strict=True):
        got, want = np.asarray(got), np.asarray(want)
        assert (got.shape, got.dtype.name) == (want.shape, want.dtype.name)
        # Only the order of a sum may differ.
        slack = np.finfo(want.dtype).eps ** 0.5 if want.dtype.kind in "fc" else 0
        np.testing.assert_allclose(got, want, rtol=slack, atol=slack)
