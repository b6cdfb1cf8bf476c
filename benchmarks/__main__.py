"""Time fusejit on the CPU beside NumPy and other compilers, checking every result."""

import argparse
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks import report, saving
from benchmarks.options import Options
from benchmarks.programs import CORE, FURTHER
from benchmarks.programs.library import LIBRARY, SKIMAGE
from benchmarks.programs.operations import OPERATIONS
from benchmarks.programs.solvers import SMALL_GRIDS, SOLVERS
from benchmarks.programs.unhelped import UNHELPED
from benchmarks.sections import (
    chunked,
    functions,
    latency,
    one_run,
    operations,
    scaling,
    throughput,
    whole_programs,
)
from benchmarks.whole.registry import SOURCES, programs_in

PEERS = ("jax", "torch", "halide")
MALLOCS = ("default", "tuned")


@dataclass(frozen=True)
class Section:
    measure: Callable[[Options], report.Table]
    programs: dict = field(default_factory=dict)


def of_problems(title: str, problems: dict) -> Section:
    return Section(partial(whole_programs.table, title, problems), problems)


def of_one_run(title: str, group: str) -> Section:
    programs = {p.name: p for p in programs_in(*SOURCES) if p.group == group}
    return Section(partial(one_run.table, title, programs), programs)


# Where only programs are named, and no section, they run in these.
SPEED_SECTIONS = {
    "whole-solvers": of_one_run("Whole solvers, run once", "whole-solvers"),
    "elements": of_one_run("Element loops, run once", "elements"),
    "hostile": of_one_run("Programs that trap a compiler, run once", "hostile"),
    "core": Section(throughput.core, CORE),
    "further": Section(throughput.further, FURTHER),
    "solvers": of_problems("Solvers", SOLVERS),
    "small-grids": of_problems("Long time loops on small grids", SMALL_GRIDS),
    "unhelped": of_problems("Programs with little to fuse", UNHELPED),
    "library": of_problems("Filters, contractions, scans and scatters", LIBRARY),
    "skimage": of_problems("scikit-image, unmodified", SKIMAGE),
    "functions": Section(functions.table, functions.CALLS),
    "operations": Section(operations.table, OPERATIONS),
}
SECTIONS = SPEED_SECTIONS | {
    "warm-call": Section(latency.warm_call),
    "first-calls": Section(latency.first_calls, CORE),
    "scaling": Section(scaling.table),
    "dask": Section(chunked.table),
}
PROGRAMS = [name for section in SPEED_SECTIONS.values() for name in section.programs]


def parse(argv) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"Sections: {', '.join(SECTIONS)}. Programs: {', '.join(PROGRAMS)}.",
    )
    parser.add_argument("names", nargs="*", help="sections and programs to run (default: all)")
    parser.add_argument(
        "--peers", nargs="+", choices=("numpy", *PEERS), default=PEERS, help="NumPy always runs"
    )
    parser.add_argument(
        "--malloc", nargs="+", choices=MALLOCS, help="default: both, unless programs are named"
    )
    parser.add_argument("--toy", action="store_true", help="tiny inputs, to try the harness")
    parser.add_argument("--output", type=Path, default=Path("output"), help="folder for results")
    arguments = parser.parse_args(argv)
    for name in arguments.names:
        if name not in SECTIONS and name not in PROGRAMS:
            parser.error(f"nothing is named {name!r}. {parser.epilog}")
    return arguments


def chosen_sections(names: list[str], options: Options) -> list[Section]:
    """The sections that are named, or else those that time the programs that are named."""
    sections = [SECTIONS[name] for name in names if name in SECTIONS]
    if not sections:
        sections = list((SPEED_SECTIONS if options.programs else SECTIONS).values())
    return [s for s in sections if not s.programs or options.chosen(s.programs)]


def main(argv=None) -> int:
    arguments = parse(argv)
    programs = frozenset(arguments.names) - SECTIONS.keys()
    options = Options(
        size="toy" if arguments.toy else "cpu",
        programs=programs,
        peers=tuple(peer for peer in PEERS if peer in arguments.peers),
        mallocs=tuple(arguments.malloc or (["default"] if programs else MALLOCS)),
    )
    machine = saving.describe_machine(["numpy", "numba", *options.peers])
    print(machine, end="\n\n", flush=True)
    tables = []
    for section in chosen_sections(arguments.names, options):
        tables.append(section.measure(options))
        print(tables[-1], flush=True)
    saving.save(arguments.output / "benchmarks", machine, tables)
    return int(any(table.failed for table in tables))


if __name__ == "__main__":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # a bare @fuse would choose a GPU
    sys.exit(main())
