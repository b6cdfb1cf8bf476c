"""Makes arrays through the recycler, by NumPy's interface for allocators (NEP 49)."""

import ctypes
import mmap
import os
from collections.abc import Callable
from ctypes import c_int64, c_void_p, py_object
from functools import cache
from typing import Any

from numpy._core import _multiarray_umath

from fusejit.runtime.cpu import recycler_layout as layout
from fusejit.runtime.cpu.native import address_of, load_module, permanent_words, python_function

# Places in NumPy's table of C functions and objects, which never change.
_SET_HANDLER, _DEFAULT_HANDLER = 304, 306

# So many bytes may be kept. Where the system can take pages back, so may this part of its memory.
_LEAST_LIMIT, _PARTS_OF_MEMORY = 512 << 20, 16

_CAPSULE_NAME = b"mem_handler"
_FUNCTIONS = {
    layout.MALLOC: "allocate",
    layout.CALLOC: "allocate_zeros",
    layout.REALLOC: "reallocate",
    layout.FREE: "release",
}


class _Recycler:
    def __init__(self) -> None:
        contents = python_function("PyCapsule_GetPointer", c_void_p, py_object, c_void_p)
        table = ctypes.cast(contents(_multiarray_umath._ARRAY_API, None), ctypes.POINTER(c_void_p))
        self.set_handler = ctypes.PYFUNCTYPE(py_object, py_object)(table[_SET_HANDLER])
        self.default = py_object.from_address(table[_DEFAULT_HANDLER]).value
        # Arrays are freed to the very end of the process, so nothing that they need ever is.
        self._code = load_module("recycler")
        self.words = permanent_words(layout.WORDS)
        address = ctypes.addressof(self.words)
        ctypes.memmove(address, b"fusejit".ljust(127, b"\0") + b"\1", 128)
        self.words[layout.CONTEXT] = address
        for word, function in _FUNCTIONS.items():
            self.words[word] = self._code.address(function)
        self.words[layout.DEFAULT] = contents(self.default, _CAPSULE_NAME)
        self.words[layout.MOST_BYTES] = _LEAST_LIMIT
        if hasattr(mmap, "MADV_FREE"):
            memory = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
            self.words[layout.MOST_BYTES] = max(_LEAST_LIMIT, memory // _PARTS_OF_MEMORY)
            self.words[layout.ADVISE_FUNCTION] = address_of(ctypes.CDLL(None).madvise)
            self.words[layout.ADVICE] = mmap.MADV_FREE
        new_capsule = python_function("PyCapsule_New", py_object, c_int64, c_void_p, c_void_p)
        name = python_function("PyCapsule_GetName", c_void_p, py_object)(self.default)
        self.handler = new_capsule(address, name, None)


_recycler = cache(_Recycler)


def recycled(make: Callable[[], Any]) -> Any:
    """The array that `make` gives. An allocator that the user has chosen stays in force."""
    recycler = _recycler()
    before = recycler.default
    try:
        before = recycler.set_handler(recycler.handler)
        if before is not recycler.default:
            recycler.set_handler(before)
        return make()
    finally:
        recycler.set_handler(before)
