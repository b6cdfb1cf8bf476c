"""Hands device memory to the caller, as an array of the caller's own library."""

import sys
from typing import Any

import numpy as np

from fusejit.ir.expr import DType
from fusejit.runtime.cuda import dlpack
from fusejit.runtime.cuda.device import Device
from fusejit.runtime.cuda.elements import Elements
from fusejit.runtime.cuda.foreign import Foreign, row_major
from fusejit.runtime.memory import address_of

# XLA takes in place only an array that is row-major, and aligned as it would align its own.
_XLA_ALIGNMENT = 256


class DeviceArray:
    """Device memory that any library can take with no copy. It lives as long as this does."""

    __slots__ = ("__weakref__", "_device", "_interface", "_owner")

    def __init__(self, interface: dict[str, Any], device: Device, owner: object) -> None:
        self._interface, self._device, self._owner = interface, device, owner

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._interface

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._device.number

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: object = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("this array can only be shared where it is")
        if stream != dlpack.NO_STREAM:
            with self._device:
                self._device.order(self._interface["stream"], stream or dlpack.LEGACY_STREAM)
        return dlpack.capsule_of(self._interface, self._device.number, self)


def make_like(
    model: Foreign, device: Device, elements: Elements, dtype: DType, owner: object
) -> Any:
    """An array of the model's library, on memory that `owner` keeps alive."""
    library = model.library
    interface = {
        "version": 3,
        "data": (elements.address if elements.high else 0, False),
        "shape": elements.shape,
        "strides": elements.strides,
        "typestr": dtype.str,
        "stream": model.stream or dlpack.LEGACY_STREAM,
    }
    # These go on in the stream that made the data, so they need not wait.
    if library in ("cupy", "torch") or (library == "numba" and not model.stream):
        interface["stream"] = None
    array = DeviceArray(interface, device, (owner, model.keep))
    match library:
        case "cupy":
            return sys.modules["cupy"].asarray(array)
        case "torch" if min(elements.strides, default=0) < 0:
            # A tensor's strides cannot be negative.
            copy = on_host(device, model.stream, elements, dtype).copy()
            return sys.modules["torch"].as_tensor(copy, device=model.array.device)
        case "torch":
            return sys.modules["torch"].as_tensor(array, device=model.array.device)
        case "numba":
            from fusejit.codegen.cuda.numba_cuda import cuda

            return cuda.from_cuda_array_interface(interface, owner=array, sync=False)
        case "jax" if not _suits_xla(elements):
            copy = on_host(device, model.stream, elements, dtype)
            return sys.modules["jax"].device_put(copy, model.array.device)
    if not hasattr(model.array, "__array_namespace__"):
        return array
    namespace = model.array.__array_namespace__()
    return namespace.from_dlpack(array) if model.loan else namespace.asarray(array)


def _suits_xla(elements: Elements) -> bool:
    is_row_major = elements.strides == row_major(elements.shape, elements.itemsize)
    return is_row_major and elements.high > 0 and elements.address % _XLA_ALIGNMENT == 0


def on_host(device: Device, stream: int, elements: Elements, dtype: DType) -> Any:
    """A NumPy copy with the same strides."""
    copy = np.empty(elements.high - elements.low, np.uint8)
    if copy.size:
        device.download(address_of(copy), elements.start, copy.size, stream)
    return np.ndarray(elements.shape, dtype, copy, -elements.low, elements.strides)
