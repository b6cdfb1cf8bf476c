"""Calls are replayed through library calls, branches on data and appends, and are still right."""

import asyncio
import contextlib
import functools
import types

import numpy as np
import pytest

from tests.replay.helpers import assert_same, fuse, ramp

lenient = functools.partial(fuse, strict=False)


def through_libraries(a):
    order = np.argsort(a * 2)
    a += np.median(a)
    a.sort()
    return np.fft.rfft(a + 1).real * 2, order, np.linalg.slogdet(np.diag(a)).sign


def residual(a):
    a[1:] *= 0.5
    if not np.isfinite(a).all():
        raise FloatingPointError
    largest = a.max()
    return float(largest), (a > 2).any(), a.min().item() + 1, largest < 9 or None


@pytest.mark.parametrize("function", [through_libraries, residual])
def test_new_values_take_the_same_path(function, recordings):
    fused = lenient(function)
    for n in range(4):
        got, want = ramp() + n, ramp() + n
        assert_same([fused(got), got], [function(want), want])
    assert len(recordings) == 1


def test_a_branch_that_goes_the_other_way_has_left_no_trace(recordings):
    def step(state):
        state.u += 1
        state.n += 1
        if state.u.sum() % 3 == 0:
            state.u *= 2
            state.log.append(state.u[0])

    fused = fuse(step)
    got, want = (types.SimpleNamespace(u=np.arange(2), n=0, log=[]) for _ in range(2))
    for _ in range(12):
        fused(got), step(want)
        assert_same(got, want)
    assert len(recordings) < 6


def test_a_library_call_that_gives_another_shape_or_raises():
    def function(a):
        a += 1
        return np.unique(a) * 2, np.linalg.inv(a.reshape(2, 2))

    fused = lenient(function)
    for values in ([1, 2, 3, 6], [1, 2, 3, 7], [1, 1, 2, 6]):
        assert_same(fused(np.array(values, float)), function(np.array(values, float)))
    with pytest.raises(np.linalg.LinAlgError):
        fused(a := np.array([0.0, 1, 2, 5]))
    assert a.tolist() == [1, 2, 3, 6]


def test_a_library_call_that_writes_to_a_keyword_argument():
    fused = lenient(lambda a: np.put(a=a, ind=[1], v=a[0] + 2))
    for first in range(3):
        fused(a := np.array([first, 9.0]))
        assert a.tolist() == [first, first + 2]


def test_an_object_that_hides_its_attributes():
    fused = fuse(lambda a, future: a * future.scale)
    with contextlib.closing(asyncio.new_event_loop()) as events:
        future = events.create_future()
        for scale in (2, 2, 3):
            future.scale = scale
            assert fused(np.ones(2), future).tolist() == [scale, scale]


def test_a_history_that_grows(recordings):
    history = [0.0]
    fused = fuse(lambda a: history.append((a * len(history)).max()))
    for _ in range(6):
        fused(ramp())
    assert history == [0, 6, 12, 18, 24, 30, 36]
    assert len(recordings) == 2


def test_a_long_list_is_guarded_only_where_it_is_read(recordings):
    table = [float(n) for n in range(10_000)]
    fused = fuse(lambda a: a * table[5000])
    for table[17] in (1.0, 2.0, 3.0):
        assert_same(fused(ramp()), ramp() * 5000)
    assert len(recordings) == 1


class Named:
    def __init__(self, name):
        self.name = name

    def __eq__(self, other):
        return self.name == other

    def __str__(self):
        return self.name


@pytest.mark.parametrize(
    "is_up",
    [
        lambda x: x == "up",
        lambda x: str(x) == "up",
        lambda x: x in ("up",),
        lambda x: "u" in f"{x}",
    ],
)
def test_special_methods_cannot_go_stale(is_up):
    option, fused = Named("up"), fuse(lambda a, option: a + is_up(option))
    for option.name in ("up", "up", "down", "up"):
        assert_same(fused(ramp(), option), ramp() + (option.name == "up"))


def test_a_special_method_that_is_added_later():
    class Switch:
        pass

    switch, fused = Switch(), fuse(lambda a, on: a + 1 if on else a)
    fused(ramp(), switch), fused(ramp(), switch)
    Switch.__bool__ = lambda self: False
    assert_same(fused(ramp(), switch), ramp())
