"""Runs candidate executables on copies of a segment's arrays, to check and to time them."""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from fusejit.backends import Executable, SelfTiming
from fusejit.frontend.recorder import Segment
from fusejit.frontend.tape.overlap import twins
from fusejit.ir.program import Loop, Stage, Step


class Trial:
    """The first executable that is checked gives the results that the others must agree with."""

    def __init__(self, segment: Segment, is_exact: bool) -> None:
        self._originals = [segment.memory.readable(array) for array in segment.arrays()]
        self._copies = twins(self._originals)
        self._scalars = segment.scalars
        self._written = [array.slot for array in segment.program.outputs]
        self._is_exact = is_exact and not _may_reassociate(segment.program.steps)
        self._expected: list[Any] | None = None
        for copy, original in zip(self._copies, self._originals, strict=True):
            copy[...] = original

    def seconds(self, executable: Executable) -> float:
        for slot in self._written:
            self._copies[slot][...] = self._originals[slot]
        if isinstance(executable, SelfTiming):
            return executable.seconds(self._copies, self._scalars)
        start = time.perf_counter()
        executable.run(self._copies, self._scalars)
        return time.perf_counter() - start

    def agrees(self, executable: Executable) -> bool:
        self.seconds(executable)
        results = [self._copies[slot] for slot in self._written]
        if self._expected is None:
            self._expected = [result.copy() for result in results]
        return all(map(self._is_close, results, self._expected))

    def _is_close(self, got: Any, want: Any) -> bool:
        if self._is_exact or want.dtype.kind not in "fc":
            return np.array_equal(got, want, equal_nan=True)
        scale = np.abs(want).max(initial=0, where=np.isfinite(want))
        tolerance = np.sqrt(np.finfo(want.dtype).eps) * scale
        return np.allclose(got, want, rtol=0, atol=tolerance, equal_nan=True)


def _may_reassociate(steps: Iterable[Step]) -> bool:
    return any(
        _may_reassociate(step.body)
        if isinstance(step, Loop)
        else isinstance(step, Stage) and step.reducer is not None and step.dtypes[0].kind in "fc"
        for step in steps
    )
