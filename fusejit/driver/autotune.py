"""`autotune=True`: times the automatic scheduler's candidates and remembers the fastest."""

from __future__ import annotations

import os
import platform
import sys
import time
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fusejit.backends import Backend, Executable, prepare
from fusejit.driver.options import Options
from fusejit.driver.trials import Trial
from fusejit.frontend.recorder import Segment
from fusejit.ir.program import Program
from fusejit.runtime import cache

if TYPE_CHECKING:
    from fusejit.compile import PlannedProgram

# Candidates are timed in turn, so that a slow moment hurts them all alike.
MOST_ROUNDS = 30
TIMING_SECONDS = 1.0


def fastest(segment: Segment, backend: Backend, options: Options) -> Executable:
    program = segment.program
    default = options.plan(program, backend)
    if default.variants == 1 or _recall(default, backend) is not None:
        return prepare(_remembered(program, default, backend, options).launches, backend)
    trial = Trial(segment, is_exact=not options.fastmath)
    candidates = dict(_checked_candidates(trial, program, default, backend, options))
    seconds = _best_times(trial, candidates)
    winner = min(seconds, key=seconds.__getitem__)
    _report(
        program,
        f"candidate {winner + 1} is the fastest of {len(seconds)}: {seconds[winner] * 1e3:.3g} ms,"
        f" against {seconds[0] * 1e3:.3g} ms for the default",
    )
    cache.store(_cache_key(default, backend), str(winner).encode())
    return candidates[winner]


def best_known(program: Program, backend: Backend, options: Options) -> PlannedProgram:
    """The winner of an earlier tuning, or else the default."""
    return _remembered(program, options.plan(program, backend), backend, options)


def _remembered(
    program: Program, default: PlannedProgram, backend: Backend, options: Options
) -> PlannedProgram:
    variant = _recall(default, backend)
    return options.plan(program, backend, variant) if variant else default


def _recall(default: PlannedProgram, backend: Backend) -> int | None:
    stored = cache.load(_cache_key(default, backend))
    return int(stored) if stored else None


def _cache_key(default: PlannedProgram, backend: Backend) -> str:
    """Sizes count only by their bit length, so that similar shapes share a winner."""
    kernels = [
        (code.source, code.fastmath, [int(n).bit_length() for n in (code.work, *code.grid)])
        for code in default.kernels
    ]
    machine = (platform.machine(), os.cpu_count(), os.environ.get("NUMBA_NUM_THREADS"))
    return repr(("autotune", backend, machine, default.variants, kernels))


def _checked_candidates(
    trial: Trial, program: Program, default: PlannedProgram, backend: Backend, options: Options
) -> Iterator[tuple[int, Executable]]:
    """The distinct candidates whose results agree with the default's."""
    seen = set()
    for variant in range(default.variants):
        planned = options.plan(program, backend, variant) if variant else default
        identity = tuple((code.source, code.grid, code.block) for code in planned.kernels)
        if identity in seen:
            continue
        seen.add(identity)
        _report(program, f"trying candidate {variant + 1} of {default.variants}")
        executable = prepare(planned.launches, backend)
        if trial.agrees(executable):
            yield variant, executable
        else:
            problem = (
                f"candidate {variant + 1} for {program.name} gives other values, and is not used"
            )
            warnings.warn(f"fusejit autotune: {problem}", RuntimeWarning, stacklevel=1)


def _best_times(trial: Trial, candidates: dict[int, Executable]) -> dict[int, float]:
    best = dict.fromkeys(candidates, float("inf"))
    deadline = time.perf_counter() + TIMING_SECONDS
    for _ in range(MOST_ROUNDS):
        for variant, executable in candidates.items():
            best[variant] = min(best[variant], trial.seconds(executable))
        if time.perf_counter() > deadline:
            break
    return best


def _report(program: Program, news: str) -> None:
    print(f"fusejit autotune, {program.name}: {news}", file=sys.stderr, flush=True)
