"""Compares a function whose loops are compiled with plain Python, in all that either can show."""

import contextlib
import copy
import io
import traceback
from dataclasses import dataclass, field
from unittest import mock

import numpy as np

import fusejit
from fusejit.baseline.captures import RegionCache
from fusejit.baseline.interpreter import Frame
from fusejit.baseline.regions import Region
from property_tests.python_fuzzer.observing import describe, first_difference

# Enough trips for a loop that uses its counter to be compiled under `backend="cpu"`.
N = 40


def numbers(*shape, dtype="float64", seed=0):
    """Small whole numbers, whose sums are exact."""
    return np.random.default_rng(seed).integers(-9, 10, shape or N).astype(dtype)


@dataclass
class Counts:
    """How often native code was entered, and how many trips Python began."""

    entries: int = 0
    python_trips: int = 0
    notes: list = field(default_factory=list)


@contextlib.contextmanager
def counting():
    counts, run, trip, capture = Counts(), Region.run, Frame._trip, RegionCache.capture
    plain_trips = Frame._plain_trips

    def counted_run(*args):
        outcome = run(*args)
        counts.entries += outcome is not None
        return outcome

    def counted_trip(*args):
        counts.python_trips += 1
        return trip(*args)

    def counted_trips(frame, loop, cursor, count):
        counts.python_trips += count or 1
        return plain_trips(frame, loop, cursor, count)

    def noted_capture(*args):
        found = capture(*args)
        counts.notes += found.summary.notes
        return found

    with (
        mock.patch.object(RegionCache, "capture", noted_capture),
        mock.patch.object(Region, "run", counted_run),
        mock.patch.object(Frame, "_trip", counted_trip),
        mock.patch.object(Frame, "_plain_trips", counted_trips),
    ):
        yield counts


def observe(function, args, home):
    """The result, the arguments afterwards, the output, and any error with its line."""
    seen = {"args": (args := copy.deepcopy(args))}
    with contextlib.redirect_stdout(io.StringIO()) as printed, np.errstate(all="ignore"):
        try:
            seen["result"] = function(*args)
        except Exception as error:
            frames = traceback.walk_tb(error.__traceback__)
            lines = [line for frame, line in frames if frame.f_globals.get("__name__") == home]
            seen["error"] = f"{error!r} at line {lines[-1:]}"
    return describe(seen | {"output": printed.getvalue()}, home)


def agrees(function, *args, fused=None, raises=None, must_compile=True):
    """`raises` is the error that Python gives."""
    fused, home = fused or fusejit.fuse(function, backend="cpu"), function.__module__
    expected = observe(function, args, home)
    assert raises.__name__ in expected["error"] if raises else "error" not in expected
    with counting() as counts:
        difference = first_difference([expected], [observe(fused, args, home)])
    assert difference is None, difference[1:]
    assert counts.entries or not must_compile, counts
    return counts


def compiles_whole(function, *args, raises=None):
    """One entry to native code runs the whole loop. Python may only repeat its last trip."""
    fused = fusejit.fuse(function, backend="cpu", strict=True)
    counts = agrees(function, *args, fused=fused, raises=raises)
    assert counts.entries <= 1 + bool(raises), counts
    assert counts.python_trips <= 1, counts
