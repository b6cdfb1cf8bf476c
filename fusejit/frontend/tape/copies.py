"""Private copies of arrays, for pending work to read: snapshots and constants."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from fusejit.frontend.tape.memory import HOST
from fusejit.frontend.tape.ops import Buffer, View
from fusejit.ir.line import Line
from fusejit.ir.program import VECTOR_BYTES

# A larger array is not worth copying or comparing.
MAX_COPIED_BYTES = 1 << 24
# Each copy is a new buffer, which stops a loop from rolling: so a line gets few between flushes.
_MAX_SNAPSHOTS = 2
_MAX_CONSTANTS = 10


class Copies:
    """The copies made since the last flush. An equal one is used again, so that loops roll."""

    def __init__(self) -> None:
        self._buffers: dict[object, Buffer] = {}
        self._made_by: Counter[Line | None] = Counter()

    def snapshot(
        self, view: View, values: Any, line: Line | None, flush: Callable[[], None]
    ) -> View:
        """A native copy of a view that has `values` now. Repeated elements are copied once."""
        form = view.form
        values = values[(*(slice(None) if stride else slice(1) for stride in form.strides), ...)]
        copy = values.astype(form.dtype.newbyteorder("="))
        key = (view.buffer.address + view.offset, form)
        buffer = self._buffers.get(key)
        if buffer is None or buffer.storage.tobytes("A") != copy.tobytes("A"):
            self._admit(line, _MAX_SNAPSHOTS, flush)
            buffer = self._buffers[key] = Buffer.holding(HOST.form_of(copy), copy)
            buffer.name = view.buffer.name
        is_whole = buffer.form.shape == form.shape
        return buffer.whole if is_whole else View(buffer, buffer.form.broadcast(form.shape))

    def constant(self, array: Any, line: Line | None, flush: Callable[[], None]) -> View:
        """A buffer that nothing will write, for a new array made from Python values."""
        # Kernels take storage of the recorder's own to be aligned for vectors.
        array = array.copy("K") if HOST.address(array) % VECTOR_BYTES else array
        form = HOST.form_of(array)
        key = (array.tobytes(), form) if array.nbytes <= MAX_COPIED_BYTES else id(array)
        if key not in self._buffers:
            self._admit(line, _MAX_CONSTANTS, flush)
            buffer = self._buffers[key] = Buffer.holding(form, array)
            buffer.known, buffer.ordinary = array, form.is_native
        return self._buffers[key].whole

    def clear(self) -> None:
        self._buffers.clear()
        self._made_by.clear()

    def _admit(self, line: Line | None, limit: int, flush: Callable[[], None]) -> None:
        self._made_by[line] += 1
        if self._made_by[line] > limit:
            flush()
