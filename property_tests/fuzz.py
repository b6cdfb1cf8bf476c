"""Checks random programs under random schedules against NumPy, with fresh seeds."""

import argparse
import dataclasses
import hashlib
import json
import math
import random
import sys
import time
import traceback
from dataclasses import dataclass, field
from pathlib import Path

from hypothesis import given, seed

from fusejit.runtime.backends import BACKENDS
from property_tests.pairs import CPU_KERNELS_ON_CHECKER, check, scheduled_programs
from property_tests.profiles import fewer_collections, unhurried

EXAMPLES_FOR_A_SEED = 100
DEFAULT_MINUTES = 5

PRIMITIVES = (
    "split merge reorder bind unroll vectorize unswitch rfactor inline compute_root compute_at "
    "compute_with store_at double_buffer swizzle cache time_tile"
)
# What a schedule uses, and the text that shows it.
FEATURES = {
    **{name: f".{name}(" for name in PRIMITIVES.split()},
    "split by parts": "parts=",
    **{f"{memory} memory": f"memory={memory!r}" for memory in ("local", "shared", "global")},
    **{axis: axis for kind in ("block", "thread") for axis in (f"{kind}Idx.{x}" for x in "xyz")},
    "several segments": "outputs ==",
}


@dataclass
class Tally:
    """`pairs` are digests of those that have passed. Hypothesis may draw one more than once."""

    pairs: set[str] = field(default_factory=set)
    uses: dict[str, int] = field(default_factory=lambda: dict.fromkeys(FEATURES, 0))
    cpu_seconds: float = 0.0

    @classmethod
    def load(cls, path):
        saved = json.loads(path.read_text())
        return cls(set(saved["pairs"]), saved["uses"], saved["cpu_seconds"])

    def save(self, path):
        draft = path.with_suffix(".new")
        draft.write_text(json.dumps(dataclasses.asdict(self), default=sorted))
        draft.replace(path)

    def report(self):
        lines = [
            f"{len(self.pairs):,} distinct pairs passed in {self.cpu_seconds:,.0f} CPU-seconds."
        ]
        for feature, count in self.uses.items():
            lines.append(f"  {feature:<18}{count / max(1, len(self.pairs)):>7.1%}")
        return "\n".join(lines)


def run_seed(number, examples, backend, tally):
    failures = []

    @seed(number)
    @unhurried(examples)
    @given(scheduled_programs())
    def matches_numpy(pair):
        program, schedule = pair
        digest = hashlib.sha256(f"{program}{schedule}".encode()).hexdigest()[:12]
        if digest in tally.pairs:
            return
        try:
            check(pair, backend)
        except Exception as error:
            if not failures:
                print(f"{program}\n{schedule}\n{error!r}\nShrinking. Ctrl-C stops.", flush=True)
            failures.append(error)
            raise
        if not failures:
            tally.pairs.add(digest)
            for feature, text in FEATURES.items():
                tally.uses[feature] += text in schedule.source

    start = time.process_time()
    try:
        matches_numpy()
    finally:
        tally.cpu_seconds += time.process_time() - start


def parse(argv):
    parser = argparse.ArgumentParser(prog="python -m property_tests.fuzz", description=__doc__)
    parser.add_argument(
        "--minutes", type=float, help=f"stop after this long (default: {DEFAULT_MINUTES})"
    )
    parser.add_argument("--count", type=int, help="stop once so many distinct pairs have passed")
    parser.add_argument("--seed", type=int, help="the first seed (default: a fresh one)")
    parser.add_argument(
        "--backend",
        choices=[*BACKENDS, CPU_KERNELS_ON_CHECKER],
        default="checker",
        help=f"{CPU_KERNELS_ON_CHECKER} runs a CPU's kernels on the checker (default: checker)",
    )
    parser.add_argument("--log", type=Path, help="keep the tally in this file, and resume from it")
    return parser.parse_args(argv)


def main(argv=None):
    options = parse(argv)
    count = math.inf if options.count is None else options.count
    minutes = options.minutes
    if minutes is None:
        minutes = DEFAULT_MINUTES if options.count is None else math.inf
    number = random.getrandbits(40) if options.seed is None else options.seed
    tally = Tally.load(options.log) if options.log and options.log.exists() else Tally()
    start, failed = time.monotonic(), False
    try:
        while len(tally.pairs) < count and time.monotonic() - start < 60 * minutes:
            examples = min(EXAMPLES_FOR_A_SEED, count - len(tally.pairs) + 1)
            run_seed(number, examples, options.backend, tally)
            if options.log:
                tally.save(options.log)
            elapsed = time.monotonic() - start
            print(f"{elapsed:6.0f} s: {len(tally.pairs):,} pairs, seed {number}", flush=True)
            number += 1
    except KeyboardInterrupt:
        print("Interrupted.")
        failed = True
    except Exception:
        traceback.print_exc()
        print(f"FAILED. To see it again: --backend {options.backend} --seed {number}")
        failed = True
    print(tally.report())
    return int(failed)


if __name__ == "__main__":
    with fewer_collections():
        sys.exit(main())
