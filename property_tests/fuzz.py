"""Checks random programs under random schedules against NumPy, with fresh seeds."""

import argparse
import functools
import hashlib
import itertools
import multiprocessing
import queue
import random
import signal
import sys
import time
import traceback
from dataclasses import dataclass, field
from pathlib import Path

from hypothesis import given, seed

from fusejit.backends import BACKENDS
from property_tests.pairs import CPU_KERNELS_ON_CHECKER, check, scheduled_programs
from property_tests.settings import fewer_collections, unhurried
from property_tests.swarm import biased
from property_tests.tally import Tally, features_of

EXAMPLES_FOR_A_SEED = 50
DEFAULT_MINUTES = 5


@dataclass
class Outcome:
    """`passed` gives the features of each pair, by its digest."""

    seed: int
    passed: dict[str, list[str]] = field(default_factory=dict)
    cpu_seconds: float = 0.0
    failure: str = ""


def run_seed(number, examples, backend):
    outcome, errors = Outcome(number), []

    @seed(number)
    @unhurried(examples)
    @given(scheduled_programs())
    def matches_numpy(pair):
        try:
            check(pair, backend)
        except Exception as error:
            if not errors:
                print(f"{pair}\n{error!r}\nShrinking seed {number}. Ctrl-C stops.", flush=True)
            errors.append(error)
            raise
        if not errors:
            digest = hashlib.sha256(repr(pair).encode()).hexdigest()[:12]
            outcome.passed[digest] = features_of(pair.schedule.source)

    start = time.process_time()
    try:
        with fewer_collections(), biased(number):
            matches_numpy()
    except Exception:
        outcome.failure = traceback.format_exc()
    outcome.cpu_seconds = time.process_time() - start
    return outcome


def parse(argv):
    parser = argparse.ArgumentParser(prog="python -m property_tests.fuzz", description=__doc__)
    parser.add_argument(
        "--minutes", type=float, help=f"stop after this long (default: {DEFAULT_MINUTES})"
    )
    parser.add_argument("--count", type=int, help="stop once so many distinct pairs have passed")
    parser.add_argument("--seed", type=int, help="the first seed (default: a fresh one)")
    parser.add_argument("--jobs", type=int, default=1, help="worker processes (default: 1)")
    parser.add_argument(
        "--backend",
        choices=[*BACKENDS, CPU_KERNELS_ON_CHECKER],
        default="checker",
        help=f"{CPU_KERNELS_ON_CHECKER} runs a CPU's kernels on the checker (default: checker)",
    )
    parser.add_argument("--log", type=Path, help="keep the tally in this file, and resume from it")
    options = parser.parse_args(argv)
    if options.minutes is None and options.count is None:
        options.minutes = DEFAULT_MINUTES
    if options.seed is None:
        options.seed = random.getrandbits(40)
    return options


def outcomes(workers, jobs, run, seeds):
    """The outcome of every seed that starts, so that one still shrinking is never left behind."""
    finished, running = queue.SimpleQueue(), 0
    while True:
        for number in itertools.islice(seeds, jobs - running):
            workers.apply_async(run, (number,), callback=finished.put, error_callback=finished.put)
            running += 1
        if not running:
            return
        outcome = finished.get()
        if isinstance(outcome, BaseException):
            raise outcome
        running -= 1
        yield outcome


def is_clean(options, tally):
    """Run seeds until one fails or the run is long enough."""
    examples = min(EXAMPLES_FOR_A_SEED, options.count or EXAMPLES_FOR_A_SEED)
    run = functools.partial(run_seed, examples=examples, backend=options.backend)
    start = time.monotonic()

    def is_too_short(_):
        has_time = options.minutes is None or time.monotonic() - start < 60 * options.minutes
        return has_time and (options.count is None or len(tally.pairs) < options.count)

    seeds = itertools.takewhile(is_too_short, itertools.count(options.seed))
    workers = multiprocessing.get_context("spawn").Pool(
        options.jobs, signal.signal, (signal.SIGINT, signal.SIG_IGN)
    )
    with workers:
        for outcome in outcomes(workers, options.jobs, run, seeds):
            tally.add(outcome.passed, outcome.cpu_seconds)
            if options.log:
                tally.save(options.log)
            if outcome.failure:
                again = f"--backend {options.backend} --seed {outcome.seed}"
                print(f"{outcome.failure}FAILED. To see it again: {again}")
                return False
            elapsed = time.monotonic() - start
            print(f"{elapsed:6.0f} s: {len(tally.pairs):,} pairs, seed {outcome.seed}", flush=True)
    return True


def main(argv=None):
    options = parse(argv)
    tally = Tally.load(options.log) if options.log and options.log.exists() else Tally()
    try:
        return 0 if is_clean(options, tally) else 1
    except KeyboardInterrupt:
        print("Interrupted.")
        return 1
    finally:
        print(tally.report())


if __name__ == "__main__":
    sys.exit(main())
