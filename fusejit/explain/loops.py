"""What becomes of a loop, and what its author can do about a line that stays in Python."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace

from fusejit.baseline.regions import Region, Scope
from fusejit.baseline.sites import Site
from fusejit.frontend.capture.support import OWN_REGION, SELDOM
from fusejit.frontend.python.script import Statement
from fusejit.ir.line import Line

# For the first pattern that a reason matches.
_ADVICE = (
    (f"{SELDOM}|{OWN_REGION}", "Nothing need change"),
    (r"is a library call|draws random", "Call it less often, or on all trips' data at once"),
    (
        r"generator|iterator|has no source",
        "Loop over a range or an array, and keep helpers in a file",
    ),
    (r"goes through an object", "Put its items in a list or an array before the loop"),
    (r"not read|^it calls", "Move that call out of the loop, or make it only every so many trips"),
    (r"dict|a key", "Keep those values in variables or in an array"),
    (r"formats", "Print numbers, or print only every so many trips"),
    (r"list|comprehension|sequence|tuple", "Use an array that is allocated before the loop"),
    (r"mask", "Use np.where, which keeps the shape"),
    (r"shape|needs a constant", "Keep shapes, axes and shifts the same on every trip"),
    (r"64 bits", "Use NumPy's integers, which wrap round"),
    (r"changes in kind|before anything is assigned", "Give it a value of its type before the loop"),
    (r"errstate", "Move np.errstate out of the fused function, or let it only warn"),
    (r"Ctrl-C|kind Try", "Put the try around the loop, not inside it"),
    (r"unrolls|recurses|nests", "Write it as a loop over a range"),
    (r"cannot address", "Convert that array to a native, aligned dtype before the loop"),
    (r"no kernel|no native form", "Write it with functions that fuse, or move it out of the loop"),
)
_NO_GAIN = "runs in Python, since native code would gain nothing"
_WIDTH = 94
# What is assumed of a loop whose count is not known.
_TRIPS_OF_A_WHILE = 60
_GENERAL_ADVICE = "Move it out of the loop, or put the array work in an inner loop of its own"


@dataclass(frozen=True)
class Obstacle:
    """A line that native code leaves to Python: for that line alone, or if it `stops` the trip."""

    line: Line
    reason: str
    stops: bool

    @property
    def advice(self) -> str:
        matching = (advice for pattern, advice in _ADVICE if re.search(pattern, self.reason))
        return next(matching, _GENERAL_ADVICE)

    def __str__(self) -> str:
        what = "Compiled code stops" if self.stops else "It steps into Python"
        return f"{what} at {self.line}: {self.reason}. {self.advice}."


@dataclass(frozen=True)
class Loop:
    """A loop in the user's source, which ends on `last_line`. `verdict` says how it runs."""

    line: Line
    last_line: int
    is_compiled: bool
    verdict: str
    obstacles: tuple[Obstacle, ...] = ()

    @property
    def is_whole(self) -> bool:
        """Whether native code runs each trip to its end, but for lines that seldom run."""
        return self.is_compiled and self.first_stop is None

    @property
    def first_stop(self) -> Obstacle | None:
        return next((each for each in self.obstacles if each.stops and each.reason != SELDOM), None)

    def holds(self, line: Line | None) -> bool:
        if line is None or line.file != self.line.file:
            return False
        return self.line.number <= line.number <= self.last_line

    def describe(self) -> Iterator[str]:
        yield f"{self.line}: {self.verdict}"
        for obstacle in self.obstacles:
            yield from textwrap.wrap(
                str(obstacle), _WIDTH, initial_indent="  ", subsequent_indent="    "
            )

    def __str__(self) -> str:
        return "\n".join(self.describe())


def expected_trips(scope: Scope) -> int:
    return (scope.cursor and scope.cursor.remaining()) or _TRIPS_OF_A_WHILE


def foreseen(site: Site, region: Region, scope: Scope, starts: int) -> Loop:
    """What a call would do with a loop that it has just come to, and will start so often."""
    trips = scope.cursor.remaining() if scope.cursor else None
    needed = site.trips_to_repay(region, scope, expected_trips(scope))
    if needed == math.inf:
        return _loop(site.statement, region, False, _NO_GAIN)
    if needed <= starts * expected_trips(scope):
        return _loop(site.statement, region, True, "compiled to native code")
    about = f"about {float(f'{needed:.2g}'):,.0f} trips"
    if trips is None:
        return _loop(site.statement, region, True, f"compiled if it goes on for {about}")
    verdict = f"runs in Python, since compiling is repaid only by {about} in all"
    return _loop(site.statement, region, False, verdict)


def observed(site: Site) -> Loop:
    """What has become of a loop that was captured."""
    if site.running:
        return _loop(site.statement, site.running[0], True, "compiled to native code")
    verdict = _NO_GAIN if site.is_hopeless else "ran in Python, since compiling would not be repaid"
    return _loop(site.statement, site.verdict, False, verdict)


def over_an_iterator(loop: Statement) -> Loop:
    found = _loop(loop, None, False, "Python takes each item, and runs or launches the trip's work")
    return replace(found, obstacles=(Obstacle(found.line, "its iterator is not read", True),))


def _loop(loop: Statement, region: Region | None, is_compiled: bool, verdict: str) -> Loop:
    notes = region.summary.notes if region else ()
    obstacles = (Obstacle(Line(note.file, note.line), note.reason, note.is_exit) for note in notes)
    line, last = Line(loop.script.code.co_filename, loop.node.lineno), loop.node.end_lineno
    found = Loop(line, last, is_compiled, verdict, tuple(dict.fromkeys(obstacles)))
    is_part = is_compiled and not found.is_whole
    return (
        replace(found, verdict=verdict.replace("compiled", "partly compiled")) if is_part else found
    )
