"""`ndarray.resize`, which moves an array's memory and so counts who refers to the array."""

from __future__ import annotations

import sys
from typing import Any

from fusejit.frontend.numpy.dispatch import NO_KERNEL
from fusejit.frontend.python.heap import Heap

_REFERENCED = (
    "cannot resize an array that references or is referenced\n"
    "by another array in this way.\nUse the np.resize function or refcheck=False"
)


def resize(heap: Heap, proxy: Any, *shape: Any, refcheck: bool = True) -> None:
    """Resize to another number of elements. The proxy then stands for the moved array."""
    is_private = proxy._real is None and proxy._base is None
    with heap.suspended("it resizes an array") as escape:
        array, shape = escape(proxy), escape(shape)
    heap.settle("it resizes an array")
    buffer = proxy._view.buffer
    # NumPy allows one holder. The others are the proxy, this frame and the call that counts.
    allowed = 4 + (buffer.storage is array)
    if is_private or heap.session.dry_run:
        array = array.copy("K")
    elif refcheck and array.flags.owndata and sys.getrefcount(array) > allowed:
        raise ValueError(_REFERENCED)
    heap.session.note_library_call("ndarray.resize", NO_KERNEL)
    # Proxies for views of the old memory must not be left pointing into it.
    old = array.copy("K") if buffer.storage is array else buffer.storage
    array.resize(*shape, refcheck=False)
    buffer.storage = old
    proxy._real, proxy._view, proxy._direct = array, None, None
