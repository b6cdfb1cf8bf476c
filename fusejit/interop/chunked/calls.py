"""A call of a fused function that can reach Dask arrays."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from fusejit.backends import choose_backend
from fusejit.explain.report import Report, Segment
from fusejit.frontend import recorder
from fusejit.frontend.code.packages import home_package, name_of
from fusejit.interop.chunked.graphs import Submission
from fusejit.interop.chunked.memory import DaskMemory
from fusejit.interop.chunked.pickling import unpack
from fusejit.interop.chunked.segments import submit
from fusejit.interop.chunked.tasks import Settings
from fusejit.interop.containers import put
from fusejit.interop.reach import Walk


def call(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    settings: Settings,
    plainly: recorder.Options,
) -> Any:
    """Until the function uses one of the Dask arrays, its work is done `plainly`, at once."""
    with closing(DaskMemory(Submission(name_of(fn), settings))) as memory:

        def run(segment: recorder.Segment) -> None:
            if memory.is_in_use:
                submit(memory, segment)
            else:
                plainly.run(segment)

        return recorder.record(fn, args, kwargs, replace(plainly, run=run, memory=memory)).result


def explain(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    settings: Settings,
    strict: bool,
) -> Report:
    """Builds the graph from copies. Each kind of chunk is a segment, run once for each task."""
    submission = Submission(name_of(fn), settings)
    copies: dict[int, Any] = {}

    def copied(value: Any, name: str) -> Any:
        if not isinstance(value, da.Array | np.ndarray):
            return value
        if id(value) not in copies:
            copies[id(value)] = value.copy()
        return copies[id(value)]

    walk = Walk(copied, home_package(fn))
    fn, args, kwargs = walk.through(fn, args, dict(kwargs))
    try:
        with closing(DaskMemory(submission)) as memory:
            options = recorder.Options(partial(submit, memory), strict, memory=memory)
            recorded = recorder.record(fn, args, kwargs, options)
    finally:
        for container, key, original, _ in walk.changes:
            put(container, key, original)
    backend = choose_backend(settings.backend)
    segments = [
        Segment(program := unpack(packed), own.plan(program, backend), tasks)
        for (packed, own), tasks in submission.tasks.items()
    ]
    return Report(submission.name, backend, tuple(segments), recorded.library_calls)
