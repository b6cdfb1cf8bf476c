"""A trace apart from its lengths, which is far cheaper to find than its program's structure.

All that translation and `with_symbols` ask about a length is part of the outline. So between
traces with one outline, each number of the program is the same affine function of the lengths.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from fusejit.frontend.tape import operations, stencils, sums, tables
from fusejit.frontend.tape.forms import Form
from fusejit.frontend.tape.ops import Alias
from fusejit.frontend.tape.placement import place
from fusejit.frontend.tape.scans import with_scans_as_loops
from fusejit.frontend.tape.trace import Access, Part, Statement, Trace
from fusejit.graph.axis_classes import LARGEST_STEP, are_near, fits_window, is_tall, length_class

# Their definitions copy lengths, and ask only whether one is short.
_PLAIN = {operations.Unset, operations.Copy, operations.Elementwise, operations.Count}
_PLAIN |= {operations.Take, sums.Contraction, sums.Histogram, tables.Search, tables.Polynomial}


class Outline(NamedTuple):
    pattern: Hashable
    lengths: list[int]


class _Irregular(Exception):
    """The program may hold a product of lengths, or turn on how two of them compare."""


def outline_of(trace: Trace) -> Outline | None:
    try:
        return _Outliner(with_scans_as_loops(trace)).outline()
    except _Irregular:
        return None


class _Outliner:
    """Each distinct form and view is described once, and is known by its number from then on."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._lengths: list[int] = []
        self._described: list[Hashable] = []
        self._numbers: dict[Hashable, int] = {}
        self._has_windows = False

    def outline(self) -> Outline:
        trace = self._trace
        slots = tuple([(s.name, self._layout(s.form), *s[2:]) for s in trace.slots])
        parts = self._parts(trace.parts, ())
        if self._has_windows:
            self._described += map(fits_window, self._lengths)
        pattern = trace.name, trace.scalars, trace.returned, slots, parts, tuple(self._described)
        return Outline(pattern, self._lengths)

    def _classes(self, lengths: Sequence[int]) -> tuple[int, ...]:
        self._lengths += lengths
        return tuple(map(length_class, lengths))

    def _add(self, key: Hashable, description: Hashable) -> int:
        self._described.append(description)
        return self._numbers.setdefault(key, len(self._described))

    def _layout(self, form: Form) -> int:
        if number := self._numbers.get(form):
            return number
        itemsize, strides = form.dtype.itemsize, []
        packed = itemsize
        for axis in sorted(range(len(form.shape)), key=lambda a: (abs(form.strides[a]), -a)):
            stride, extent = form.strides[axis], form.shape[axis]
            if stride and extent > 1:
                gap = () if abs(stride) == packed else self._classes([abs(stride) // itemsize])
                strides.append((axis, stride > 0, gap))
                packed = abs(stride) * extent
        shape = self._classes(form.shape)
        return self._add(form, (form.dtype, shape, *strides, is_tall(form.shape)))

    def _parts(self, parts: Sequence[Part], trips: tuple[int, ...]) -> Hashable:
        return tuple(
            [
                self._statement(part, trips)
                if isinstance(part, Statement)
                else (self._classes([part.trips]), self._parts(part.body, (*trips, part.trips)))
                for part in parts
            ]
        )

    def _statement(self, statement: Statement, trips: tuple[int, ...]) -> Hashable:
        operation, _, target, operands, _ = statement
        marks = [self._access(o, trips) if type(o) is Access else o for o in (target, *operands)]
        return operation, *marks, type(operation) in _PLAIN or self._margins(statement)

    def _access(self, access: Access, trips: tuple[int, ...]) -> Hashable:
        slot, form, offset, alias, steps = access
        base = self._trace.slots[slot].form
        if form is base and not (offset or steps or alias):
            return (slot,)
        named = alias and not steps and self._named(base, form, offset, alias)
        depths = [depth for depth, _ in steps]
        return slot, self._view(base, access.swept(trips), offset), named, *depths

    def _named(self, base: Form, form: Form, offset: int, alias: Alias) -> Hashable:
        """A view of a named view is read through that, and so on outwards."""
        outer = alias.parent and self._named(base, alias.form, alias.offset, alias.parent)
        inside = self._view(alias.form, form, offset - alias.offset)
        return alias.name, inside, self._view(base, alias.form, alias.offset), outer

    def _view(self, base: Form, form: Form, offset: int) -> int:
        if number := self._numbers.get(key := (base, form, offset)):
            return number
        placement = place(*key) if base.is_native and base.dtype == form.dtype else None
        if placement is None:
            raise _Irregular
        nearness = []
        for extent, steps in zip(base.shape, placement.steps, strict=True):
            self._has_windows |= steps.count(0) < len(steps) - 1
            for own, step in zip(form.shape, steps, strict=True):
                if abs(step) > LARGEST_STEP:
                    raise _Irregular
                nearness.append(step and are_near(own, extent))
        lengths = self._classes(form.shape + placement.starts)
        return self._add(key, (form is base, lengths, placement.steps, *nearness))

    def _margins(self, statement: Statement) -> Hashable:
        """What an operation that shifts its operands asks about their lengths."""
        target, *sources = statement.accesses
        shape = target.form.shape
        match statement.operation:
            case operations.Reduction(kind, axes):
                # A position along several axes is a sum of products.
                if len(axes) == 1 or not kind.startswith("arg"):
                    return None
            case operations.Extension(_, shifts):
                pads = zip(shape, sources[0].form.shape, shifts, strict=True)
                # Beyond twice its reach, no index folds back more than once.
                margins = [(m - n, min(n, 2 * (abs(m - n) + abs(by) + 1))) for m, n, by in pads]
                return *margins, self._nearness(shape, sources)
            case stencils.Stencil() | operations.Concatenation():
                return self._nearness(shape, sources)
        raise _Irregular

    def _nearness(self, shape: Sequence[int], sources: Sequence[Access]) -> Hashable:
        forms = [s.alias.form if s.alias else self._trace.slots[s.slot].form for s in sources]
        return tuple([are_near(n, m) for form in forms for m in form.shape for n in shape])
