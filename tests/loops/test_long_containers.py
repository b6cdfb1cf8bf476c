"""Long lists and dicts give Python's results, and none of fusejit's own code runs for each item."""

import copy
import functools
import itertools
import operator
import sys
from collections import Counter, deque
from pathlib import Path

import numpy as np
import pytest

import fusejit
from fusejit.baseline.hooks import CallHook
from fusejit.baseline.regions import Region
from fusejit.frontend import recorder
from fusejit.frontend.capture import support
from tests.loops.helpers import agrees, numbers
from tests.loops.test_budget import spy_on

LONG = 5000
PACKAGE = str(Path(fusejit.__file__).parent)


@pytest.fixture(autouse=True)
def _empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSEJIT_CACHE_DIR", str(tmp_path))


def own_calls(function, *args):
    """How often a function of fusejit's is called or resumed."""
    count = 0

    def note(frame, event, _):
        nonlocal count
        count += event == "call" and frame.f_code.co_filename.startswith(PACKAGE)

    sys.setprofile(note)
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return count


def totals(rows, table):
    firsts = list(map(operator.itemgetter(0), rows))
    return sum(firsts), min(firsts), any(firsts), functools.reduce(lambda a, b: a - b, firsts)


def ordered(rows, table):
    rows.sort(key=lambda row: -row[1])
    return sorted(table, key=table.get), max(table.items()), [*reversed(rows)]


def to_arrays_and_back(rows, table):
    array = np.array(rows)
    return array.tolist(), np.asarray(list(table.values())), max(array[:, 0]), set(array[:, 1])


def taken_apart(rows, table):
    first, *rest = rows
    return first, rest[-1], [*zip(*map(tuple, rows), strict=True)], {*table}, {**table, -1: 0}


def rebuilt(rows, table):
    rows += rows[::2]
    pairs = dict(zip(table.values(), table, strict=True))
    return copy.deepcopy(rows), rows + rows, pairs, Counter(table.values()), deque(table, 3)


def searched(rows, table):
    return [0.5] in rows, rows.index(rows[-1]), rows == rows[:], ",".join(map(str, table))


def looped(rows, table):
    total = 0
    for key, value in table.items():
        total += key * value
    for key in iter(table):
        total -= key
    return total


def comprehended(rows, table):
    scale = 3
    grid = [i * j for i in range(70) for j in range(len(rows) // 70)]
    pairs = {str(a): b for a, (b, _) in zip(table, rows, strict=True)}
    return grid, pairs, sum(scale * value for value in table.values()), sorted(locals())[-1]


def containers(count):
    return numbers(count, 2).tolist(), dict(enumerate(numbers(count).tolist()))


USES = [totals, ordered, to_arrays_and_back, taken_apart, rebuilt, searched, looped, comprehended]


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("backend", [None, "cpu"])
def test_no_hook_runs_for_each_item(use, backend):
    def run(rows, table):
        # No reading of the source could tell what this calls.
        return USES[USES.index(use)](rows, table)

    agrees(run, *containers(LONG), fused=fusejit.fuse(run, backend=backend), must_compile=False)
    fused = fusejit.fuse(run, backend=backend)
    assert own_calls(fused, *containers(8 * LONG)) < 4 * LONG


def test_pending_arrays_reach_the_code_that_goes_through_a_long_list():
    def run(u, keys):
        v, sizes = u + 1, [u[:1] * 2] * LONG
        picked = [v[key] for key in keys]
        v += 1
        return picked, sorted(keys, key=lambda key: v[key]), np.concatenate(sizes), sum(sizes)

    keys = [key % 40 for key in range(LONG)]
    agrees(run, numbers(), keys, must_compile=False)


def test_giving_up_at_long_rows_loses_no_pending_work():
    def run(u, rows):
        u += 1
        rows.append([u[0], u[1]])
        return u * 2, [u + 3, *rows][0], next(zip(*rows, strict=True)), u * 4

    agrees(run, numbers(), containers(LONG)[0], fused=fusejit.fuse(run), must_compile=False)


def test_a_store_into_an_item_of_a_long_tuple_waits_for_its_array():
    def run(u, rows):
        rows[7][1].append(u * 2)
        u += 1
        return len(rows[7][1])

    agrees(run, numbers(), tuple((at, []) for at in range(LONG)), must_compile=False)


def test_an_error_in_a_long_comprehension_has_its_line_and_follows_earlier_stores():
    def run(u, values):
        u += 1
        return [1 // value for value in values]

    agrees(run, numbers(), range(-LONG, 1), raises=ZeroDivisionError, must_compile=False)


def test_loops_are_still_offered_once_recording_has_been_given_up():
    def run(count):
        total = 0
        for _ in itertools.repeat(None, LONG):
            total += 1
        for step in range(count):
            total += len(str(step))
        else:
            total += sum(step % 3 for step in range(count))
        return total, step

    hidden = {"run": run}
    assert fusejit.fuse(lambda count: hidden["run"](count))(LONG) == run(LONG)
    assert own_calls(fusejit.fuse(lambda count: hidden["run"](count)), 100 * LONG) < 30 * LONG


def test_a_function_with_a_long_comprehension_is_never_recorded():
    def run(values):
        return np.array([value * 2 for value in map(abs, values)])

    fused, values = fusejit.fuse(run), [*range(LONG)]
    with spy_on(recorder, "record") as record:
        for _ in range(3):
            np.testing.assert_array_equal(fused(values), run(values))
    assert record.call_count == 0


def test_a_recursion_that_branches_is_never_recorded():
    def total(u):
        return u[0] if len(u) == 1 else total(u[::2]) + total(u[1::2])

    fused, u = fusejit.fuse(total), numbers(1000)
    with spy_on(recorder, "record") as record:
        assert [fused(u) for _ in range(3)] == [u.sum()] * 3
    assert record.call_count == 0


def test_a_short_inner_loop_does_not_copy_a_long_list_at_each_entry(monkeypatch):
    def run(values, starts):
        found = {}
        for start in starts:
            total = 0.0
            for at in range(start, start + 600):
                total += values[at] * values[at - 1]
            found[str(start)] = total
        return found

    copies = []
    counted = lambda items, kind: copies.append(len(items)) or support.table(items, kind)  # noqa: E731
    monkeypatch.setitem(support.NAMESPACE, "table", counted)
    with spy_on(Region, "_table") as tried:
        args = numbers(100_000).tolist(), range(0, 90_000, 30)
        assert fusejit.fuse(run)(*args) == run(*args)
    assert tried.call_count > 0
    assert len(copies) <= 2


def test_a_call_that_leads_to_nothing_of_the_users_is_soon_left_alone():
    def run(words):
        found = []
        for word in words:
            found.append(word.upper())
        return found

    words = ["a", "b"] * LONG
    with spy_on(CallHook, "callee") as callee:
        assert fusejit.fuse(run)(words) == run(words)
    assert 0 < callee.call_count < LONG // 4


def test_a_call_that_was_left_alone_is_looked_at_again_in_the_next_call():
    def relax(u):
        for _ in range(3000):
            for i in range(1, len(u)):
                u[i] = (u[i] + u[i - 1]) / 2

    def run(action, items):
        for item in items:
            action(item)

    fused = fusejit.fuse(run)
    fused(abs, [*range(LONG)])
    with spy_on(Region, "load") as load:
        fused(relax, [numbers(4000)])
    assert load.call_count == 1
