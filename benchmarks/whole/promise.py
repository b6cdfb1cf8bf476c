"""Checking that a bare `@fuse` never costs much more than NumPy's own time."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from benchmarks.race import Absent, progress
from benchmarks.report import Table, show
from benchmarks.whole.registry import Program
from benchmarks.whole.runs import NoTime, Run, Runner

MOST_ROUNDS = 3
METHOD = (
    "With T the time in NumPy, a first call may take 1.25 T + 0.5 s with an empty cache (cold), "
    "and 1.1 T + 0.2 s in a later process (warm). Both count importing and decorating, and cold "
    "counts the process's exit too. Later calls take turns with NumPy's, and on average may take "
    f"1.1 T or T + 10 µs. A program that misses is run up to {MOST_ROUNDS} times, NumPy too, and "
    "the least times count."
)


class Seconds(NamedTuple):
    cold: float
    warm: float
    repeat: float


def allowed(numpy: Seconds) -> Seconds:
    cold, warm, repeat = numpy
    return Seconds(1.25 * cold + 0.5, 1.1 * warm + 0.2, max(1.1 * repeat, repeat + 10e-6))


def is_kept(numpy: Seconds, fused: Seconds) -> bool:
    return all(took <= most for took, most in zip(fused, allowed(numpy), strict=True))


def table(title: str, programs: Sequence[Program], runner: Runner) -> Table:
    rows, causes = [], []
    for program in programs:
        try:
            numpy, fused = _measure(program, runner)
        except NoTime as absence:
            rows.append([program.name, *[""] * 7, Absent.FAILED])
            causes.append(f"{program.name}: {absence}")
        else:
            pairs = zip(fused, allowed(numpy), strict=True)
            times = [show(seconds, "ms") for pair in pairs for seconds in pair]
            verdict = "kept" if is_kept(numpy, fused) else Absent.FAILED
            rows.append([program.name, show(numpy.warm, "ms"), *times, verdict])
        progress("  ".join(filter(None, rows[-1])))
    header = ["Program", "NumPy time", "Cold", "At most", "Warm", "At most", "Repeat", "At most"]
    return Table(title, [*header, "Promise"], rows, [METHOD, *causes])


def _measure(program: Program, runner: Runner) -> tuple[Seconds, Seconds]:
    numpy = fused = Seconds(math.inf, math.inf, math.inf)
    for _ in range(MOST_ROUNDS):
        plain = runner.plain(program, repeat_under=0)
        cold, warm = runner.cold_and_warm(program, "fusejit", plain)
        numpy = _least(numpy, plain, plain, warm.plain_turns)
        fused = _least(fused, cold, warm, warm.repeats)
        if is_kept(numpy, fused):
            break
    return numpy, fused


def _least(so_far: Seconds, cold: Run, warm: Run, repeats: Sequence[float]) -> Seconds:
    latest = cold.first + cold.exiting, warm.first, fmean(repeats)
    return Seconds(*map(min, so_far, latest))
