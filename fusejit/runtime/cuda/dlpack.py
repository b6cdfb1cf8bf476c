"""DLPack's capsules, for arrays on a GPU."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

CUDA, CUDA_MANAGED = 2, 13
# As in the CUDA array interface, 0 is not allowed for the default stream.
LEGACY_STREAM, NO_STREAM = 1, -1
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_READ_ONLY = 1

_name_of = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (("header", c_uint64 * 3), ("flags", c_uint64), ("tensor", _Tensor))


class Borrowed(NamedTuple):
    """The capsule is not marked as used, so dropping it hands the memory back."""

    interface: dict[str, Any]
    capsule: object


def borrow(array: Any) -> Borrowed:
    """The array as the CUDA array interface would give it, ready on the default stream."""
    try:
        capsule = array.__dlpack__(stream=LEGACY_STREAM, max_version=(1, 0))
    except TypeError:
        capsule = array.__dlpack__(stream=LEGACY_STREAM)
    name = _name_of(capsule)
    if name == b"dltensor_versioned":
        managed = _Versioned.from_address(_pointer_in(capsule, name))
        tensor, is_read_only = managed.tensor, bool(managed.flags & _READ_ONLY)
    else:
        tensor, is_read_only = _Tensor.from_address(_pointer_in(capsule, name)), False
    if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits % 8:
        raise BufferError("NumPy has no such dtype")
    size, rank = tensor.bits // 8, tensor.ndim
    interface = {
        "typestr": f"={_KINDS[tensor.code]}{size}",
        "shape": tensor.shape[:rank],
        "strides": [size * step for step in tensor.strides[:rank]] if tensor.strides else None,
        "data": (tensor.data + tensor.byte_offset, is_read_only),
    }
    return Borrowed(interface, capsule)


def capsule_of(interface: dict[str, Any], gpu: int, owner: object) -> object:
    """NumPy makes it, for an array that it takes to be on the host and never reads.

    So its deleter is NumPy's C function, which any thread may call at any time.
    """
    address, _ = interface["data"]
    described = interface | {"data": (address or 1, False)}
    capsule = np.asarray(SimpleNamespace(__array_interface__=described, owner=owner)).__dlpack__()
    tensor = _Tensor.from_address(_pointer_in(capsule, b"dltensor"))
    tensor.data, tensor.device_type, tensor.device_id = address, CUDA, gpu
    return capsule
