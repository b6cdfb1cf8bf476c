"""Takes apart the key of `array[key]`."""

from __future__ import annotations

import operator
from functools import lru_cache
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, RecordedScalar, Unrecordable, new_view
from fusejit.frontend.numpy.functions.operands import as_array, form_of
from fusejit.frontend.numpy.functions.views import transpose
from fusejit.frontend.numpy.selection import mask_behind
from fusejit.frontend.tape.forms import Form
from fusejit.frontend.tape.ops import Varying
from fusejit.frontend.tape.session import Session
from fusejit.immutable import immutable

# Ints, None, Ellipsis, and (start, stop, step) for each slice, since slices cannot be hashed.
BasicKey = tuple[Any, ...]

_ALL = (None, None, None)
_BOUNDS = (int, type(None))


def basic_key(key: Any) -> BasicKey | None:
    """The key in a form to cache by, or None unless it gives a view or an element."""
    parts: list[Any] = []
    for part in key if type(key) is tuple else (key,):
        kind = type(part)
        if kind is slice:
            start, stop, step = bounds = part.start, part.stop, part.step
            if not (type(start) in _BOUNDS and type(stop) in _BOUNDS and type(step) in _BOUNDS):
                bounds = tuple(None if at is None else operator.index(at) for at in bounds)  # type: ignore[assignment]
            parts.append(bounds)
        elif kind is int or part is None or part is Ellipsis:
            parts.append(part)
        elif issubclass(kind, np.integer | Varying | RecordedScalar):
            parts.append(operator.index(part))
        else:
            return None
    return tuple(parts)


@lru_cache(maxsize=8192)
def sliced(form: Form, key: BasicKey) -> tuple[Form, int, bool]:
    """The form and offset that a basic key gives, and whether it picks a single element."""
    shape: list[int] = []
    strides: list[int] = []
    offset, axes = 0, enumerate(zip(form.shape, form.strides, strict=True))
    for part in _spelled_out(key, len(form.shape)):
        if part is None:
            shape.append(1)
            strides.append(0)
            continue
        axis, (extent, stride) = next(axes)
        if type(part) is int:
            if not -extent <= part < extent:
                raise IndexError(
                    f"index {part} is out of bounds for axis {axis} with size {extent}"
                )
            offset += part % extent * stride
            continue
        picked = range(extent)[slice(*part)]
        shape.append(len(picked))
        strides.append(stride * (picked.step if picked else 1))
        offset += picked.start * stride if picked else 0
    return Form(tuple(shape), tuple(strides), form.dtype), offset, not shape and ... not in key


def _spelled_out(key: BasicKey, rank: int) -> BasicKey:
    """The key with a part for every axis."""
    missing = rank - sum(part is not None and part is not Ellipsis for part in key)
    if missing < 0 or key.count(Ellipsis) > 1:
        raise IndexError("too many indices")
    at = key.index(Ellipsis) if Ellipsis in key else len(key)
    return (*key[:at], *[_ALL] * missing, *key[at + 1 :])


@immutable
class Fancy:
    """`array[:, ..., :, *indices]`, with `first` slices. The indices are integers, or one mask."""

    array: Recorded
    first: int
    indices: tuple[Recorded, ...]

    @property
    def is_mask(self) -> bool:
        return self.indices[0].dtype.kind == "b"


def split_key(session: Session, array: Recorded, key: Any) -> Fancy:
    """Apply the basic parts of a key, and bring the axes that arrays index together."""
    parts = list(key) if type(key) is tuple else [key]
    if (mask := mask_behind(parts, array.shape)) is not None:
        parts = [mask]
    basics = [basic_key(part) if type(part) is not tuple else None for part in parts]
    indices = {at: _as_index(session, parts[at]) for at, b in enumerate(basics) if b is None}
    if len(indices) > 1 and any(index.dtype.kind == "b" for index in indices.values()):
        raise Unrecordable("there is no kernel for a mask among other arrays of indices")
    widths = {at: index.ndim if index.dtype.kind == "b" else 1 for at, index in indices.items()}
    pieces = [basic or (_ALL,) * widths[at] for at, basic in enumerate(basics)]
    form, offset, _ = sliced(form_of(session, array), sum(pieces, ()))
    axes = _indexed_axes(pieces, widths, len(form.shape))
    (index, *_) = indices.values()
    if index.dtype.kind == "b" and index.shape != tuple(form.shape[axis] for axis in axes):
        raise IndexError("the mask has the wrong shape")
    # Beside arrays, ints count as arrays. If a slice separates any two, their axes come first.
    places = [at for at, piece in enumerate(pieces) if at in indices or type(piece[0]) is int]
    view = new_view(session, array, form, offset)
    if places[-1] - places[0] < len(places):
        return Fancy(view, axes[0], tuple(indices.values()))
    order = [*axes, *(axis for axis in range(len(form.shape)) if axis not in axes)]
    return Fancy(transpose(session, view, order), 0, tuple(indices.values()))


def _as_index(session: Session, part: Any) -> Recorded:
    index = as_array(session, np.empty(0, np.intp) if type(part) is list and not part else part)
    if index.dtype.kind not in "biu" or (index.dtype.kind == "b" and not index.ndim):
        raise Unrecordable("there is no kernel for this kind of index")
    return index


def _indexed_axes(pieces: list[BasicKey], widths: dict[int, int], rank: int) -> list[int]:
    """Where the axes that arrays index lie once the basic parts are applied."""
    counts = [
        0 if type(piece[0]) is int or piece[0] is Ellipsis else len(piece) for piece in pieces
    ]
    axes: list[int] = []
    axis = 0
    for at, piece in enumerate(pieces):
        axes += range(axis, axis + widths.get(at, 0))
        axis += rank - sum(counts) if piece[0] is Ellipsis else counts[at]
    return axes
