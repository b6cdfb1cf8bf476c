"""Time whole programs in new processes, with one decorator on the outermost function."""

import argparse
import sys
from pathlib import Path

from benchmarks import saving
from benchmarks.whole import promise, speed
from benchmarks.whole.contenders import PEERS
from benchmarks.whole.registry import SOURCES, Program, programs_in
from benchmarks.whole.runs import LIMIT_SECONDS, NoTime, Runner


def parse(argv) -> tuple[argparse.Namespace, list[Program]]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.whole", description=__doc__)
    parser.add_argument("names", nargs="*", help="groups and programs to run (default: all)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--peers", nargs="+", choices=PEERS, default=(), help="default: none")
    mode.add_argument("--promise", action="store_true", help="fail if the decorator costs time")
    inputs = parser.add_mutually_exclusive_group()
    inputs.add_argument("--toy", action="store_true", help="tiny inputs, to try the harness")
    inputs.add_argument(
        "--from",
        dest="file",
        type=Path,
        help="a Python file whose PROGRAMS maps names to (group, function, make_arguments(rng))",
    )
    parser.add_argument("--limit", type=float, default=LIMIT_SECONDS, help="seconds for a call")
    parser.add_argument("--output", type=Path, default=Path("output"), help="folder for results")
    arguments = parser.parse_args(argv)

    file, names = arguments.file, set(arguments.names)
    if file and not (file.is_file() and file.suffix == ".py"):
        parser.error(f"{file} is not a Python file")
    programs = programs_in(str(file.resolve())) if file else programs_in(*SOURCES)
    known = dict.fromkeys([p.group for p in programs] + [p.name for p in programs])
    for name in names - known.keys():
        parser.error(f"nothing is named {name!r}. Choose from: {', '.join(known)}.")
    return arguments, [p for p in programs if not names or names & {p.name, p.group}]


def main(argv=None) -> int:
    arguments, programs = parse(argv)
    runner = Runner(arguments.toy, arguments.limit, takes_turns=arguments.promise)
    machine = saving.describe_machine(["numpy", *arguments.peers])
    print(machine, end="\n\n", flush=True)
    tables = []
    for group in dict.fromkeys(program.group for program in programs):
        members = [program for program in programs if program.group == group]
        if arguments.promise:
            tables.append(promise.table(group, members, runner))
        else:
            tables.append(speed.table(group, members, arguments.peers, runner))
        print(tables[-1], flush=True)
    saving.save(arguments.output / ("promise" if arguments.promise else "whole"), machine, tables)
    return int(any(table.failed for table in tables))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except NoTime as absence:
        sys.exit(f"A program does not run in plain NumPy: {absence}")
