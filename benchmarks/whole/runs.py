"""Running a program in new processes, with an empty cache and then with what that run left."""

import compileall
import functools
import math
import os
import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from benchmarks.race import Absent
from benchmarks.whole.contenders import CACHE_VARIABLES
from benchmarks.whole.outcomes import Outcome, check_outcome
from benchmarks.whole.registry import Program

ROOT = Path(__file__).parents[2]
LIMIT_SECONDS = 60.0


@dataclass(frozen=True)
class Run:
    """One process. Times are in seconds, and `first` includes importing and decorating."""

    first: float
    repeats: list[float]
    plain_turns: list[float]
    exiting: float
    outcomes: list[Outcome]


class NoTime(Exception):
    """A contender gave no correct run that could be timed."""

    def __init__(self, verdict: Absent, cause: str):
        super().__init__(cause)
        self.verdict = verdict


@dataclass(frozen=True)
class Runner:
    toy: bool = False
    limit: float = LIMIT_SECONDS  # for each call
    takes_turns: bool = False  # whether NumPy is timed between the repeats

    def plain(self, program: Program, repeat_under: float) -> Run:
        with tempfile.TemporaryDirectory() as folder:
            return self._run(program, "numpy", Path(folder), repeat_under)

    def cold_and_warm(self, program: Program, contender: str, plain: Run) -> tuple[Run, Run]:
        """Two checked runs that share a cache. The second repeats its call."""
        if find_spec(contender) is None:
            raise NoTime(Absent.MISSING, "it is not installed")
        _compile_bytecode()
        runs = []
        # A contender that ran out of time may leave a compiler writing to its cache.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for repeat_under in (0, math.inf):
                runs.append(self._run(program, contender, Path(folder), repeat_under))
                try:
                    for outcome in runs[-1].outcomes:
                        check_outcome(outcome, plain.outcomes[0], contender == "fusejit")
                except AssertionError as error:
                    raise NoTime(Absent.DIFFERS, str(error)) from None
        return runs[0], runs[1]

    def _run(self, program: Program, contender: str, folder: Path, repeat_under: float) -> Run:
        path, flags = folder / "report", ["toy"] * self.toy + ["turns"] * self.takes_turns
        request = [path, program.source, program.name, contender, str(repeat_under), *flags]
        caches = {variable: str(folder / variable) for variable in CACHE_VARIABLES}
        try:
            process = subprocess.run(
                [sys.executable, "-m", "benchmarks.whole.child", *request],
                cwd=ROOT,
                env=os.environ | caches | {"CUDA_VISIBLE_DEVICES": ""},
                capture_output=True,
                text=True,
                timeout=self.limit * (2 if repeat_under else 1),
            )
        except subprocess.TimeoutExpired:
            raise NoTime(Absent.TOO_SLOW, f"a call took over {self.limit:g} s") from None
        exited = time.time()
        if process.returncode:
            last_line = process.stderr.strip().rpartition("\n")[2]
            raise NoTime(Absent.CRASHES, f"exit status {process.returncode}. {last_line}")
        report = pickle.loads(path.read_bytes())
        if isinstance(report, str):
            raise NoTime(Absent.REFUSES, report)
        first, repeats, plain_turns, outcomes = report
        return Run(first, repeats, plain_turns, exited - path.stat().st_mtime, outcomes)


@functools.cache
def _compile_bytecode() -> None:
    """An installed package has its bytecode, as the peers do, but a fresh clone has none."""
    compileall.compile_dir(ROOT / "fusejit", quiet=2)
