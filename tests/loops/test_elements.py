"""What a compiled loop over single elements may contain. `test_scalars.py` has the arithmetic."""

import cmath
import math
import random
from unittest import mock

import numpy as np
import pytest

import fusejit
from fusejit.host.compiled import Run
from tests.loops.helpers import N, agrees, compiles_whole, numbers


@pytest.mark.parametrize("code", "?bBhHiIlLefdFD")
def test_loads_and_stores_of_every_dtype(code):
    def shuffle(m, order):
        for i in range(N):
            j = order[i]
            m[i][0], m[j, -1] = m[j, -1], m[i][0]
            m[-1 - i, 1] = m[i, 0] + m[j][1]

    compiles_whole(shuffle, abs(numbers(N, 3)).astype(code), numbers(dtype="int16"))


def test_functions_conditions_and_chains():
    def run(a, out):
        z = 1j
        for i in range(N):
            x = a[i]
            y = math.sin(x) + np.sqrt(abs(x)) if -3 < x <= 5 else max(x, 0.5) or min(i, x)
            z = z * complex(0.5, 0.25) + complex(i and round(y), 1)
            out[i] = y + cmath.phase(z)
        return y, z

    compiles_whole(run, numbers(), np.zeros(N))


def first_above(a, level):
    for i in range(len(a)):
        if a[i] > level:
            return i
    return -1


def test_helpers_with_loops_and_lists_that_are_read():
    def run(a, taps, signs):
        total = 0
        for i in range(N):
            total += first_above(a, i % 12) * taps[i % len(taps)] * signs[i % 2]
        return total

    compiles_whole(run, numbers(), [0.25 * k for k in range(30)], (1, -1))


def test_rows_windows_and_shrinking_slices():
    def run(m, w, out):
        for k in range(N - 3):
            m[k + 1, k + 1 :] -= m[k, k + 1 :] % 3
            out[k] = np.sum(m[k : k + 3, k : k + 3] * w) + m[k, :k] @ m[:k, k]

    compiles_whole(run, numbers(N, N), numbers(3, 3), np.zeros(N))


@pytest.mark.parametrize("shift", [-1, 0, 1])
@pytest.mark.parametrize("step", [1, -1])
def test_trips_that_depend_on_each_other_through_a_view(shift, step):
    def sweep(target, source):
        for i in range(len(target)):
            target[i] = source[i] / 2 + 1

    def run(a):
        sweep(a[1:-1], a[1 + shift : len(a) - 1 + shift][::step])

    compiles_whole(run, numbers(1000))


def test_arrays_that_overlap_only_in_a_later_call():
    def sweep(target, source):
        for i in range(len(target)):
            target[i] = source[i] + 1

    fused = fusejit.fuse(sweep, backend="cpu", strict=True)
    fused(np.zeros(999), np.zeros(999))
    a = np.zeros(1000)
    fused(a[1:], a[:-1])
    np.testing.assert_array_equal(a, np.arange(1000))


@pytest.mark.parametrize("bad", [N, -N - 1, 2**62])
def test_a_bad_index_raises_at_its_line_after_all_earlier_writes(bad):
    def scatter(a, b, c, places):
        for i in range(N):
            b[i] = 1
            c[i], a[places[i]], b[i] = 2, 3, 4
            c[i] = 5

    places = np.arange(N)
    places[25] = bad
    compiles_whole(scatter, *np.zeros((3, N)), places, raises=IndexError)


@pytest.mark.parametrize(("first", "last"), [(0, N + 1), (-N - 1, 0), (-N, N)])
def test_checks_that_are_hoisted_still_stop_at_the_right_trip(first, last):
    def run(m, first, last):
        for row in range(N):
            for i in range(first if row > 20 else 0, last if row > 20 else N):
                m[row, i] += i

    agrees(run, numbers(N, N), first, last, raises=None if first == -N else IndexError)


def test_a_bad_index_within_a_helper_has_both_lines():
    def element(a, i):
        return a[i]

    def run(a):
        for i in range(N + 1):
            element(a, i)

    with pytest.raises(IndexError, match=f"index {N} is out of bounds") as caught:
        fusejit.fuse(run, backend="cpu", strict=True)(numbers())
    own = [entry for entry in caught.traceback if str(entry.path) == __file__]
    assert [str(entry.statement).strip() for entry in own[-2:]] == ["element(a, i)", "return a[i]"]


def test_a_read_only_array_is_not_written():
    def run(a, frozen):
        frozen.flags.writeable = False
        for i in range(N):
            a[i] = frozen[i]
            if i > 20:
                frozen[i] = 0

    agrees(run, np.zeros(N), numbers(), raises=ValueError)


def test_an_integer_past_64_bits_goes_back_to_python():
    def run(out):
        value = 1
        for i in range(3 * N):
            value = value * 3 + i if i % 60 < 50 else value % 1000
            out[i] = value % 251
        return value

    agrees(run, np.zeros(3 * N, np.uint8))


def test_a_python_integer_that_does_not_fit_an_element_raises():
    def run(a):
        for i in range(N):
            a[i] = a[i] // 2 + 5 * i

    compiles_whole(run, numbers(dtype="int8"), raises=OverflowError)


def test_draws_come_in_order():
    def run(a, rng, seed):
        dice = random.Random(seed)
        for i in range(N):
            if a[i] > 0:
                a[i] = rng.random() + rng.normal()
            a[i] += rng.integers(10) + dice.randint(1, 6)
        return dice.random()

    compiles_whole(run, numbers(), np.random.default_rng(0), 1)


@pytest.mark.parametrize("length", [8, 300])
def test_an_array_that_may_be_either_of_two_overlaps_both(length):
    def shift(a, b):
        for t in range(N):
            either = a if t % 3 else b
            either[1:] = a[:-1] + b[:-1] % 3

    compiles_whole(shift, numbers(length), numbers(length, seed=1))


def test_a_window_that_runs_off_its_array_is_cut_short():
    def part(a, out):
        head = a[:N]
        for i in range(N):
            out[i] = head[i : i + 3].sum()

    agrees(part, np.arange(2.0 * N), np.zeros(N))


@pytest.mark.parametrize("length", [4, 300])
def test_conversion_to_the_default_dtype_gives_floats(length):
    def run(a):
        for i in range(N):
            a[i % 4] += 1
            converted = a.astype(None)
        return converted

    compiles_whole(run, numbers(length, dtype="int32"))


def test_a_statement_on_changing_shapes_needs_no_array_for_its_terms():
    def run(a, b, c):
        for i in range(1, len(a)):
            a[:i] -= (b[:i] * c[i] + np.abs(c[:i])) * 0.25
            c[i:] = b[i:] * b[i:] - a[i:] * 0.5

    with mock.patch.object(Run, "put", side_effect=AssertionError):
        agrees(run, numbers(400), numbers(400) + 1, numbers(400) - 1)


def test_the_terms_of_an_update_read_its_target_as_it_was():
    def run(a):
        for i in range(1, len(a)):
            a[1 : i + 1] -= (a[:i] * 0.5 + a[:i][::-1] * 0.25) * 0.5
            a[:i] = (a[1 : i + 1] * 0.5 - a[0]) + a[:i] * 0.125

    agrees(run, numbers(400))
