"""Chooses the arrays of a program, and the index map by which each access reaches one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fusejit.frontend.tape.forms import Form
from fusejit.frontend.tape.operations import At
from fusejit.frontend.tape.placement import Placement, place, unravel
from fusejit.frontend.tape.trace import Access, Role, Trace, statements
from fusejit.immutable import immutable
from fusejit.ir.index import Var, as_index
from fusejit.ir.program import VECTOR_BYTES, Array


class Region(NamedTuple):
    """The bytes of an array: `form` at `offset` in the buffer of a trace's `slot`."""

    slot: int
    form: Form
    offset: int


@immutable
class Address:
    """Maps an access's coordinates to its buffer's, or, if it `is_apart`, to its own array's.

    `part` is "real" or "imag" if it takes half of each complex element.
    """

    at: Callable[[At], At]
    part: str = ""
    is_apart: bool = False


class Addressing:
    def __init__(self, trace: Trace) -> None:
        self.slots = trace.slots
        self.regions: list[Region] = []
        self._arrays: dict[Region, Array] = {}
        # Buffers that need storage, because only strides can say what an access to them means.
        self._allocated = {
            access.slot
            for statement, trips in statements(trace.parts)
            for access in statement.accesses
            if (access is statement.target or access.form.dtype != self._form(access).dtype)
            and self._placement(access, access.swept(trips)) is None
        }

    def locate(self, access: Access, counters: Sequence[Var]) -> Address:
        form = access.swept([counter.stop.constant for counter in counters])
        moving = tuple(counters[depth].index for depth, _ in access.steps)
        if found := self._placement(access, form):
            placement, part = found
            return Address(lambda at: placement.at(moving + at), part)
        if self.slots[access.slot].role is Role.STORED or access.slot in self._allocated:
            return Address(lambda at: moving + at, is_apart=True)
        return Address(lambda at: unravel(self._form(access), form, access.offset, moving + at))

    def array(self, access: Access, counters: Sequence[Var]) -> Array:
        """The array that `locate` gives coordinates in."""
        if not self.locate(access, counters).is_apart:
            return self.whole(access.slot)
        form = access.swept([counter.stop.constant for counter in counters])
        return self._array(Region(access.slot, form, access.offset))

    def whole(self, slot: int) -> Array:
        return self._array(Region(slot, self.slots[slot].form, 0))

    def _form(self, access: Access) -> Form:
        return self.slots[access.slot].form

    def _placement(self, access: Access, form: Form) -> tuple[Placement, str] | None:
        base = self._form(access)
        parts = {}
        if base.is_native and base.dtype == form.dtype:
            parts = {"": 0}
        elif base.is_native and base.dtype.kind == "c" and base.dtype.char.lower() == form.dtype:
            parts = {"real": 0, "imag": form.dtype.itemsize}
        for part, shift in parts.items():
            if placement := place(base, form, access.offset - shift):
                return placement, part
        return None

    def _array(self, region: Region) -> Array:
        if region not in self._arrays:
            slot, form = self.slots[region.slot], region.form
            temporary = slot.role is Role.TEMPORARY and region.slot not in self._allocated
            self._arrays[region] = Array(
                slot.name or ("out" if slot.role is Role.KEPT else "buffer"),
                form.dtype,
                tuple(map(as_index, form.shape)),
                tuple(as_index(stride // form.dtype.itemsize) for stride in form.strides),
                -1 if temporary else len(self.regions),
                slot.memory,
                (slot.phase + region.offset) % VECTOR_BYTES,
                temporary,
            )
            if not temporary:
                self.regions.append(region)
        return self._arrays[region]
