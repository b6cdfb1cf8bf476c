"""Python goes on from wherever native code leaves off, and does nothing twice."""

import contextlib
import random
import sys
from collections import namedtuple

import numpy as np
import pytest

import fusejit
from fusejit.baseline.sites import Site
from fusejit.baseline.watcher import watcher
from fusejit.frontend.capture import fixpoint, loops
from tests.loops.helpers import N, agrees, compiles_whole, numbers


def unread(value):
    """A generator is left to Python."""
    yield value


def through_python(value):
    return next(unread(value))


def test_an_endless_loop_that_fails_its_first_check():
    def scan(a):
        i = 0
        while True:
            a[i] += 1
            i += 1

    compiles_whole(scan, numbers(), raises=IndexError)


def test_a_while_test_that_fails_its_first_check():
    def scan(a):
        i = 0
        while a[i] < 100:
            i += 1

    compiles_whole(scan, numbers(), raises=IndexError)


def test_a_library_raises_at_its_own_statement():
    def solve(m, b):
        tried = failed = 0
        for t in range(N):
            m[0, 0] = t % 3
            tried += 1
            try:
                b[:] = np.linalg.solve(m, b)
            except np.linalg.LinAlgError:
                failed += 1
        return tried, failed

    agrees(solve, np.eye(2), np.ones(2))


def test_printing_raises_at_its_own_statement():
    def report(a):
        failed = 0
        for t in range(N):
            x = a[t]
            try:
                print("%d" % x)  # noqa: UP031
            except ValueError:
                failed += 1
        return failed

    agrees(report, np.where(numbers() > 5, np.nan, 1.0))


def test_a_draw_of_another_type_is_not_made_again():
    def walk(seed):
        rng, total = random.Random(seed), 0
        for t in range(N):
            total += rng.choice((1, 2.5)) * t
        return total, rng.random()

    agrees(walk, 1)


def test_a_call_gives_an_integer_past_64_bits():
    def bits(a, seed):
        rng, odd = random.Random(seed), 0
        for t in range(N):
            odd += rng.getrandbits(64) % 2 + a.item(t) % 2
        return odd, rng.random()

    agrees(bits, np.arange(N, dtype=np.uint64) << np.uint64(58), 1)


def test_a_library_writes_its_first_argument():
    def shifted(a, widths, at, new):
        for t in range(N):
            new[0] = t % 3 + 1
            np.put(widths, at, new)
            for step in range(0, 6, widths[0]):
                a[step] += 1

    agrees(shifted, numbers(), np.array([1]), np.array([0]), np.array([1]))


@pytest.mark.parametrize("kind", ["text", "named tuple"])
def test_an_inner_loop_goes_on_from_its_place(kind):
    def over_text(a, _):
        for t in range(N):
            for letter in "abc":
                a[t] += 1
                if letter == "b":
                    through_python(letter)

    def over_fields(a, point):
        for t in range(N):
            for x in point:
                a[t] += x
                if x == 2:
                    through_python(x)

    point = namedtuple("Point", "x y z")(1, 2, 3)
    agrees(over_text if kind == "text" else over_fields, numbers(), point)


def test_an_iterator_is_started_once():
    class Counting:
        def __iter__(self):
            self.count = 0
            return self

        def __next__(self):
            self.count += 1
            if self.count > 600:
                raise StopIteration
            return self.count

        def __len__(self):
            return 0

    def total(log):
        for _ in range(1000):
            for item in Counting():
                log.append(through_python(item))
            return len(log)

    assert fusejit.fuse(total)([]) == 600


def test_an_error_from_an_iterator_names_the_line_of_its_loop():
    def parse(a, words):
        for _ in range(1000):
            for number in map(int, words):
                a[0] += number

    agrees(parse, numbers(), ["1", "two"], raises=ValueError, must_compile=False)


def test_the_manager_of_a_with_is_found_once():
    def guarded(a, calls):
        def manager():
            calls.append(1)
            return contextlib.nullcontext

        def run(make):
            for t in range(N):
                a[t] += 1
                chosen = make()
                with chosen():
                    a[t] *= 2
                with make()():
                    a[t] -= 3

        run(manager)

    agrees(guarded, numbers(), [])


def test_an_exit_within_errstate_keeps_the_module():
    def step(xp, a, t):
        with xp.errstate(all="ignore"):
            a[t] /= through_python(0.0)

    def run(a):
        for t in range(N):
            a[t] += 1
            step(np, a, t)

    agrees(run, numbers())


def test_a_list_that_was_appended_is_still_that_list():
    def table(a):
        rows, others = [], []
        for t in range(N):
            row = [t]
            rows.append(row)
            row.append(a[t])
            others.append([t])
            others[-1].append(a[t])
        return rows, others

    agrees(table, numbers())


def test_a_view_that_was_appended_is_still_that_view():
    def rows(m):
        kept = []
        for t in range(N):
            m[t, 0] += 1
            row = m[t]
            kept.append(row)
        return kept, row

    agrees(rows, numbers(N, 2))


class State:
    def __init__(self):
        self.log, self.u, self.v = [], numbers(200), numbers(200, seed=1)


def test_a_list_that_is_replaced_on_some_trips():
    def run(state, a):
        for t in range(N):
            if a[t] > 0:
                state.log = [t]
            state.log.append(t)
            a[t] = len(state.log)

    agrees(run, State(), numbers())


def test_a_list_that_may_be_either_of_two():
    def run(a):
        for t in range(N):
            left, right = [0], [1]
            chosen = left if a[t] > 0 else right
            chosen.append(t)
            a[t] = len(left)

    agrees(run, numbers(), must_compile=False)


def test_an_array_that_is_replaced_on_some_trips():
    def run(state, a):
        for t in range(N):
            if a[t] > 0:
                state.u = state.v * 2
            state.u[1:] += 1
            a[t] = state.u[1]

    agrees(run, State(), numbers())


def test_a_view_that_is_first_read_after_a_choice_of_arrays():
    def run(a, b, flags):
        view = a[::-1]
        for t in range(N):
            either = a if flags[t] > 0 else b
            view[:] = either + t

    agrees(run, numbers(6), numbers(6, seed=1), numbers())


def test_a_list_is_reversed_as_it_is_gone_through():
    def run(a, items):
        for t in range(N):
            for x in reversed(items):
                items[0] = x + 1
                a[t] += x

    agrees(run, numbers(), [1, 2, 3])


def test_a_slice_of_text_is_text():
    def run(a):
        for t in range(N):
            a[t] += 1
            label = "abc"[1:]
        return label

    agrees(run, numbers())


def test_recursion_through_a_loop_goes_as_deep_as_in_python():
    def depth(levels):
        total = 0
        while total < levels:
            total += 1 + depth(levels - 1)
        return total

    levels = sys.getrecursionlimit() - 200
    assert fusejit.fuse(depth)(levels) == levels


def test_a_loop_over_what_is_no_iterable_fails_at_its_line():
    def run(a):
        for t in range(N):
            a[t] += 1
            for _ in t if t > 30 else ():
                pass

    agrees(run, numbers(), raises=TypeError)


def test_a_selection_with_two_names_is_one_array():
    def run(a):
        total = 0
        for t in range(N):
            picked = same = a[a > t % 5]
            a += 1
            if t % 9 == 0:
                through_python(t)
            picked += 1
            total += same.sum()
        return total, picked, same

    agrees(run, numbers(200))


def test_definitions_within_a_with_run_once_each():
    def nested(a, log):
        for i in range(N):
            a[i] += 1
            with contextlib.suppress(IndexError):

                def first(_=log.append("first")):  # noqa: B008
                    pass

                a[i] *= 2

                class Second:
                    log.append("second")

    agrees(nested, numbers(), [])


def test_a_constant_that_outgrows_64_bits_on_every_trip():
    def run(a):
        h = 1
        for _ in range(3):
            for i in range(N):
                h -= 6364136223846793005
                h = (h + h) // 2
                a[i] = h * 3 % 100
        return h

    agrees(run, numbers(), must_compile=False)


def test_a_fault_in_capture_leaves_the_loop_to_python(monkeypatch):
    def run(a):
        for i in range(N):
            a[i] += i

    monkeypatch.setattr(loops, "run_root", lambda *args: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fusejit.fuse(run, backend="cpu")(numbers())
    monkeypatch.delenv("FUSEJIT_IR")
    watcher.cache_clear()
    (note, *_) = agrees(run, numbers(), must_compile=False).notes
    assert "ZeroDivisionError" in note.reason


def test_an_error_after_a_draw_neither_draws_again_nor_loses_it():
    def walk(a, seed):
        rng = random.Random(seed)
        with contextlib.suppress(IndexError):
            for t in range(2 * N):
                a[t % N] = a[rng.choice((1, 2)) + t]
        return rng.random()

    agrees(walk, numbers(), 1)


def test_a_view_that_an_inner_loop_leaves_stays_one_object():
    def last_row_twice(m):
        for step in range(300):
            if step == 0:
                continue
            for row in m:
                row[0] += 1
            return row, row

    agrees(last_row_twice, numbers(3, 5))


def test_a_while_loop_that_never_settles_is_not_entered_again_before_a_trip(monkeypatch):
    def count_up(a):
        t = 0
        while t < N - 1:
            t += 1
            a[t] += 1

    monkeypatch.setattr(fixpoint, "_MOST_PASSES", 0)
    monkeypatch.setattr(Site, "_is_wanted", lambda site, region: True)
    assert agrees(count_up, numbers()).entries <= 2 * N


def test_a_handler_sees_a_variable_that_only_it_reads():
    def last_before_the_end(a):
        last = -1.0
        try:
            for i in range(2 * N):
                last = 2 * a[i]
                a[i] += 1
        except IndexError:
            return last

    agrees(last_before_the_end, numbers())
