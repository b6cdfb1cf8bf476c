"""Calls on a GPU, where arrays stay on the device until Python needs their values."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fusejit.driver.caller import Caller
from fusejit.driver.device_arrays import Survey
from fusejit.driver.options import Options
from fusejit.runtime.backends import Executable
from fusejit.runtime.cuda.cupy_calls import call_counterpart, has_counterpart
from fusejit.runtime.cuda.executable import CudaExecutable
from fusejit.runtime.cuda.mirrors import Mirrors
from fusejit.trace import Form, Memory
from fusejit.trace.replay import MISS
from fusejit.trace.replay.actions import Runner

R = TypeVar("R")

_PLAIN = (np.ndarray, np.generic, int, float, complex, str, type(None))


class _GpuMemory(Memory):
    """NumPy arrays whose current values may be on the device."""

    def __init__(self, mirrors: Any) -> None:
        self.mirrors: Mirrors = mirrors

    def allocate(self, form: Form) -> Any:
        array = super().allocate(form)
        self.mirrors.residency.note_new(array)
        return array

    def readable(self, array: Any) -> Any:
        self.mirrors.residency.fetch(array)
        return array

    def writable(self, array: Any) -> Any:
        self.mirrors.residency.lend(array)
        return array

    def counterpart(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Callable[..., Any] | None:
        if self.mirrors.library == "cupy" and has_counterpart(function, args, kwargs):
            return lambda *args, **kwargs: call_counterpart(self.mirrors, function, args, kwargs)
        return None

    def run(
        self, executable: CudaExecutable, arrays: Sequence[Any], scalars: Sequence[Any]
    ) -> None:
        executable.run_with(self.mirrors.residency, arrays, scalars)


class _ReplayMemory(_GpuMemory, threading.local):
    """A replay serves many calls, so it uses the arrays of the one on its thread."""


_REPLAY_MEMORY = _ReplayMemory(None)


class GpuCaller(Caller):
    def __init__(self, options: Options) -> None:
        super().__init__("cuda", options, _REPLAY_MEMORY)
        self._reaches_further = False

    def call(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Searching all that a call can reach is slow, so a replay is tried without that first."""
        if not self._reaches_further and all(map(_is_flat, (*args, *kwargs.values()))):
            result = Survey(fn, args, kwargs, deep=False).run(partial(self._on_gpu, False))
            if result is not MISS:
                return result
        survey = Survey(fn, args, kwargs, deep=True)
        self._reaches_further |= survey.has_indirect_ones
        return survey.run(partial(self._on_gpu, True))

    def _on_gpu(
        self,
        may_record: bool,
        fn: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        mirrors: Mirrors,
    ) -> Any:
        outer, _REPLAY_MEMORY.mirrors = _REPLAY_MEMORY.mirrors, mirrors
        try:
            result = self._replays.run(fn, args, kwargs)
            if result is MISS and may_record:
                return self._record(fn, args, kwargs, _GpuMemory(mirrors))
            return result
        finally:
            _REPLAY_MEMORY.mirrors = outer

    def _runner(self, executable: Executable, memory: Memory) -> Runner:
        assert isinstance(executable, CudaExecutable) and isinstance(memory, _GpuMemory)
        return partial(memory.run, executable)


def on_host_copies(
    action: Callable[..., R], fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> R:
    """`action(fn, args, kwargs)`, with read-only use of NumPy copies of any device arrays."""

    def fetching(fn: Any, args: Any, kwargs: Any, mirrors: Mirrors) -> Any:
        mirrors.residency.fetch_all()
        return action(fn, args, kwargs)

    survey = Survey(fn, args, kwargs, deep=True)
    result: R = survey.run(fetching) if survey.has_device_arrays else action(fn, args, kwargs)
    return result


def _is_flat(value: Any) -> bool:
    return isinstance(value, _PLAIN) or hasattr(type(value), "__cuda_array_interface__")
