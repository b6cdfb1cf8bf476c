"""Threads, forks, signals and very large arrays."""

import math
import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fusejit.backends import choose_backend, prepare
from fusejit.runtime.counters import stats
from fusejit.runtime.cpu.quota import cores_allowed
from tests.runtime.helpers import array, kernel, run
from tests.runtime.test_gpu_kernels import shuffles
from tests.runtime.workers import add, adding, outcome, start


@pytest.fixture(autouse=True)
def several_threads(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")


def test_threads_compile_once_and_share_the_pool():
    before = stats()
    with ThreadPoolExecutor(6) as threads:
        sums = list(threads.map(lambda trips: add(71, 64, trips), range(1, 200)))
    assert sums == [[71 * trips] for trips in range(1, 200)]
    assert stats().compiles - before.compiles == 1
    assert stats().launches - before.launches == sum(range(200))


@pytest.mark.parametrize("backend", ["checker", "simulator"])
def test_the_interpreters_take_concurrent_calls(backend):
    def call(_):
        code, (x, out) = shuffles("float32")
        run(backend, code, [x, out])
        return (out == x[np.arange(64) ^ 19]).all()

    with ThreadPoolExecutor(3) as threads:
        assert all(threads.map(call, range(3)))


def in_a_child():
    return add(1, trips=50), add(72), [thread.name for thread in threading.enumerate()]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_has_its_own_pool_while_its_parents_is_busy(method):
    executable, stop = prepare(adding(trips=1000), "cpu"), threading.Event()

    def keep_busy():
        while not stop.is_set():
            executable.run([np.zeros(64, np.int64)], [])

    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        pool = multiprocessing.get_context(method).Pool(1)
    finally:
        stop.set()
        busy.join()
    with pool:
        first, second, threads = pool.apply_async(in_a_child).get(120)
    assert (first, second) == ([50], [72])
    assert {"fusejit-1", "fusejit-2"} <= set(threads)


def test_ctrl_c_stops_an_endless_loop_between_launches():
    process = start("""
executable, x = prepare(adding(trips=10**15), "cpu"), np.zeros(64, np.int64)
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
def announce():
    while not x[0]:
        pass
    print(flush=True)
threading.Thread(target=announce).start()
try:
    executable.run([x], [])
except KeyboardInterrupt:
    print(json.dumps([len(set(x.tolist())), add(1)]))
""")
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert outcome(process) == [1, [1]]


def test_a_pool_that_cannot_start_threads_still_runs():
    refuse = (
        "import threading\ndef no(self): raise RuntimeError\nthreading.Thread.start = no\nreport()"
    )
    assert outcome(start(refuse))["sums"] == [5]


def test_the_simulator_runs_under_numbas_own_switch():
    code = """
from fusejit.backends import choose_backend
from tests.runtime.test_gpu_kernels import test_a_tiled_stencil, test_shuffles
test_a_tiled_stencil("simulator")
test_shuffles("simulator", "float32")
print(json.dumps(choose_backend(None)))
"""
    assert outcome(start(code, NUMBA_ENABLE_CUDASIM=1, FUSEJIT_BACKEND="")) == "simulator"


def test_without_numba_only_its_backends_are_missing():
    code = """
sys.modules.update(numba=None, numba_cuda=None, cuda=None)
import fusejit
sums = [fusejit.fuse(lambda x: x.sum(), backend=b)(np.ones(5)) for b in (None, "cpu", "checker")]
try:
    fusejit.fuse(lambda x: x + 1, backend="simulator")(np.ones(5))
except fusejit.FusejitError as error:
    print(json.dumps([sums, str(error)]))
"""
    sums, message = outcome(start(code, FUSEJIT_BACKEND=""))
    assert sums == [5] * 3
    assert "numba-cuda is not installed" in message


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/pod/job", {"pod/cpu.max": "50000 100000", "pod/job/cpu.max": "400000 100000"}, 1),
        ("3:cpuset:/\n2:cpu,cpuacct:/hidden", {"cpu,cpuacct/cpu.cfs_quota_us": "300000"}, 3),
        ("2:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, math.inf),
        (None, {}, math.inf),
    ],
)
def test_a_containers_quota(groups, files, cores, tmp_path):
    files = {"cpu,cpuacct/cpu.cfs_period_us": "100000", **files}
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cores_allowed(tmp_path) == cores


def test_the_choice_of_backend(monkeypatch):
    monkeypatch.delenv("FUSEJIT_BACKEND", raising=False)
    monkeypatch.delenv("NUMBA_ENABLE_CUDASIM", raising=False)
    assert choose_backend(None) == "cpu"
    monkeypatch.setenv("FUSEJIT_BACKEND", "checker")
    assert (choose_backend(None), choose_backend("cpu")) == ("checker", "cpu")
    with pytest.raises(ValueError, match=r"unknown backend 'gpu'.*'cuda'"):
        choose_backend("gpu")
    monkeypatch.setenv("FUSEJIT_BACKEND", "fast")
    with pytest.raises(ValueError, match="unknown FUSEJIT_BACKEND 'fast'"):
        choose_backend(None)


@pytest.mark.parametrize("stride", [2**26, pytest.param(1, marks=pytest.mark.slow)])
def test_offsets_past_32_bits(stride, tmp_path):
    source = """
    def mark(x, n, stride, first_task, last_task):
        for task in range(first_task, last_task):
            for j in range(0, n):
                x[(task * n + j) * stride] += uint8(int64(task))
    """
    x = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=2**31 + 2**27)[::stride]
    run("cpu", kernel(source, array(x, 0), x.size // 17, stride, grid=17, work=10**7), [x])
    rows = x.reshape(17, -1)
    assert rows.min(axis=1).tolist() == rows.max(axis=1).tolist() == list(range(17))
