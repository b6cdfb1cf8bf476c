"""The ways to run a script under `fuse`, from the cheapest to the most real."""

import contextlib
from types import SimpleNamespace
from unittest import mock

from fusejit.driver import plans
from fusejit.driver.options import Options
from fusejit.graph.pipeline import build_graph, time_tiled
from property_tests.python_fuzzer.interpreter import Interpreter

# The options of `fuse` for each. "tiled" is the interpreter, with every loop tiled in time.
OPTIONS = {
    "interpreter": {"backend": "checker"},
    "tiled": {"backend": "checker"},
    "checker": {"backend": "checker"},
    "cpu": {"backend": "cpu"},
    "default": {},
}
# How many of 100 scripts each runs, unless one is chosen.
SHARES = {"interpreter": 78, "tiled": 12, "checker": 6, "cpu": 3, "default": 1}

_INTERPRETED = {"interpreter": plans._RecentlyUsed(), "tiled": plans._RecentlyUsed()}


@contextlib.contextmanager
def running_on(engine):
    def plan(options, program, backend):
        graph = build_graph(program)
        return SimpleNamespace(launches=time_tiled(graph, 3) if engine == "tiled" else graph)

    with contextlib.ExitStack() as stack:
        if engine in _INTERPRETED:
            stack.enter_context(mock.patch.object(Options, "plan", plan))
            stack.enter_context(
                mock.patch.multiple(
                    plans,
                    prepare=lambda graph, backend: Interpreter(graph),
                    _executables=_INTERPRETED[engine],
                )
            )
        yield
