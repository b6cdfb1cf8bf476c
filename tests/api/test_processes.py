"""What shows only in a fresh process."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HARRIS = """
import numpy as np, fusejit
from benchmarks.programs.core import harris
fused = fusejit.fuse(harris, strict=True)
for shape in {shapes}:
    image = np.random.default_rng(0).random(shape, np.float32)
    assert np.array_equal(fused(image), harris(image))
print(fusejit.stats().compiles, str(fused.explain(image)).split(":")[0])
"""


@pytest.fixture
def python(tmp_path):
    def run(*args, check=True, **variables):
        environment = os.environ | {"FUSEJIT_CACHE_DIR": str(tmp_path / "cache")} | variables
        done = subprocess.run(
            [sys.executable, *args], cwd=ROOT, env=environment, capture_output=True, text=True
        )
        assert (done.returncode == 0) == check, done.stderr
        return done.stdout if check else done.stderr

    return run


def test_importing_and_explaining_load_nothing_heavy(python):
    script = """
import sys, numpy, fusejit
str(fusejit.fuse(lambda a: a + 1, backend="cpu").explain(numpy.ones(3)))
print(sorted({"numba", "llvmlite", "jinja2", "dask", "hypothesis"} & sys.modules.keys()))
"""
    assert python("-c", script) == "[]\n"


def test_a_second_process_compiles_nothing_until_the_cache_is_cleared(python, tmp_path):
    script = HARRIS.format(shapes=[(50 + 37 * n, 700 - 31 * n) for n in range(20)])
    compiles = [int(python("-c", script, FUSEJIT_BACKEND="cpu").split()[0]) for _ in range(2)]
    assert 1 <= compiles[0] <= 4
    assert compiles[1] == 0
    assert "holds no files" not in python("-m", "fusejit")
    assert "holds no files" in python("-m", "fusejit", "--clear-cache")
    assert not any((tmp_path / "cache").iterdir())


def test_a_function_from_a_script_reaches_a_process_without_the_script(python, tmp_path):
    pytest.importorskip("cloudpickle")
    path = tmp_path / "function.pickle"
    sender = f"""
import pickle, cloudpickle, fusejit
GAIN = 3
@fusejit.fuse(backend="checker")
def scale(a, *, times=2):
    return a if times == 0 else scale(a * GAIN, times=times - 1)
assert pickle.loads(pickle.dumps(scale)) is scale
open({str(path)!r}, "wb").write(cloudpickle.dumps(scale))
"""
    receiver = f"""
import pickle, numpy, fusejit
print(pickle.load(open({str(path)!r}, "rb"))(numpy.arange(3)), fusejit.stats().launches)
"""
    python("-c", sender)
    assert python("-c", receiver) == "[ 0  9 18] 1\n"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is glibc that hands pages back")
def test_work_that_is_left_to_numpy_reuses_its_pages(python):
    script = """
import resource, numpy as np, fusejit
def transforms(a):
    return [np.sort(a) for _ in range(6)][0][0]
def faults(call):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(30):
        call(a)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
a, fused = np.ones(100_000), fusejit.fuse(transforms)
plain = faults(transforms)
fused(a)
print(plain, faults(fused))
"""
    plain, fused = map(int, python("-c", script, FUSEJIT_BACKEND="cpu").split())
    assert fused * 5 < plain


def test_numbas_simulator_switch(python):
    output = python("-c", HARRIS.format(shapes=[(13, 21)]), NUMBA_ENABLE_CUDASIM="1")
    assert output.endswith("harris on simulator\n")


def test_the_report(python, tmp_path):
    report = python("-m", "fusejit", CUDA_VISIBLE_DEVICES="", FUSEJIT_PROFILE="0")
    for fact in ("no GPU is used: ", "available (default)", "numba-cuda", str(tmp_path)):
        assert fact in report
    assert "FUSEJIT_PROFILE=0" in report


def test_the_report_names_a_bad_setting(python):
    message = python("-m", "fusejit", check=False, FUSEJIT_BACKEND="tpu")
    assert message.startswith("error: unknown FUSEJIT_BACKEND 'tpu'")
    assert message.count("\n") == 1
