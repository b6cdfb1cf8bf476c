"""What every test shares: its own kernel cache, the IR verifiers, and the choice of backends."""

import gc
import os
import signal
import tempfile

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--gpu",
        action="store_true",
        help="run only the tests that take `backend` or are marked gpu, on the GPU",
    )
    parser.addoption(
        "--update-golden", action="store_true", help="write the golden kernels' files anew"
    )


def pytest_configure(config):
    os.environ.setdefault("FUSEJIT_IR", "verify")
    # A shell's background job starts with Ctrl-C ignored, and some tests press it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # xdist's workers and the tests' subprocesses inherit the folder.
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory(prefix="fusejit-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["FUSEJIT_CACHE_DIR"] = cache.name


@pytest.fixture(autouse=True, scope="module")
def _collect_seldom():
    """The collector would walk all that earlier tests imported and cached, again and again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


@pytest.fixture
def emulator():
    """The emulated GPU's log and settings, for a test that is marked gpu."""
    if "EMULATED_GPU_STORE" not in os.environ:
        pytest.skip("only the emulated GPU keeps a log")
    from tests.gpu.devices import Emulator

    return Emulator()


def pytest_generate_tests(metafunc):
    """Give a `backend` argument its values, unless the test lists its own."""
    if "backend" in metafunc.fixturenames and not _lists_own_backends(metafunc.definition):
        on_gpu = metafunc.config.getoption("--gpu")
        cuda = pytest.param("cuda", marks=pytest.mark.gpu)
        metafunc.parametrize("backend", [cuda] if on_gpu else ["checker", "cpu"])


def pytest_collection_modifyitems(config, items):
    on_gpu = config.getoption("--gpu")
    wanted, others = [], []
    for item in items:
        needs_gpu = item.get_closest_marker("gpu") is not None
        (wanted if needs_gpu == on_gpu else others).append(item)
    config.hook.pytest_deselected(items=others)
    items[:] = wanted


def _lists_own_backends(test):
    for marker in test.iter_markers("parametrize"):
        names = marker.args[0]
        if "backend" in (names.replace(",", " ").split() if isinstance(names, str) else names):
            return True
    return False
