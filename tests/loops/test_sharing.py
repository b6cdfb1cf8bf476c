"""Threads share the trips of a loop only if no trip needs another."""

import contextlib
import math

import numpy as np
import pytest

from property_tests.python_fuzzer.launches import SHARED, interpreted_launches
from tests.loops.helpers import agrees, numbers

ROWS, COLUMNS = 150, 300


@pytest.fixture(params=["threads", "backwards"])
def shares(request):
    """Checks a function and whether it is shared. Backwards, a dependence shows with no race."""
    is_backwards = request.param == "backwards"

    def check(is_shared, function, *args, raises=None):
        with interpreted_launches() if is_backwards else contextlib.nullcontext():
            agrees(function, *args, raises=raises)
        assert not is_backwards or bool(SHARED) == is_shared

    return check


def relax(new, old):
    for i in range(1, len(new) - 1):
        for j in range(1, new.shape[1] - 1):
            new[i, j] = math.sin(old[i, j - 1] + old[i, j + 1]) + old[i, j]


VIEWS = {
    "apart": (True, lambda m: (m[:ROWS], m[ROWS:])),
    "the same": (True, lambda m: (m, m)),
    "a row behind": (False, lambda m: (m[1:], m[:-1])),
    "a row ahead": (False, lambda m: (m[:-1], m[1:])),
    "upside down": (False, lambda m: (m[1:], m[:0:-1])),
    "at twice the pace": (False, lambda m: (m[1:][:ROWS], m[::2])),
    "transposed": (False, lambda m: (m, m.T)),
}


@pytest.mark.parametrize("views", VIEWS)
def test_a_nest_over_views_of_one_array(views, shares):
    is_shared, of = VIEWS[views]
    shares(is_shared, lambda m: relax(*of(m)), numbers(2 * ROWS, COLUMNS))


def test_swapped_buffers_of_known_shape(shares):
    def run(old):
        new = old.copy()
        for _ in range(12):
            relax(new, old)
            old, new = new, old
        return old

    shares(True, run, numbers(ROWS, COLUMNS))


@pytest.mark.parametrize(("pitch", "is_shared"), [(COLUMNS, True), (COLUMNS - 2, False)])
def test_rows_that_overlap_by_their_last_elements(pitch, is_shared, shares):
    def run(m):
        rows, other = (
            np.lib.stride_tricks.as_strided(m.copy(), m.shape, (8 * pitch, 8)) for _ in range(2)
        )
        for _ in range(12):
            for i in range(ROWS):
                for j in range(COLUMNS - 1):
                    rows[i, j + 1] = math.sin(rows[i, j]) + m[i, j]
            rows, other = other, rows
        return rows.copy()

    shares(is_shared, run, numbers(ROWS, COLUMNS))


def test_a_number_that_is_carried(shares):
    def run(m):
        carried = 0.0
        for i in range(ROWS):
            for j in range(COLUMNS):
                m[i, j] = math.sin(carried)
            carried = i / 2

    shares(False, run, numbers(ROWS, COLUMNS))


def test_a_failing_trip_leaves_no_later_write(shares):
    def run(m):
        for i in range(len(m)):
            for j in range(COLUMNS):
                m[i, j] += math.log(m[i, j]) * math.cos(j)

    m = abs(numbers(4 * ROWS, COLUMNS)) + 1
    m[2 * ROWS, 7] = -1
    shares(True, run, m, raises=ValueError)


def test_indices_from_data_may_repeat(shares):
    def run(totals, places, m):
        for i in range(ROWS):
            for j in range(COLUMNS):
                totals[places[i]] += math.sin(m[i, j])

    shares(False, run, np.zeros(20), numbers(ROWS, dtype=int), numbers(ROWS, COLUMNS))


def subtract_pivot_row(a, pivots):
    for k in range(12):
        for i in range(k + 1, len(a)):
            a[i, k] /= pivots[k, k]
            a[i, k + 1 :] -= a[i, k] * pivots[k, k + 1 :] + 0.5 * a[i, k + 1 :]


def test_rows_that_take_a_multiple_of_another(shares):
    shares(True, lambda a: subtract_pivot_row(a, a), numbers(400, 400) + 20)


def test_rows_among_which_the_pivot_lies(shares):
    shares(False, lambda a: subtract_pivot_row(a, a[200:]), numbers(400, 400) + 20)


@pytest.mark.parametrize("step", [1, -1])
def test_rows_that_read_their_own_neighbours(step, shares):
    def run(a):
        for k in range(12):
            for i in range(len(a)):
                a[i, k + 1 :] += 0.5 * a[i, k:-1][::step] * a[i, k + 1 :]

    shares(False, run, numbers(400, 400) / 64)
