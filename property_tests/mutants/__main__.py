"""Plants faults in a copy of fusejit, one at a time, and runs the property tests on each."""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from property_tests.mutants.faults import MUTANTS
from property_tests.mutants.mutant import ROOT

TESTS = [path.stem[len("test_") :] for path in sorted(ROOT.glob("property_tests/test_*.py"))]
# For what the small sample of `make test` draws too seldom.
PLAIN_TESTS = ["tests/loops"]


def copy_project(folder):
    for package in ("fusejit", "property_tests", *PLAIN_TESTS):
        shutil.copytree(ROOT / package, folder / package)
    for file in ("conftest.py", "pyproject.toml"):
        shutil.copy(ROOT / file, folder)


def first_failure(folder, tests):
    """The test that fails in `folder` and its error, or None if all pass."""
    files = [
        name if name in PLAIN_TESTS else f"property_tests/test_{name}.py"
        for name in dict.fromkeys(tests)
    ]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-xq", "--tb=no", "--hypothesis-profile=unshrunk", *files],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(folder), "COLUMNS": "170"},
        capture_output=True,
        text=True,
    )
    if run.returncode == pytest.ExitCode.OK:
        return None
    if run.returncode < 0:
        return f"a crash ({signal.Signals(-run.returncode).name})"
    failure = re.search(r"^FAILED (?:property_tests/)?(.*)", run.stdout, re.MULTILINE)
    if failure is None:
        raise SystemExit(f"pytest did not run the tests:\n{run.stdout}{run.stderr}")
    return failure[1]


def catches(mutant, text, folder, is_quick):
    path, start = folder / mutant.path, time.monotonic()
    original = path.read_text()
    path.write_text(text)
    # The likeliest to fail come first, since one failure is enough.
    failure = first_failure(folder, [*MUTANTS[mutant], *(() if is_quick else TESTS)])
    path.write_text(original)
    verdict = f"caught by {failure}" if failure else "SURVIVED"
    print(f"{mutant.name} ({time.monotonic() - start:.0f} s): {verdict}", flush=True)
    return failure is not None


def main():
    by_name = {mutant.name: mutant for mutant in MUTANTS}
    parser = argparse.ArgumentParser(prog="python -m property_tests.mutants", description=__doc__)
    parser.add_argument("names", nargs="*", help="only these, and no run without a fault first")
    parser.add_argument("--quick", action="store_true", help="only each one's likeliest tests")
    options = parser.parse_args()
    names = options.names
    if unknown := set(names) - set(by_name):
        parser.error(f"no mutant {min(unknown)}. Choose from: {', '.join(by_name)}")
    sources = {by_name[name]: by_name[name].source() for name in names or by_name}
    with tempfile.TemporaryDirectory(prefix="fusejit-mutants-") as name:
        folder = Path(name)
        copy_project(folder)
        if not names:
            print("Running the property tests without a fault.", flush=True)
            if failure := first_failure(folder, TESTS + PLAIN_TESTS):
                raise SystemExit(f"They fail as it is: {failure}")
        caught = sum(
            catches(mutant, text, folder, options.quick) for mutant, text in sources.items()
        )
    print(f"{caught} of {len(sources)} mutants were caught.")
    return int(caught < len(sources))


if __name__ == "__main__":
    sys.exit(main())
