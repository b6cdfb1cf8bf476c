"""Finds the buffer behind a real array, so that all views of some bytes are known as such."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from fusejit.frontend.tape.forms import Form
from fusejit.frontend.tape.memory import Memory
from fusejit.frontend.tape.ops import Buffer, View
from fusejit.frontend.tape.placement import place

# Effort that NumPy may spend on proving that two interleaved arrays share no byte.
_MAX_OVERLAP_WORK: Any = 1000
_FIRST_ROOM = 64


class Registry:
    """The living buffers that have storage, by the array that owns it."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        # Under the key None are those whose bytes no array owns, which may overlap any other.
        self._buffers: dict[int | None, weakref.WeakSet[Buffer]] = {}
        self._room = _FIRST_ROOM

    def register(self, buffer: Buffer) -> None:
        root = self.memory.root(buffer.storage)
        buffer.address = self.memory.address(buffer.storage)
        key = id(root) if getattr(root, "base", None) is None else None
        if len(self._buffers) > self._room:
            self._buffers = {other: found for other, found in self._buffers.items() if found}
            self._room = 2 * len(self._buffers) + _FIRST_ROOM
        self._buffers.setdefault(key, weakref.WeakSet()).add(buffer)

    def overlapping(self, array: Any) -> list[Buffer]:
        """The buffers that may share bytes with `array`, largest first."""
        root = self.memory.root(array)
        is_owned = getattr(root, "base", None) is None
        keys = [id(root), None] if is_owned else list(self._buffers)
        nearby = [buffer for key in keys for buffer in self._buffers.get(key, ())]
        if not nearby:
            return []
        form, address = self.memory.form_of(array), self.memory.address(array)
        found = [buffer for buffer in nearby if _overlaps(buffer, array, form, address)]
        return sorted(found, key=lambda buffer: (-buffer.form.size, buffer.address))

    def view_of(self, array: Any) -> tuple[View, bool]:
        """The view that `array` is, and whether it needed a new buffer."""
        form, address = self.memory.form_of(array), self.memory.address(array)
        peers = self.overlapping(array)
        for peer in peers:
            may_serve = is_writeable(peer.storage) or not is_writeable(array)
            if may_serve and _contains(peer, form, address - peer.address):
                return View(peer, form, address - peer.address), False
        buffer = Buffer.holding(form, array)
        self.register(buffer)
        buffer.ordinary = form.is_native and address % form.dtype.itemsize == 0
        group = list(dict.fromkeys(b for peer in [*peers, buffer] for b in (peer, *peer.peers)))
        # By identity, since a weak reference whose object has gone cannot be hashed.
        loans = tuple({id(loan): loan for other in group for loan in other.loans}.values())
        for member in group if peers else ():
            member.peers = tuple(other for other in group if other is not member)
            member.written = max(other.written for other in group)
            member.loans = loans
            member.shared = any(other.shared for other in group)
            member.ordinary &= not (member.shared or member.loans)
        return buffer.whole, True

    def release(self) -> None:
        """Break the cycles among peers, so that storage is freed as soon as it is dropped."""
        for found in self._buffers.values():
            for buffer in list(found):
                buffer.peers = ()
        self._buffers.clear()


def share(buffer: Buffer) -> None:
    """Note that plain NumPy can reach a buffer from now on."""
    for member in (buffer, *buffer.peers):
        member.shared, member.ordinary, member.known = True, False, None


def is_writeable(array: Any) -> bool:
    return not isinstance(array, np.ndarray) or array.flags.writeable


def is_exposed(buffer: Buffer) -> bool:
    """Whether plain NumPy could read or write a buffer without the recorder seeing it."""
    if buffer.loans:
        buffer.loans = tuple([loan for loan in buffer.loans if loan() is not None])
    return buffer.shared or bool(buffer.loans)


def is_addressable(view: View) -> bool:
    """Whether a kernel can read a view where it lies."""
    view = view.housed()
    return (
        view.form.is_native and (view.buffer.address + view.offset) % view.form.dtype.itemsize == 0
    )


def _contains(buffer: Buffer, form: Form, offset: int) -> bool:
    base = buffer.form
    if base.dtype != form.dtype or base.may_repeat:
        return base is form and not offset
    is_inside = base.span[0] <= offset + form.span[0] and offset + form.span[1] <= base.span[1]
    is_packed = base.is_c_contiguous or base.is_f_contiguous
    if not is_inside or not form.is_native or offset % form.dtype.itemsize:
        return False
    return is_packed or place(base, form, offset) is not None


def _overlaps(buffer: Buffer, array: Any, form: Form, address: int) -> bool:
    start, stop = (buffer.address + end for end in buffer.form.span)
    if not (form.size and start < address + form.span[1] and address + form.span[0] < stop):
        return False
    if not isinstance(array, np.ndarray):
        return True
    try:
        return bool(np.shares_memory(buffer.storage, array, _MAX_OVERLAP_WORK))
    except np.exceptions.TooHardError:
        return True
