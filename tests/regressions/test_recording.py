import contextlib
import itertools

import numpy as np
import pytest

import fusejit
from fusejit.testing import assert_matches_numpy
from tests.regressions.helpers import check, numbers


def test_overlapping_copy_whose_result_depends_on_numpys_order():
    def copy(a, target, source):
        a += 1
        a[target] = a[source]

    views = [slice(start, start + 3 * step, step) for start in (0, 1, 2) for step in (1, 2, 3)]
    views += [slice(9, 3, -2), slice(9, 6, -1), slice(8, 5, -1)]
    for target, source in itertools.permutations(views, 2):
        assert_matches_numpy(copy, numbers(12), target, source, backend="checker")


def test_compacting_in_place_stays_fused(backend):
    def compact(a):
        a[:6] = a[::2]

    check(compact, numbers(12), backend=backend)


def test_a_failed_flush_that_is_caught_still_fails_the_call():
    def out_of_memory(s):
        raise MemoryError

    def careless(a):
        doubled = a * 2
        with contextlib.suppress(MemoryError):
            float(doubled.max())
        return doubled

    with pytest.raises(fusejit.FusejitError, match="never done"):
        fusejit.fuse(careless, backend="checker", schedule=out_of_memory)(np.arange(4.0))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_statistics_of_too_few_terms_are_fused(dtype, backend):
    def function(a):
        none = a[:, :0]
        means = none.mean(), none.mean(1, keepdims=True), np.nanmean(none, 1)
        return *means, none.var(1), a.std(0, ddof=5), a.var(1, ddof=4), np.nanvar(a, 1, ddof=4)

    check(function, numbers(3, 4, dtype=dtype), backend=backend)


@pytest.mark.parametrize("strict", [False, True])
def test_statistics_of_too_few_terms_warn_in_every_call_and_are_stages(strict):
    def function(a):
        mean, variance = a[:, :0].mean(1), a.var(1, ddof=4)
        return mean + variance

    def schedule(s):
        s["mean"].compute_root()
        s["variance"].compute_root()

    fused = fusejit.fuse(function, backend="checker", schedule=schedule, strict=strict)
    for _ in range(3):
        with pytest.warns(RuntimeWarning, match="empty slice|Degrees of freedom") as warned:
            assert np.isnan(fused(numbers(3, 4))).all()
        assert len(warned) == 2


def test_a_copy_between_empty_views_of_one_array_is_fused():
    def function(a):
        a[-2::-2, -1] = a[0, :0]
        return a + 1

    check(function, numbers(1, 10), backend="checker")


@pytest.mark.parametrize("make", [np.copy, np.empty_like])
def test_a_named_view_sees_its_array_rewritten_after_a_partial_write(backend, make):
    def function(a):
        u = make(a)
        u[1:] = a[:-1]
        u[0] = 0
        inner = u[1:-1]
        before = inner * 2
        u += 1
        return before, inner * 2

    check(function, numbers(9), backend=backend)


def test_an_alias_that_is_met_after_a_library_has_given_an_array_back():
    def divide(frozen, box):
        with np.errstate(all="raise"):
            floor = np.floor(frozen)
            return box[0] / floor

    a = np.arange(1.0, 6.0)
    (frozen := a[:]).flags.writeable = False
    found = fusejit.fuse(divide, backend="checker")(frozen, [a])
    assert found.tolist() == [1.0] * 5
