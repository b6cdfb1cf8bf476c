"""Tests that ranges prove are gone, unswitched bodies have none, and barriers are all needed."""

import ast

import numpy as np
import pytest

from fusejit import shift
from tests.schedules import syntax
from tests.schedules.harness import also_simulated, kernel
from tests.schedules.patterns import (
    BX,
    TX,
    blur,
    five_point_mean,
    gpu_tile,
    merge,
    share,
    three_point_mean,
    tile,
)


def comparisons(tree):
    return [ast.unparse(node) for node in syntax.nodes(tree, ast.Compare)]


def serial(s):
    out = s.outputs[0]
    out.bind({out.axes[0]: BX})


def test_slices_need_no_test():
    assert comparisons(kernel(blur, serial, (20, 30)).tree) == []


@pytest.mark.parametrize(("offset", "test"), [(2, "j >= 2"), (-2, "j < n1 - 2")])
def test_shift_tests_only_the_side_that_it_can_leave(offset, test):
    made = kernel(lambda x: shift(x, (0, offset)), serial, (20, 30))
    assert comparisons(made.tree) == [test]


def test_one_thread_writes_what_all_of_them_have(check):
    def function(x):
        scale = x[:, 0] + 1
        return x * scale[:, None]

    def schedule(s):
        out = s.outputs[0]
        out.bind({out.axes[0]: BX, out.axes[1]: TX})
        s["scale"].compute_at(out, out.axes[0], memory="shared")

    check(function, schedule, (20, 30))
    assert comparisons(kernel(function, schedule, (20, 30)).tree) == ["tx == 0", "tx < n1"]


def unswitched_branch(made):
    return next(branch for branch in syntax.nodes(made.tree, ast.If) if branch.orelse)


def padded(mode):
    def function(x):
        p = np.pad(x, 1, mode=mode)
        return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]

    return function


def rolled(x):
    return np.roll(x, 1, axis=0) + np.roll(x, -1, axis=1)


@pytest.mark.parametrize(
    "function",
    [five_point_mean, padded("edge"), padded("reflect"), padded("wrap"), rolled],
    ids=["constant", "edge", "reflect", "wrap", "roll"],
)
def test_unswitched_body_has_no_test_clamp_or_remainder(check, function):
    def schedule(s):
        out = s.outputs[0]
        (_, column), _ = tile(out, 4, 8)
        out.unswitch(column)

    check(function, schedule, (19, 37))
    made = kernel(function, schedule, (19, 37))
    body = unswitched_branch(made).body
    assert syntax.accesses(body, "x")
    assert syntax.branches(body) == syntax.divisions(body) == []
    assert [syntax.calls(body, name) for name in ("min", "max", "wrap")] == [[], [], []]


@also_simulated
def test_unswitch_around_a_barrier_is_the_whole_blocks_choice(check):
    def schedule(s):
        out = s.outputs[0]
        block = gpu_tile(out, 4, 8)
        share(s["x"], out, block)
        out.unswitch(block)

    check(five_point_mean, schedule, (13, 27))
    (function,) = kernel(five_point_mean, schedule, (13, 27)).tree.body
    phases = [statement for statement in function.body if isinstance(statement, ast.If)]
    assert len(phases) == 2
    assert (syntax.barriers(function), syntax.barriers(phases)) == (1, 0)
    for phase in phases:
        assert syntax.branches(phase.body) == []
        assert {name.id for name in syntax.nodes(phase.test, ast.Name)} == {"bx", "by", "n0", "n1"}


def test_unswitch_of_a_merged_loop(check):
    def schedule(s):
        out = s.outputs[0]
        out.unswitch(out.split(merge(out, out.axes), 4)[0])

    check(five_point_mean, schedule, (13, 27))
    branch = unswitched_branch(kernel(five_point_mean, schedule, (13, 27)))
    assert syntax.branches(branch.body) == []


def chain(x):
    a = three_point_mean(x)
    b = x * 2
    return three_point_mean(a) + three_point_mean(b)


def fork(x):
    a = x + 1
    b = x * 2
    return three_point_mean(a) + three_point_mean(b)


def pointwise(x):
    a = x + 1
    return a * a


@pytest.mark.parametrize(
    ("function", "staged", "in_a_loop", "barriers"),
    [
        pytest.param(three_point_mean, "", False, 0, id="nothing shared"),
        pytest.param(pointwise, "a", False, 0, id="each thread reads its own"),
        pytest.param(pointwise, "a", True, 0, id="each thread reads its own, in a loop"),
        pytest.param(three_point_mean, "x", False, 1, id="read after write"),
        pytest.param(three_point_mean, "x", True, 2, id="and write after read"),
        pytest.param(fork, "ab", False, 1, id="independent tiles share one"),
        pytest.param(chain, "xab", False, 2, id="one for each level of a chain"),
        pytest.param(chain, "xab", True, 2, id="a chain's own barriers protect its tiles"),
    ],
)
def test_no_barrier_to_spare(check, function, staged, in_a_loop, barriers):
    def schedule(s):
        out = s.outputs[0]
        run, lane = out.split(out.axes[0], 8)
        out.bind({lane: TX} if in_a_loop else {run: BX, lane: TX})
        for name in staged:
            share(s[name], out, run, rank=1)

    check(function, schedule, 50)
    assert syntax.barriers(kernel(function, schedule, 50).tree) == barriers


def test_one_thread_needs_no_barrier():
    def schedule(s):
        out = s.outputs[0]
        s["x"].compute_at(out, out.split(out.axes[0], 8)[0], memory="shared")

    assert syntax.barriers(kernel(three_point_mean, schedule, 50).tree) == 0
