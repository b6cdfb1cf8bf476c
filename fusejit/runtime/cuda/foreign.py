"""Other libraries' device arrays, read and made through the CUDA array interface."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusejit.errors import FusejitError
from fusejit.ir.expr import DType
from fusejit.runtime.cuda.device import DEFAULT_STREAM
from fusejit.runtime.cuda.elements import Elements, strided

_INTERFACE = "__cuda_array_interface__"


@dataclass(frozen=True)
class Foreign:
    """A caller's device array. Work on it is ordered on `stream`, which `keep` keeps alive."""

    array: Any
    library: str
    elements: Elements
    dtype: DType
    is_writeable: bool
    stream: int
    keep: object


def describe(value: Any) -> Foreign | None:
    """None unless `value` is an array on a GPU."""
    # PyTorch's class has the attribute, but its tensors on the CPU have not.
    interface = hasattr(type(value), _INTERFACE) and getattr(value, _INTERFACE, None)
    if not isinstance(interface, dict):
        return None
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if dtype.kind not in "biufc" or interface.get("mask") is not None:
        raise FusejitError(f"device arrays of {value.dtype}, or with masks, cannot be fused")
    address, is_read_only = interface["data"]
    strides = tuple(interface.get("strides") or _row_major(shape, dtype.itemsize))
    library = _library_of(type(value))
    stream, keep = interface.get("stream") or DEFAULT_STREAM, None
    if library == "torch":
        # Its interface names no stream.
        keep = sys.modules["torch"].cuda.current_stream(value.device)
        stream = keep.cuda_stream
    elif library == "cupy":
        keep = sys.modules["cupy"].cuda.get_current_stream()
    elif library == "numba":
        keep = value.stream
    elements = strided(address or 0, shape, strides, dtype.itemsize)
    return Foreign(value, library, elements, dtype, not is_read_only, stream, keep)


def _library_of(kind: type) -> str:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((name for name in packages if name in ("cupy", "torch", "numba")), "")


def _row_major(shape: tuple[int, ...], step: int) -> list[int]:
    strides = []
    for extent in reversed(shape):
        strides.append(step)
        step *= max(extent, 1)
    return strides[::-1]


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """Device memory that any library can take with no copy. It lives as long as this does."""

    interface: dict[str, Any]
    owner: object

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self.interface


def make_like(model: Foreign, elements: Elements, dtype: DType, owner: object) -> Any:
    """An array of the model's library, on memory that `owner` keeps alive."""
    interface = {
        "version": 3,
        "data": (elements.address if elements.high else 0, False),
        "shape": elements.shape,
        "strides": elements.strides,
        "typestr": dtype.str,
        # CuPy and PyTorch go on in the stream that made the data, so they need not wait.
        "stream": None if model.library in ("cupy", "torch") else model.stream or None,
    }
    array = DeviceArray(interface, (owner, model.keep))
    match model.library:
        case "cupy":
            return sys.modules["cupy"].asarray(array)
        case "torch":
            return sys.modules["torch"].as_tensor(array, device=model.array.device)
        case "numba":
            from fusejit.runtime.cuda.numba_cuda import cuda

            return cuda.from_cuda_array_interface(interface, owner=array, sync=False)
    if hasattr(model.array, "__array_namespace__"):
        return model.array.__array_namespace__().asarray(array)
    return array
