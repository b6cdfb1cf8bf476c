"""What becomes of a loop, and what its author can do about a line that stays in Python."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from fusejit.ir.program import Line

# For the first pattern that a reason matches.
_MENDS = (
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
_ANY_MEND = "Move it out of the loop, or put the array work in an inner loop of its own"


@dataclass(frozen=True)
class Obstacle:
    """A line that native code leaves to Python: for that line alone, or if it `stops` the trip."""

    line: Line
    reason: str
    stops: bool

    @property
    def advice(self) -> str:
        return next((mend for words, mend in _MENDS if re.search(words, self.reason)), _ANY_MEND)

    def __str__(self) -> str:
        return f"{self.line}: {self.reason}. {self.advice}."


@dataclass(frozen=True)
class Loop:
    """A loop in the user's source, which ends on `last_line`. `verdict` says how it runs."""

    line: Line
    last_line: int
    is_compiled: bool
    verdict: str
    obstacles: tuple[Obstacle, ...] = ()

    def holds(self, line: Line | None) -> bool:
        if line is None or line.file != self.line.file:
            return False
        return self.line.number <= line.number <= self.last_line

    def describe(self) -> Iterator[str]:
        yield f"{self.line}: {self.verdict}"
        for obstacle in self.obstacles:
            yield f"  {'stops' if obstacle.stops else 'steps into Python'} at {obstacle}"

    def __str__(self) -> str:
        return "\n".join(self.describe())
