"""SciPy's own tests of ndimage pass with the decorator on its functions."""

import os
import re
import subprocess
import sys

import pytest

from tests.pages import ROOT

pytest.importorskip("scipy")


@pytest.mark.slow
@pytest.mark.parametrize("module", ["filters", "morphology", "interpolation"])
def test_scipys_own_tests_pass(module, tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.scipy_suite.fused_ndimage"]
    command += ["-p", "no:cacheprovider", "-m", "not slow"]
    command += ["--pyargs", f"scipy.ndimage.tests.test_{module}"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert run.returncode == 0, run.stdout[-5000:]
    assert int(re.search(r"launches: (\d+)", run.stdout)[1]) > 100
