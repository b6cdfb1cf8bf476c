"""Whole programs under a bare `@fuse`, beside their undecorated selves."""

import copy
import dataclasses
from functools import partial

import fusejit
from benchmarks.options import Options
from benchmarks.probes import seconds
from benchmarks.programs.workload import Problem
from benchmarks.race import SETTLING_SECONDS, Contender, Times, progress, race
from benchmarks.report import Table, mean_ratio, ratio, show
from benchmarks.results import with_effects


def table(title: str, problems: dict[str, Problem], options: Options) -> Table:
    chosen, races, rows = options.chosen(problems), [], []
    for count, (name, problem) in enumerate(chosen.items(), 1):
        progress(f"{name} ({count} of {len(chosen)})")
        times, first_call = _measure(problem, options.size)
        races.append(times)
        plain, fused = times["numpy"], times["fusejit"]
        speedup = show(ratio(plain, fused), "x")
        rows.append([name, show(plain, "ms"), show(fused, "ms"), speedup, show(first_call, "s")])
    rows.append(["Geometric mean", "", "", show(mean_ratio(races, "numpy", "fusejit"), "x"), ""])
    header = ["Program", "NumPy time", "fusejit time", "Speed-up", "First call"]
    return Table(title, header, rows, ["A first call compiles whatever the disk cache lacks."])


def _measure(problem: Problem, size) -> tuple[Times, float]:
    inputs = problem.inputs(size)
    plain, fused = (
        Contender(with_effects(partial(function, **problem.options)), lambda: copy.deepcopy(inputs))
        for function in (problem.function, fusejit.fuse(problem.function))
    )
    first_call = 0.0

    def warmed_up():
        nonlocal first_call
        first_call = seconds(fused.function, *fused.arguments())
        return dataclasses.replace(fused, settling_seconds=SETTLING_SECONDS[size])

    times = race({"numpy": lambda: plain, "fusejit": warmed_up}, plain.result())
    return times, first_call
