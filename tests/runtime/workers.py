"""What the tests of caches, threads and processes run, here or in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from fusejit.backends import prepare
from fusejit.emit.code import Launches, Repeat
from fusejit.runtime.counters import stats
from tests.runtime.helpers import array, counter, kernel

ROOT = Path(__file__).parents[2]


def adding(amount=1, tasks=64, trips=1):
    """Adds to each of some integers on each trip, with as many threads as there are."""
    source = f"""
    def add(x, first_task, last_task):
        for task in range(first_task, last_task):
            x[task] += int64({amount})
    """
    code = kernel(source, array(np.zeros(tasks, np.int64), 0), grid=tasks, work=10**7)
    return Launches((Repeat(counter(0, trips), (code,)),))


def add(amount=1, tasks=64, trips=1):
    x = np.zeros(tasks, np.int64)
    prepare(adding(amount, tasks, trips), "cpu").run([x], [])
    return sorted(set(x.tolist()))


def report():
    sums = add(5)
    print(json.dumps({"sums": sums, "compiles": stats().compiles, "numba": "numba" in sys.modules}))


def start(code, imports="from tests.runtime.workers import *", **environment):
    command = [sys.executable, "-c", f"{imports}\n{code}"]
    environment = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    return subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)


def outcome(process):
    try:
        output, _ = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0
    return json.loads(output)
