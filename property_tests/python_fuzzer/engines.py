"""The ways to run a script under `fuse`, from the cheapest to the most real."""

import contextlib
from types import SimpleNamespace
from unittest import mock

from fusejit.driver import plans, tiers
from fusejit.driver.options import Options
from fusejit.frontend.numpy import originals
from fusejit.graph.pipeline import build_graph, time_tiled
from property_tests.python_fuzzer.interpreter import Interpreter
from property_tests.python_fuzzer.tiering import compiling_loops

# The options of `fuse` for each. "tiled" is the interpreter, with every loop tiled in time.
# "originals" records small arrays as a bare `@fuse` does large ones that it leaves to NumPy.
OPTIONS = {
    "interpreter": {"backend": "checker"},
    "tiled": {"backend": "checker"},
    "checker": {"backend": "checker"},
    "cpu": {"backend": "cpu"},
    "default": {},
    "originals": {},
    "bare-loops": {},
    "cpu-loops": {"backend": "cpu"},
    "gpu-loops": {"backend": "cuda"},
}
# These compile whole loops, however short.
CPU_LOOP_ENGINES = ("bare-loops", "cpu-loops")
LOOP_ENGINES = (*CPU_LOOP_ENGINES, "gpu-loops")
# How many of 100 scripts each runs, unless some are named.
SHARES = {
    "interpreter": 47, "tiled": 10, "checker": 4, "cpu": 3, "default": 1, "originals": 5,
    "bare-loops": 20, "cpu-loops": 10,
}  # fmt: skip

_INTERPRETED = {"interpreter": plans._RecentlyUsed(), "tiled": plans._RecentlyUsed()}


@contextlib.contextmanager
def running_on(engine, seed=0):
    def plan(options, program, backend):
        graph = build_graph(program)
        return SimpleNamespace(launches=time_tiled(graph, 3) if engine == "tiled" else graph)

    with contextlib.ExitStack() as stack:
        if engine in LOOP_ENGINES:
            stack.enter_context(compiling_loops(seed, on_gpu=engine == "gpu-loops"))
        elif engine == "originals":
            stack.enter_context(mock.patch.object(originals, "LEAST_ELEMENTS", 0))
            stack.enter_context(mock.patch.object(tiers, "reaches_long_loops", return_value=False))
        elif engine in _INTERPRETED:
            stack.enter_context(mock.patch.object(Options, "plan", plan))
            stack.enter_context(
                mock.patch.multiple(
                    plans,
                    prepare=lambda graph, backend: Interpreter(graph),
                    _executables=_INTERPRETED[engine],
                )
            )
        yield
