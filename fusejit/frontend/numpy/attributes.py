"""The attributes of a recording array that need no values."""

from __future__ import annotations

from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, Unrecordable, view_of, wrap_given
from fusejit.frontend.numpy.dispatch import records
from fusejit.frontend.numpy.functions import conversions, views
from fusejit.frontend.numpy.functions.copies import assign
from fusejit.frontend.numpy.functions.operands import form_of
from fusejit.frontend.numpy.library import Function
from fusejit.frontend.tape.ops import View
from fusejit.frontend.tape.session import Session

_TRUE_FLAGS: Any = type(np.empty(0).flags)
_FLAG_BITS = {"c_contiguous": 1, "f_contiguous": 2, "owndata": 4, "aligned": 256, "writeable": 1024}


def _is_aligned(view: View) -> bool:
    view, form = view.housed(), view.form
    distances = (view.buffer.address + view.offset, *(stride for _, stride in form.long_axes))
    return not form.size or all(distance % form.dtype.alignment == 0 for distance in distances)


class BoundMethod:
    """A method of a recording array, by its name."""

    def __init__(self, array: Recorded, name: str) -> None:
        self.__self__, self.__name__ = array, name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.__self__, self.__name__)(*args, **kwargs)


class Flags:
    """What `array.flags` gives."""

    def __init__(self, session: Session, array: Recorded) -> None:
        self._session, self._array = session, array
        view = view_of(session, array)
        self.c_contiguous = self.contiguous = view.form.is_c_contiguous
        self.f_contiguous = self.fortran = view.form.is_f_contiguous
        self.fnc = self.f_contiguous and not self.c_contiguous
        self.forc = self.f_contiguous or self.c_contiguous
        real = array._real
        self.aligned = real.flags.aligned if isinstance(real, np.ndarray) else _is_aligned(view)
        self.writebackifcopy = False

    @property
    def owndata(self) -> bool:
        # No guard tells an array from a view of all of it.
        self._session.transcript = None
        return base(self._session, self._array) is None

    @property
    def behaved(self) -> bool:
        return bool(self.aligned and self.writeable)

    @property
    def carray(self) -> bool:
        return self.behaved and self.c_contiguous

    @property
    def farray(self) -> bool:
        return (self.aligned or self.writeable or self.f_contiguous) and not self.c_contiguous

    @property
    def num(self) -> int:
        return sum(bit for name, bit in _FLAG_BITS.items() if getattr(self, name))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Flags | _TRUE_FLAGS) and self.num == other.num

    @property
    def writeable(self) -> bool:
        return self._array._writeable

    @writeable.setter
    def writeable(self, value: bool) -> None:
        setflags(self._session, self._array, value)

    def __getitem__(self, key: str) -> Any:
        letters = {
            "C": "contiguous",
            "F": "fortran",
            "W": "writeable",
            "O": "owndata",
            "A": "aligned",
            "B": "behaved",
            "X": "writebackifcopy",
            "CA": "carray",
            "FA": "farray",
        }
        if not key.isupper() or key == "NUM" or not hasattr(self, letters.get(key, key.lower())):
            raise KeyError("Unknown flag")
        return getattr(self, letters.get(key, key.lower()))

    def __repr__(self) -> str:
        names = ("C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA", "WRITEABLE", "ALIGNED")
        return "".join(f"  {name} : {self[name]}\n" for name in (*names, "WRITEBACKIFCOPY"))

    def __setitem__(self, key: str, value: bool) -> None:
        setattr(self, "writeable" if key == "W" else key.lower(), value)


@records(np.ndarray.setflags)
def setflags(session: Session, array: Recorded, write: bool | None = None) -> None:
    if write is None:
        return
    if array._real is not None and not session.dry_run:
        session.transcript = None
        array._real.flags.writeable = write
    elif write and array._base is not None and not array._base._writeable:
        raise ValueError("the base is read-only")
    array._writeable, array._direct = bool(write), None


def base(session: Session, array: Recorded) -> Any:
    owner = array if array._base is None else array._base
    outer = getattr(owner._real, "base", None)
    if outer is None:
        return array._base
    return wrap_given(session, outer, "") if session.memory.holds(outer) else outer


def _set_shape(session: Session, array: Recorded, shape: Any) -> None:
    array._view = view_of(session, views.reshape(session, array, shape, copy=False))
    array._direct = None
    if array._real is not None and not session.dry_run:
        # The buffer keeps the old layout, so it needs an array of its own.
        session.transcript, buffer = None, array._view.buffer
        if buffer.storage is array._real:
            buffer.storage = array._real.view()
        array._real.shape = array._view.form.shape


@records(np.ndarray.resize)
def resize(session: Session, array: Recorded, *shape: Any, refcheck: bool = True) -> None:
    _set_shape(session, array, shape[0] if len(shape) == 1 else shape)


def _set_imag(session: Session, array: Recorded, value: Any) -> None:
    assign(session, conversions.imag(session, array), value)


def _set_flat(session: Session, array: Recorded, value: Any) -> None:
    if np.ndim(value):
        raise Unrecordable("there is no kernel for values that repeat")
    assign(session, array, value)


ATTRIBUTES: dict[str, Function] = {
    "T": views.transpose,
    "mT": lambda session, array: views.swapaxes(session, array, -1, -2),
    "real": conversions.real,
    "imag": conversions.imag,
    "base": base,
    "flags": Flags,
    "strides": lambda session, array: form_of(session, array).strides,
    "itemsize": lambda session, array: array.dtype.itemsize,
    "nbytes": lambda session, array: array.size * array.dtype.itemsize,
    "device": lambda session, array: "cpu",
}

SETTERS: dict[str, Function] = {
    "shape": _set_shape,
    "real": lambda session, array, value: assign(session, conversions.real(session, array), value),
    "imag": _set_imag,
    "flat": _set_flat,
}
