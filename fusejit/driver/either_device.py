"""With no `backend` on a machine that has a GPU, a call runs where its arrays are."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fusejit.driver.host_values import HOST_VALUES
from fusejit.driver.options import Options
from fusejit.frontend.replay.source import MISS
from fusejit.runtime.cuda.probe import gpu_obstacle, is_driver_in_use

if TYPE_CHECKING:
    from fusejit.driver.caller import Caller
    from fusejit.driver.gpu import GpuCaller
    from fusejit.driver.tiers import Tiers


class EitherDevice:
    """It does not start the driver: until someone else has, there can be no device array."""

    def __init__(self, on_cpu: Caller | Tiers, options: Options) -> None:
        self._on_cpu, self._options = on_cpu, options
        self._has_met_device_arrays = False
        self._holds_no_device_arrays = False

    def call(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._has_met_device_arrays:
            result = self._on_gpu.replay_directly(fn, args, kwargs)
            if result is not MISS:
                return result
        if is_driver_in_use() and self._reaches_device_arrays(fn, args, kwargs):
            self._has_met_device_arrays = True
            return self._on_gpu.call(fn, args, kwargs)
        return self._on_cpu.call(fn, args, kwargs)

    def _reaches_device_arrays(
        self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> bool:
        """The search is slow, so the function's own globals and closure get only one."""
        has_host_arguments = all(isinstance(v, HOST_VALUES) for v in (*args, *kwargs.values()))
        if has_host_arguments and self._holds_no_device_arrays:
            return False
        found = reaches_device_arrays(fn, args, kwargs)
        self._holds_no_device_arrays |= not found
        return found

    @cached_property
    def _on_gpu(self) -> GpuCaller:
        from fusejit.driver.gpu import GpuCaller

        return GpuCaller(self._options)


def reaches_device_arrays(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if not is_driver_in_use() or gpu_obstacle():
        return False
    from fusejit.driver.device_arrays import ReachedArrays

    return ReachedArrays(fn, args, kwargs, deep=True).has_device_arrays
