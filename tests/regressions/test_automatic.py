import numpy as np
import pytest

import fusejit
from tests.regressions.helpers import check, numbers


def test_short_axes_count_towards_a_tiles_shared_memory(backend):
    def function(a):
        b = a + 1
        return b[:, :, :-2] * b[:, :, 2:]

    check(function, numbers(4, 2, 11, dtype="float64"), backend=backend)


def test_a_reduction_between_two_siblings_is_not_cut_off(backend):
    def function(a):
        doubled = a * 2
        return doubled - doubled.max(axis=1, keepdims=True)

    def schedule(s):
        s["doubled"].compute_with(s.outputs[0])

    check(function, numbers(5, 40), backend=backend, schedule=schedule)


def test_a_stage_that_siblings_need_does_not_join_a_kernel_that_needs_them(backend):
    def schedule(s):
        s.outputs[1].compute_with(s.outputs[0])

    def function(a):
        first = a + 1
        shifted = first[::-1] * 3
        needed = a * 5
        second = needed[::-1] + 2
        return first, second, needed, shifted + 1

    check(function, numbers(40), backend=backend, schedule=schedule)


def test_the_readers_of_a_stored_sibling_stay_out_of_its_kernel(backend):
    def function(a, b):
        least = a.min(1, keepdims=True)
        above = a - least
        most = above.max(1, keepdims=True)
        return above - most, b + 1

    def schedule(s):
        host = s.outputs[1]
        s["most"].compute_root()
        s["above"].compute_with(host)
        s["least"].compute_at(host, host.axes[0], memory="shared")

    check(function, numbers(4, 17), numbers(6, 19), backend=backend, schedule=schedule)


def test_a_reversed_short_axis_counts_towards_a_tile():
    def function(a):
        return a[:, ::-1] + np.roll(a, -1, 0)[:, ::-1]

    a = numbers(40, 2, 3, 4, dtype="float64")
    check(function, a, backend="checker")
    (kernel,) = fusejit.fuse(function, backend="checker", strict=True).explain(a).kernels
    assert kernel.buffers["a"].memory == "shared"


@pytest.mark.parametrize("joins", [False, True])
def test_a_row_is_not_updated_while_a_wider_sibling_reads_it(backend, joins):
    def function(x, row):
        total = x + row[:, ::2]
        row[:, ::2] += 1
        return total

    def schedule(s):
        total, row = s.outputs
        row.compute_with(total)

    args = numbers(7, 3), numbers(1, 6)
    check(function, *args, backend=backend, schedule=schedule if joins else None)
