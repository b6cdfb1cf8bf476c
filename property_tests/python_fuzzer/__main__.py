"""Checks random Python scripts under `fuse` against plain NumPy, with fresh seeds."""

import argparse
import faulthandler
import itertools
import os
import random
import sys
import time
from collections import Counter
from pathlib import Path

from property_tests.python_fuzzer.checking import Case, Unfit, check
from property_tests.python_fuzzer.engines import OPTIONS, SHARES
from property_tests.python_fuzzer.scripts import draw_script
from property_tests.python_fuzzer.shrinking import reproducer, shrink
from property_tests.python_fuzzer.statements import FEATURES, PROFILES
from property_tests.python_fuzzer.tiering import OUTCOMES, REASONS
from property_tests.settings import fewer_collections

_SECONDS_BETWEEN_REPORTS = 30
_MOST_REASONS = 20


def parse(argv):
    parser = argparse.ArgumentParser(
        prog="python -m property_tests.python_fuzzer", description=__doc__
    )
    add = parser.add_argument
    add("--count", type=int, default=1000, help="stop when so many have passed (default: 1000)")
    add("--seed", type=int, help="the first seed; each script has its own (default: a fresh one)")
    add("--profile", choices=PROFILES, help="what to draw (default: each in turn)")
    add("--engine", nargs="+", choices=OPTIONS, default=SHARES, help="(default: all on the CPU)")
    add("--loading", choices=("file", "exec"), help="(default: a file four times out of five)")
    add("--without", nargs="+", choices=FEATURES, default=(), metavar="FEATURE", help="never draw")
    add("--keep-going", action="store_true", help="list each failure in a line, and shrink none")
    add("--show", action="store_true", help="print the first script, and run nothing")
    add("--out", type=Path, help="write the reproducer to this file, and print only its program")
    options = parser.parse_args(argv)
    if options.seed is None:
        options.seed = random.getrandbits(40)
    return options


def cases(options):
    for seed in itertools.count(options.seed):
        profile = options.profile or PROFILES[seed % len(PROFILES)]
        script = draw_script(seed, profile, options.without)
        case = Case.of(seed, script.source, options.engine, options.loading)
        loading = "from a file" if case.has_file else "through exec"
        yield seed, case, [f"profile {profile}", f"engine {case.engine}", loading, *script.features]


def run(options, tally):
    """Runs scripts until enough have passed, or one fails."""
    reported = time.monotonic()
    for seed, case, labels in cases(options):
        try:
            raised, failure = check(case)
        except Unfit as unfit:
            tally[f"set aside: {unfit}"] += 1
            continue
        if failure is None:
            tally.update(["passed", *labels, *["raises"] * any(raised)])
        else:
            tally["failed"] += 1
            where = f"Seed {seed} fails ({', '.join(labels[:3])})"
            if not options.keep_going:
                print(f"{where}: {failure.message}\nShrinking.", flush=True)
                report(*shrink(case, failure), options.out)
                return
            print(f"{where}: {' '.join(failure.message.split())[:300]}", flush=True)
        if tally["passed"] + tally["failed"] >= options.count:
            print(f"Seeds {options.seed} to {seed}.")
            return
        if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
            reported = time.monotonic()
            print(f"{tally['passed']:,} passed, seed {seed}", flush=True)


def report(case, failure, path):
    if path:
        path.write_text(reproducer(case, failure))
    print(f"\n{case.source}\n{failure.message}" if path else f"\n{reproducer(case, failure)}")


def print_counts(counts):
    for label, count in sorted(counts.items()):
        print(f"  {label:<44}{count:>7,}")


def report_loops():
    if loops := OUTCOMES["loops that Python came to"]:
        print(f"{OUTCOMES['loops compiled'] / loops:.0%} of the loops were compiled.")
        print_counts(OUTCOMES)
        print("The commonest reasons for an exit to Python:")
        for reason, count in REASONS.most_common(_MOST_REASONS):
            print(f"  {count:>7,}  {reason}")


def main(argv=None):
    options, tally, start = parse(argv), Counter(), time.process_time()
    if options.show:
        print(next(cases(options))[1].source)
        return 0
    # A crash in compiled code then names the script, and so its seed.
    faulthandler.enable()
    try:
        with fewer_collections():
            run(options, tally)
    except KeyboardInterrupt:
        print("Interrupted.")
        return 1
    finally:
        passed, failed = tally.pop("passed", 0), tally.pop("failed", 0)
        seconds = time.process_time() - start
        print(f"{passed:,} scripts passed and {failed} failed in {seconds:,.0f} CPU-seconds.")
        if not failed:
            print_counts(tally)
        report_loops()
    return int(bool(failed))


if __name__ == "__main__":
    os.environ.setdefault("FUSEJIT_IR", "verify")
    sys.exit(main())
