"""Runs the installed NumPy's own tests with each test function decorated.

    python -m property_tests.numpys_tests [--engine cpu] [--every 5] [pytest's arguments]

They are an oracle that knows nothing of fusejit. A test that fails undecorated too is set aside.
"""

import argparse
import collections
import inspect
import resource
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import fusejit
from property_tests.python_fuzzer.engines import OPTIONS, running_on

FILES = {
    "_core": "indexing indexerrors item_selection ufunc umath numeric shape_base function_base",
    "lib": "arraypad arraysetops function_base index_tricks nanfunctions shape_base "
    "stride_tricks twodim_base type_check ufunclike histograms",
}
LEAST_SHARE = 0.98
# Some tests have thousands of parameters, and would drown out the rest.
CASES_OF_EACH = 3
MOST_CPU_SECONDS = 30
# Some tests ask for more memory than there is, and expect to be refused.
MOST_BYTES = 6 << 30


class TooSlow(BaseException):
    """No test's `except Exception` may catch this."""


class Decorating:
    """A plugin for pytest."""

    def __init__(self, engine, every):
        self.engine, self.every = engine, every
        self.passed, self.failed = [], {}

    def pytest_collection_modifyitems(self, items):
        cases = collections.defaultdict(list)
        for item in items:
            cases[item.nodeid.partition("[")[0]].append(item)
        spread = [each[:: -(-len(each) // CASES_OF_EACH)] for each in cases.values()]
        items[:] = [item for each in spread[:: self.every] for item in each]

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem):
        function, given = pyfuncitem.obj, pyfuncitem.funcargs
        arguments = {name: given[name] for name in inspect.signature(function).parameters}
        signal.setitimer(signal.ITIMER_VIRTUAL, MOST_CPU_SECONDS, 1)
        try:
            with running_on(self.engine):
                fusejit.fuse(function, **OPTIONS[self.engine])(**arguments)
        except pytest.skip.Exception:
            raise
        except (Exception, TooSlow, pytest.fail.Exception) as error:
            failure = f"{type(error).__name__}: {' '.join(str(error).split())[:150]}"
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            function(**arguments)
            self.failed[pyfuncitem.nodeid] = failure
            raise AssertionError(failure) from error
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        self.passed.append(pyfuncitem.nodeid)
        return True


def too_slow(number, frame):
    raise TooSlow(f"it took more than {MOST_CPU_SECONDS} seconds")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--engine", choices=OPTIONS, default="interpreter")
    parser.add_argument("--every", type=int, default=1, help="run only each nth test function")
    options, others = parser.parse_known_args()
    plugin = Decorating(options.engine, options.every)
    signal.signal(signal.SIGVTALRM, too_slow)
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    with tempfile.TemporaryDirectory() as folder:
        # Where they are installed they would count as NumPy's own code, and not be read.
        for package, names in FILES.items():
            for name in names.split():
                source = Path(np.__file__).parent / package / "tests" / f"test_{name}.py"
                shutil.copy(source, Path(folder, f"test_{package.strip('_')}_{name}.py"))
        Path(folder, "pytest.ini").write_text("[pytest]\nfilterwarnings = ignore")
        settings = ["-q", "--tb=no", "-rN", "-m", "not slow", "-p", "no:cacheprovider"]
        pytest.main([folder, "-c", f"{folder}/pytest.ini", *settings, *others], [plugin])
    for name, failure in plugin.failed.items():
        print(f"{name}\n    {failure}")
    total = len(plugin.passed) + len(plugin.failed)
    print(f"{len(plugin.passed)} of {total} pass.")
    return len(plugin.passed) < LEAST_SHARE * total or not total


if __name__ == "__main__":
    sys.exit(main())
