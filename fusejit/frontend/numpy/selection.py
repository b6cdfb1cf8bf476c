"""`a[mask]`, kept at the shape of `a` for as long as nobody needs to know its own."""

from __future__ import annotations

import copy
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fusejit.errors import FusejitError
from fusejit.frontend.numpy.array import Recorded, new_array, new_range, new_view, view_of
from fusejit.frontend.numpy.dispatch import SHAPE_FROM_DATA
from fusejit.frontend.numpy.library import call_library
from fusejit.frontend.tape.density import density
from fusejit.frontend.tape.forms import Form, Shape, dense
from fusejit.frontend.tape.operations import COPY, UNSET
from fusejit.frontend.tape.ops import Number, Operand, Varying, View
from fusejit.frontend.tape.registry import is_exposed
from fusejit.frontend.tape.session import THREAD, Session
from fusejit.ir.expr import INT64, DType

_MAX_DEPTH = 8
# A kernel also works on the elements that a mask leaves out. NumPy does not, so it is faster
# where each element costs this many additions, the mask is this large, and this share is true.
_COSTLY_ADDS = 35
_LEAST_SAMPLED = 1 << 16
_RARE = 0.02
_DEAR_TO_COPY = 1 << 22


class Mask:
    """A boolean index as it was when used, with `before` and `after` axes on its two sides."""

    def __init__(self, session: Session, array: Recorded, before: int, after: int) -> None:
        view = view_of(session, array)
        self.before, self.after = before, after
        self.array = new_array(session, COPY, dense(view.form.shape, view.form.dtype), [view])
        self._stamp = _stamp_of(session, view)
        # What `np.nonzero` gives for it, once somebody needs that.
        self.positions: Any = None
        # The arithmetic done under it, in additions, and whether it has been found to be rare.
        self._adds = 0
        self._is_rare: bool | None = None
        self._line = session.line

    def is_too_rare_for(self, session: Session, adds: int) -> bool:
        """Whether NumPy, which picks the elements first, would be faster at this much more work."""
        self._adds += adds
        is_costly = self._adds >= _COSTLY_ADDS and self.array.size >= _LEAST_SAMPLED
        if self._is_rare is None and is_costly and session.options.picks_rare:
            self._is_rare = density(session, self.array._resolved()) < _RARE
            if self._is_rare:
                session.rare_lines.add(self._line)
        return bool(self._is_rare)

    @property
    def spread(self) -> Any:
        """The mask, shaped to broadcast against the array that it indexes."""
        return self.array[(..., *[None] * self.after)]

    def followed_by(self, after: int) -> Mask:
        """The same mask, with another number of axes after it."""
        moved = copy.copy(self)
        moved.after = after
        return moved

    def equals(self, session: Session, other: Mask) -> bool:
        """Whether two masks are sure to be the same, as in `a[a < 0] = -a[a < 0]`."""
        if (self.before, self.after) != (other.before, other.after):
            return False
        if self.array is other.array or (self._stamp is not None and self._stamp == other._stamp):
            return True
        return _same(session, self.array._resolved(), other.array._resolved(), 0, 0, 0)


def is_best_picked(session: Session, array: Recorded, mask: Recorded) -> bool:
    """Whether the mask is rare, so that the array need not be copied.

    It is sampled only if the line has had a rare one, or if the array is large and in memory.
    """
    is_likely = session.line in session.rare_lines and mask.size >= _LEAST_SAMPLED
    if not is_likely and session.options.picks_rare and array.size >= _DEAR_TO_COPY:
        is_likely = session.pending.maker(view_of(session, array).buffer) is None
    return is_likely and density(session, view_of(session, mask)) < _RARE


def _stamp_of(session: Session, view: View) -> object:
    """Equal for two reads only if they see the same values. None if there is no telling."""
    buffer = view.buffer
    if is_exposed(buffer):
        return None
    return buffer, view.form, view.offset, buffer.written, session.exposures


class Selection(Recorded):
    """The `values` where `mask` is true. Asking for its view makes it an ordinary array.

    Its `_views` share its elements, so all become ordinary together. One from `np.nonzero` selects
    the coordinates along an `_axis`.
    """

    __slots__ = ("_axis", "_mask", "_values", "_views")

    def __init__(
        self, session: Session, values: Recorded, mask: Mask, axis: int | None = None
    ) -> None:
        super().__init__(session, None)
        self._values, self._mask, self._axis = values, mask, axis
        self._views: list[tuple[weakref.ref[Selection], Callable[[Any], Any]]] = []
        session.selections[id(self)] = self

    def _viewed(self, values: Recorded, mask: Mask, viewer: Callable[[Any], Any]) -> Selection:
        """The selection that is a view of this one, as `viewer` would make it of an array."""
        view = Selection(self._session, values, mask)
        view._base = self
        self._views.append((weakref.ref(view), viewer))
        return view

    @property
    def dtype(self) -> DType:
        return self._values.dtype if self._view is None else self._view.form.dtype

    @property
    def ndim(self) -> int:
        return self._mask.before + 1 + self._mask.after if self._view is None else len(self.shape)

    def _settled(self) -> Any:
        self._resolved()
        assert self._base is not None
        self._real = self._base._settled()
        return self._real

    def _is_remote(self) -> bool:
        return (self._values if self._view is None else self._base)._is_remote()  # type: ignore[union-attr]

    def _elements(self) -> int:
        return self._values.size if self._view is None else self.size

    def _resolved(self) -> View:
        if self._view is None and self._base is not None:
            self._base._resolved()
        if self._view is None and self._axis is not None:
            mask, reason = self._mask, SHAPE_FROM_DATA
            if mask.positions is None:
                mask.positions = call_library(self._session, np.nonzero, (mask.array,), {}, reason)
            return self._become(mask.positions[self._axis])
        if self._view is None:
            key = (*[slice(None)] * self._mask.before, self._mask.array)
            reason = "the shape of a selection by a mask depends on the data"
            args = (self._values, key)
            picked = call_library(self._session, operator.getitem, args, {}, reason)
            if not issubclass(type(picked), Recorded):
                raise FusejitError(
                    f"{self._session.line}: {reason}, which Dask has not computed yet. "
                    "Use np.where, or select outside the fused function."
                )
            return self._become(picked)
        return self._view

    def _become(self, array: Recorded) -> View:
        self._view, self._base = view_of(self._session, array), array
        del self._values, self._mask
        for reference, viewer in self._views:
            if (view := reference()) is not None:
                view._become(viewer(array))
        return self._view


def is_unresolved(value: Any) -> bool:
    return type(value) is Selection and value._view is None and value._session is THREAD.session


def coordinates_where(session: Session, flags: Recorded) -> tuple[Selection, ...]:
    """`np.nonzero(flags)`."""
    mask, selections = Mask(session, flags, 0, 0), []
    # A key made of these stands for the mask's own copy.
    mask._stamp = _stamp_of(session, mask.array._resolved())
    for axis, extent in enumerate(flags.shape):
        count = new_range(session, extent)
        strides = tuple(INT64.itemsize * (other == axis) for other in range(flags.ndim))
        values = new_view(session, count, Form(flags.shape, strides, INT64), writeable=False)
        selections.append(Selection(session, values, mask, axis))
    return tuple(selections)


def mask_behind(parts: Sequence[Any], shape: Shape) -> Recorded | None:
    """The mask, if `parts` are its `np.nonzero` and it fits the first axes of `shape`."""
    if not (parts and all(map(is_unresolved, parts))):
        return None
    mask: Mask = parts[0]._mask
    are_its_own = all(part._mask is mask and part._axis == at for at, part in enumerate(parts))
    return mask.array if are_its_own and mask.array.shape == shape[: len(parts)] else None


def spread_out(session: Session, values: Sequence[Any], mask: Mask) -> list[Any] | None:
    """Operands that give at full shape what `values` give under `mask`, if there are such."""
    spread = []
    for value in values:
        if is_unresolved(value):
            if not mask.equals(session, value._mask):
                return None
            value = value._values
        elif _rank(value) > mask.after:
            return None
        spread.append(value)
    return spread


def resolve_selections(session: Session) -> None:
    """Give an ordinary array's storage to each selection that outlives the function."""
    for selection in list(session.selections.values()):
        selection._resolved()


def _rank(value: Any) -> int:
    return 0 if issubclass(type(value), Varying) else int(np.ndim(value))


def _same(session: Session, a: Operand, b: Operand, a_time: int, b_time: int, depth: int) -> bool:
    """Whether `a` as read at `a_time` is sure to equal `b` at `b_time`. Time 0 is now."""
    if isinstance(a, Number) or isinstance(b, Number):
        return isinstance(a, Number) and isinstance(b, Number) and _same_number(a, b)
    if a.form is not b.form or a.offset != b.offset:
        return False
    if a.buffer is b.buffer:
        return a.buffer.written < min(a_time, b_time)
    first, second = session.pending.maker(a.buffer), session.pending.maker(b.buffer)
    if first is None or second is None or depth > _MAX_DEPTH or a.buffer.form is not b.buffer.form:
        return False
    if first.operation is not second.operation or first.operation is UNSET:
        return False
    return len(first.operands) == len(second.operands) and all(
        _same(session, x, y, a.buffer.born, b.buffer.born, depth + 1)
        for x, y in zip(first.operands, second.operands, strict=True)
    )


def _same_number(a: Number, b: Number) -> bool:
    for origin in (a.origin, b.origin):
        if a.origin is not b.origin and issubclass(type(origin), Varying):
            origin.fix()
    return type(a.value) is type(b.value) and bool(a.value.tobytes() == b.value.tobytes())
