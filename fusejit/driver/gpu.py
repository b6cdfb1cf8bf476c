"""Calls on a GPU, where arrays stay on the device until Python needs their values."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from fusejit.backends import Executable
from fusejit.driver import foreign
from fusejit.driver.caller import Caller
from fusejit.driver.device_arrays import ReachedArrays
from fusejit.driver.gpu_memory import DirectMemory, GpuMemory, MirroredMemory, ThreadsMemory
from fusejit.driver.host_values import HOST_VALUES
from fusejit.driver.options import Options
from fusejit.errors import NotFusible
from fusejit.frontend.recorder import Handover, Memory
from fusejit.frontend.replay.script import Runner
from fusejit.frontend.replay.source import MISS
from fusejit.runtime.cuda.executable import CudaExecutable
from fusejit.runtime.cuda.foreign import Foreign, describe
from fusejit.runtime.cuda.mirrors import Mirrors

R = TypeVar("R")

_REPLAY_MEMORY = ThreadsMemory()


class GpuCaller(Caller):
    def __init__(self, options: Options) -> None:
        super().__init__("cuda", options, _REPLAY_MEMORY)
        # Whether a call has found device arrays elsewhere than directly in its arguments.
        self._reaches_further = False

    def call(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Searching all that a call can reach is slow, so a replay is tried without that first."""
        if (result := self.replay_directly(fn, args, kwargs)) is not MISS:
            return result
        if (
            not self._reaches_further
            and (flat := ReachedArrays(fn, args, kwargs, deep=False)).is_complete
        ):
            result = flat.run(partial(self._on_mirrors, False))
            if result is not MISS:
                return result
        if foreign.is_foreign(fn, args, kwargs):
            return foreign.call(self._options, fn, args, kwargs)
        reached = ReachedArrays(fn, args, kwargs, deep=True)
        self._reaches_further |= reached.has_some_beyond_arguments
        if self._options.strict and reached.unusable_argument:
            raise NotFusible(f"kernels cannot take a device array: {reached.unusable_argument}")
        return reached.run(partial(self._on_mirrors, True))

    def replay_directly(
        self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """Replays a call whose arguments are separate device arrays, host arrays and numbers."""
        if self._reaches_further:
            return MISS
        arrays = []
        for value in args:
            if not isinstance(value, HOST_VALUES):
                if type(found := describe(value)) is not Foreign:
                    return MISS
                arrays.append(found)
        if kwargs and not all(isinstance(value, HOST_VALUES) for value in kwargs.values()):
            return MISS
        if not DirectMemory.suits(arrays):
            return MISS
        memory = DirectMemory(arrays)
        args = tuple(map(memory.stand_ins.get, map(id, args), args))
        with memory.device:
            result = self._using(memory, self._replays.run, fn, args, kwargs)
            memory.close()
        return result

    def _on_mirrors(
        self,
        may_record: bool,
        fn: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        mirrors: Mirrors,
    ) -> Any:
        memory = MirroredMemory(mirrors)
        with mirrors.residency.device:
            result = self._using(memory, self._replays.run, fn, args, kwargs)
            if result is MISS and may_record:
                return self._using(memory, self._record, fn, args, kwargs, memory)
        return result

    @staticmethod
    def _using(memory: GpuMemory, function: Callable[..., Any], *arguments: Any) -> Any:
        outer, _REPLAY_MEMORY.current = _REPLAY_MEMORY.current, memory
        try:
            return function(*arguments)
        finally:
            _REPLAY_MEMORY.current = outer

    def _handover(self, fn: Callable[..., Any], memory: Memory) -> Handover | None:
        def runner() -> Any:
            from fusejit.driver.gpu_loops import GpuOffers

            assert isinstance(memory, MirroredMemory)
            return GpuOffers(self._options, memory)

        return Handover(runner) if self._options.compiles_loops("cuda") else None

    def _runner(self, executable: Executable, memory: Memory) -> Runner:
        assert isinstance(executable, CudaExecutable) and isinstance(memory, GpuMemory)
        return partial(memory.run, executable)


def on_host_copies(
    action: Callable[..., R], fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> R:
    """`action(fn, args, kwargs)`, with read-only use of NumPy copies of any device arrays."""

    def fetching(fn: Any, args: Any, kwargs: Any, mirrors: Mirrors) -> Any:
        mirrors.residency.fetch_all()
        return action(fn, args, kwargs)

    reached = ReachedArrays(fn, args, kwargs, deep=True)
    result: R = reached.run(fetching) if reached.has_device_arrays else action(fn, args, kwargs)
    return result
