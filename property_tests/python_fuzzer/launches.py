"""Stands in for the CPU's planner and launcher, so that a compiled loop needs no kernels.

Native code launches a program as it always does, and the interpreter runs it. Trips that threads
would share run from the last to the first, so that a dependence between them always shows.
"""

import contextlib
import ctypes
import sys
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np

from fusejit.driver import plans, resizing
from fusejit.graph.pipeline import build_graph
from fusejit.host import compiled
from fusejit.ir.expr import Scalar
from fusejit.ir.program import Loop
from fusejit.ir.ranges import evaluate
from fusejit.ir.rewrite import walk
from fusejit.runtime.cpu import executable, layout, planner
from property_tests.python_fuzzer.interpreter import Interpreter

_WORD = ctypes.c_int64
_FOUR_WORDS = ctypes.CFUNCTYPE(*[_WORD] * 5)
# Each plan's graph and scalars, by its number, which stands for its address.
_planned = []
_errors = []
# How many trips each loop had that was shared.
SHARED = []


class _Plan(NamedTuple):
    number: int
    scalars: tuple
    work: int = 1
    launches: int = 1


class _Order:
    is_cached = True

    def __init__(self, programs, fastmath, in_loop=False):
        self._plans = list(map(_plan, programs))

    def start(self):
        return True

    def is_ready(self):
        return True

    def wait(self):
        return self._plans


def _plan(program):
    graph = build_graph(program)
    scalars = tuple(dict.fromkeys(_scalars_in(graph.steps)))
    _planned.append((graph, scalars))
    return _Plan(len(_planned) - 1, scalars)


def _scalars_in(steps):
    for step in steps:
        if isinstance(step, Loop):
            yield from _scalars_in(step.body)
        else:
            nodes = walk([value for stage in step.stages for value in stage.body])
            yield from ((n.slot, n.dtype.type) for n in nodes if isinstance(n, Scalar))


def _array_at(address, dtype, shape=(), strides=()):
    interface = {
        "version": 3,
        "data": (address, False),
        "typestr": dtype.str,
        "shape": tuple(map(evaluate, shape)),
        "strides": tuple(evaluate(stride) * dtype.itemsize for stride in strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


@_FOUR_WORDS
def _run_program(pool, number, objects, at):
    def value_of(item):
        held = _WORD.from_address(objects + (layout.FIRST_ITEM + item) * layout.WORD).value
        return held + layout.VALUE * layout.WORD

    def given(array):
        address = _WORD.from_address(value_of(1 + len(scalars) + array.slot)).value
        return _array_at(address, array.dtype, array.shape, array.strides)

    try:
        graph, scalars = _planned[number]
        Interpreter(graph).run(
            {array.slot: given(array) for array in graph.arrays if not array.temporary},
            {
                slot: _array_at(value_of(item), np.dtype(kind))[()]
                for item, (slot, kind) in enumerate(scalars, 1)
            },
        )
    except BaseException:
        _errors.append(sys.exception())
    return 0


@ctypes.CFUNCTYPE(_WORD, _WORD, _WORD)
def _share(pool, job):
    words = (_WORD * layout.ARGUMENTS).from_address(job)
    run = _FOUR_WORDS(words[layout.ENTRY])
    for task in reversed(range(words[layout.TASKS])):
        run(job + layout.ARGUMENTS * layout.WORD, 0, task, task + 1)
    SHARED.append(words[layout.TASKS])
    return 0


_POOL = (_WORD * (layout.SHARE_FUNCTION + 1))()
_POOL[layout.SHARE_FUNCTION] = ctypes.cast(_share, ctypes.c_void_p).value


class _Executable:
    workspace_bytes = pool_address = 0
    run_program_address = ctypes.cast(_run_program, ctypes.c_void_p).value

    def __init__(self, plan):
        self.plan, self.address = plan, plan.number

    def start_threads(self):
        pass

    def run(self, buffers, scalars):
        Interpreter(_planned[self.address][0]).run(buffers, scalars)


@contextlib.contextmanager
def interpreted_launches():
    """Whatever is planned meanwhile must not be run afterwards."""
    SHARED.clear()
    try:
        with (
            mock.patch.object(
                compiled, "_pool_of_all_threads", lambda: (ctypes.addressof(_POOL), 2)
            ),
            mock.patch.object(planner, "Order", _Order),
            mock.patch.object(plans, "_executables", plans._RecentlyUsed()),
            mock.patch.object(resizing, "outline_of", lambda trace: None),
            mock.patch.object(executable, "CpuExecutable", _Executable),
        ):
            yield
        if _errors:
            raise _errors[0]
    finally:
        _planned.clear()
        _errors.clear()
