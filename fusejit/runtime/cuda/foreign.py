"""Other libraries' device arrays, read through the CUDA array interface or DLPack."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fusejit.ir.expr import DType
from fusejit.runtime.cuda import dlpack
from fusejit.runtime.cuda.calls import DEFAULT_STREAM
from fusejit.runtime.cuda.elements import Elements, strided
from fusejit.scalars import DTYPES

_LIBRARIES = {"cupy": "cupy", "torch": "torch", "numba": "numba", "jax": "jax", "jaxlib": "jax"}


class Foreign(NamedTuple):
    """A caller's device array. Work on it is ordered on `stream`, which `keep` keeps alive.

    `loan` is what holds the memory, if `array` does not. The library will not wait for work on
    a loan, so the call must. If that memory is a copy, `original` is where the array itself lies.

    Warm calls build and unpack this by position, for speed, so a test holds the fields' order.
    """

    array: Any
    library: str
    elements: Elements
    dtype: DType
    is_writeable: bool
    stream: int
    keep: object
    loan: object = None
    original: Elements | None = None


class Unusable(NamedTuple):
    """An array on a GPU that kernels cannot take. It is left to its own library."""

    reason: str


Description = Foreign | Unusable | None


def describe(value: Any) -> Description:
    """None unless `value` is an array on a GPU."""
    library, reader = _reader_for(type(value))  # type: ignore[arg-type]
    return reader(value, library)


@lru_cache(maxsize=1024)
def _reader_for(kind: type) -> tuple[str, Callable[[Any, str], Description]]:
    packages = (str(base.__module__).partition(".")[0] for base in kind.__mro__)
    library = next((_LIBRARIES[name] for name in packages if name in _LIBRARIES), "")
    # JAX's interface names no stream.
    if hasattr(kind, "__cuda_array_interface__") and library != "jax":
        return library, _read_tensor if library == "torch" else _read_interface
    return library, _read_capsule if hasattr(kind, "__dlpack_device__") else lambda *_: None


def _read_interface(array: Any, library: str) -> Description:
    interface = getattr(array, "__cuda_array_interface__", None)
    if not isinstance(interface, dict):
        return None
    stream, keep = interface.get("stream") or DEFAULT_STREAM, None
    if stream == dlpack.LEGACY_STREAM:
        stream = DEFAULT_STREAM
    elif library == "cupy":
        keep = sys.modules["cupy"].cuda.get_current_stream()
    elif library == "numba":
        keep = array.stream
    return _described(array, library, interface, stream, keep)


def _read_tensor(tensor: Any, library: str) -> Description:
    """PyTorch's interface names no stream, refuses gradients, and ignores lazy signs."""
    torch, plain = sys.modules["torch"], tensor
    if not tensor.is_cuda:
        return None
    if tensor.layout != torch.strided or tensor.is_nested:
        return Unusable("it is not a dense tensor")
    if tensor.requires_grad:
        if torch.is_grad_enabled():
            return Unusable(
                "it requires gradients, which fusejit does not compute. Detach it, or make the "
                "call under torch.no_grad()"
            )
        plain = tensor.detach()
    try:
        interface = plain.__cuda_array_interface__
    except KeyError:
        return Unusable(f"NumPy has no {tensor.dtype}")
    keep = torch.cuda.current_stream(tensor.device)
    found = _described(tensor, library, interface, keep.cuda_stream, keep)
    if isinstance(found, Unusable) or not (tensor.is_conj() or tensor.is_neg()):
        return found
    copy = plain.resolve_conj().resolve_neg()
    resolved = _described(tensor, library, copy.__cuda_array_interface__, keep.cuda_stream, keep)
    assert isinstance(resolved, Foreign)
    return resolved._replace(is_writeable=False, loan=copy, original=found.elements)


def _read_capsule(array: Any, library: str) -> Description:
    try:
        kind, _ = array.__dlpack_device__()
    except Exception:
        # Such as a tracer, or an array that is sharded or deleted. The call may never use it.
        return None
    if kind not in (dlpack.CUDA, dlpack.CUDA_MANAGED):
        return None
    try:
        interface, capsule = dlpack.borrow(array)
    except (BufferError, RuntimeError) as error:
        return Unusable(str(error))
    found = _described(array, library, interface, DEFAULT_STREAM, None)
    if isinstance(found, Unusable):
        return found
    return found._replace(is_writeable=found.is_writeable and library != "jax", loan=capsule)


def _described(
    array: Any, library: str, interface: dict[str, Any], stream: int, keep: object
) -> Foreign | Unusable:
    shape, strides = tuple(interface["shape"]), tuple(interface.get("strides") or ())
    dtype, elements = _layout(interface["typestr"], shape, strides)
    if elements is None:
        return Unusable(f"kernels do not take its dtype, {getattr(array, 'dtype', dtype)}")
    if interface.get("mask") is not None:
        return Unusable("it has a mask")
    address, is_read_only = interface["data"]
    # Each warm call comes this way, and a named tuple's constructor is slow.
    fields = array, library, elements.at(address or 0), dtype, not is_read_only, stream, keep
    return tuple.__new__(Foreign, (*fields, None, None))


@lru_cache(maxsize=256)
def _layout(
    typestr: str, shape: tuple[int, ...], strides: tuple[int, ...]
) -> tuple[DType, Elements | None]:
    dtype = np.dtype(typestr)
    if dtype not in DTYPES:
        return dtype, None
    return dtype, strided(0, shape, strides or row_major(shape, dtype.itemsize), dtype.itemsize)


def row_major(shape: tuple[int, ...], step: int) -> tuple[int, ...]:
    strides = []
    for extent in reversed(shape):
        strides.append(step)
        step *= max(extent, 1)
    return tuple(reversed(strides))
