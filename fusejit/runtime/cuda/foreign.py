"""Other libraries' device arrays, read and made through the CUDA array interface."""

import sys
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from fusejit.errors import FusejitError
from fusejit.ir.expr import DType
from fusejit.runtime.cuda.device import DEFAULT_STREAM
from fusejit.runtime.cuda.elements import Elements, strided

_INTERFACE = "__cuda_array_interface__"


class Foreign(NamedTuple):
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
    shape, strides = tuple(interface["shape"]), tuple(interface.get("strides") or ())
    dtype, elements = _layout(interface["typestr"], shape, strides)
    if dtype.kind not in "biufc" or interface.get("mask") is not None:
        raise FusejitError(f"device arrays of {value.dtype}, or with masks, cannot be fused")
    address, is_read_only = interface["data"]
    kind: type = type(value)
    library = _library_of(kind)
    stream, keep = interface.get("stream") or DEFAULT_STREAM, None
    if library == "torch":
        # Its interface names no stream.
        keep = sys.modules["torch"].cuda.current_stream(value.device)
        stream = keep.cuda_stream
    elif library == "cupy":
        keep = sys.modules["cupy"].cuda.get_current_stream()
    elif library == "numba":
        keep = value.stream
    return Foreign(value, library, elements.at(address or 0), dtype, not is_read_only, stream, keep)


@lru_cache(maxsize=256)
def _layout(
    typestr: str, shape: tuple[int, ...], strides: tuple[int, ...]
) -> tuple[DType, Elements]:
    dtype = np.dtype(typestr)
    return dtype, strided(0, shape, strides or _row_major(shape, dtype.itemsize), dtype.itemsize)


@cache
def _library_of(kind: type) -> str:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((name for name in packages if name in ("cupy", "torch", "numba")), "")


def _row_major(shape: tuple[int, ...], step: int) -> tuple[int, ...]:
    strides = []
    for extent in reversed(shape):
        strides.append(step)
        step *= max(extent, 1)
    return tuple(reversed(strides))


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
            from fusejit.codegen.cuda.numba_cuda import cuda

            return cuda.from_cuda_array_interface(interface, owner=array, sync=False)
    if hasattr(model.array, "__array_namespace__"):
        return model.array.__array_namespace__().asarray(array)
    return array
