"""Timing several implementations of one program in turns, so that all meet the same noise."""

import sys
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from benchmarks.results import check

ROUNDS = 7
FEWEST_ROUNDS = 3  # for a contender that has used up its patience
PATIENCE_SECONDS = 1.0
TURN_SECONDS = 0.04
SETTLING_SECONDS = {"cpu": 3.0, "toy": 0.0}
OPTIONAL_PACKAGES = ("jax", "torch", "halide", "cupy", "dask", "cv2")


class Absent(StrEnum):
    """Why a contender has no time."""

    MISSING = "missing"
    FAILED = "FAILED"
    REFUSES = "refuses"
    CRASHES = "crashes"
    DIFFERS = "differs"
    TOO_SLOW = "too slow"
    NOT_WRITTEN = ""  # the peer has no form of this program


Times = dict[str, float | Absent]


@dataclass(frozen=True)
class Contender:
    function: Callable[..., Any]
    arguments: Callable[[], tuple[Any, ...]]  # called off the clock, before each timed call
    wait: Callable[[Any], Any] = lambda result: result  # until an asynchronous result is ready
    to_host: Callable[[Any], Any] = lambda result: result
    checked: bool = True
    # A bare `@fuse` compiles only once its calls have repaid that, so it first runs for this long.
    settling_seconds: float = 0.0

    def result(self) -> Any:
        return self.to_host(self.wait(self.function(*self.arguments())))


Entries = Mapping[str, Callable[[], Contender | None]]


def progress(message: str) -> None:
    print(f"[{time.strftime('%X')}] {message}", file=sys.stderr, flush=True)


def wall_clock(contender: Contender) -> float:
    arguments = contender.arguments()
    start = time.perf_counter()
    result = contender.function(*arguments)
    contender.wait(result)
    return time.perf_counter() - start


def race(
    entries: Entries, expected: Any, clock=wall_clock, rounds=None, turn_seconds=None
) -> Times:
    """Build, warm up and check each contender, then return the fastest time of each."""
    admitted = {name: _admit(name, build, expected) for name, build in entries.items()}
    runners = {name: c for name, c in admitted.items() if isinstance(c, Contender)}
    samples: dict[str, list[float]] = {name: [] for name in runners}
    for round_number in range(rounds or ROUNDS):
        for name, contender in runners.items():
            if round_number < FEWEST_ROUNDS or sum(samples[name]) < PATIENCE_SECONDS:
                samples[name] += _turn(contender, clock, turn_seconds or TURN_SECONDS)
    return admitted | {name: min(seconds) for name, seconds in samples.items()}


def _admit(name: str, build, expected: Any) -> Contender | Absent:
    try:
        contender = build()
        if contender is None:
            return Absent.NOT_WRITTEN
        result = contender.result()
        if contender.checked:
            check(result, expected)
        deadline = time.perf_counter() + contender.settling_seconds
        while time.perf_counter() < deadline:
            contender.result()
    except Exception as error:  # one contender's fault must not cost the others their figures
        if isinstance(error, ModuleNotFoundError) and error.name in OPTIONAL_PACKAGES:
            return Absent.MISSING
        progress(f"{name} failed:\n{traceback.format_exc()}")
        return Absent.FAILED
    return contender


def _turn(contender: Contender, clock, seconds: float) -> list[float]:
    """Several calls in a row, since the last contender's threads spin for a while after it."""
    deadline = time.perf_counter() + seconds
    samples = [clock(contender)]
    while time.perf_counter() < deadline:
        samples.append(clock(contender))
    return samples
