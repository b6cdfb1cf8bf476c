"""The arrays that a function sees while it is recorded. `protocols` gives them their methods."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fusejit.frontend.tape.deduction import contents
from fusejit.frontend.tape.forms import Form, Shape, dense
from fusejit.frontend.tape.operations import COPY, Count, Operation
from fusejit.frontend.tape.ops import Buffer, Operand, View
from fusejit.frontend.tape.registry import is_writeable
from fusejit.frontend.tape.room import LEAST_DOUBTFUL_ELEMENTS
from fusejit.frontend.tape.session import Holder, Session
from fusejit.ir.expr import INT64, DType


class Unrecordable(Exception):
    """Sends a call to NumPy itself. The argument says why, to the user."""


class Recorded(Holder):
    """Passes for an ndarray, but is not one, so that C code cannot read it without asking.

    `_real` is the true array: one from before the call, or the result once the recording is over.
    `_view` is its place in the session's buffers, which a `_real` array finds when first used.
    `_base` is the array that it is a view of. That stays alive, as in NumPy, which is how a flush
    knows what is wanted. `_direct` caches its storage for `elements.py`.
    """

    __slots__ = "__weakref__ _base _direct _name _real _session _view _writeable".split()  # noqa: SIM905

    def __init__(
        self,
        session: Session,
        view: View | None,
        base: Recorded | None = None,
        writeable: bool = True,
        real: Any = None,
    ) -> None:
        self._session = session
        self._view = view
        self._base = base
        self._writeable = writeable
        self._real = real
        self._direct: Any = None
        self._name = ""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real) if isinstance(self._real, np.ndarray) else np.ndarray

    @property
    def shape(self) -> Shape:
        shape: Shape = self._description().shape
        return shape

    @property
    def dtype(self) -> DType:
        dtype: DType = self._description().dtype
        return dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        size: int = self._description().size
        return size

    def _elements(self) -> int:
        """How much work a library call on this array is. On a scalar it counts as none."""
        return self.size if self.shape else 0

    def _description(self) -> Any:
        return self._resolved().form if self._real is None else self._real

    def _resolved(self) -> View:
        """The view, in the session that made this array."""
        if self._view is None:
            self._view = self._session.view_of_given(self._real, self._name)
        return self._view

    def _is_remote(self) -> bool:
        """Whether it would be a lazy array, were the function not fused."""
        return self._resolved().buffer.is_remote

    def _settled(self) -> Any:
        """What takes this array's place when the recording is over."""
        if self._real is None:
            array = self._resolved().array(self._session.memory)
            if self._base is not None and self._resolved().is_whole:
                array = array.view() if isinstance(array, np.ndarray) else array.copy()
            self._real = array if self._writeable else read_only(array)
        return self._real

    def _plain(self) -> Any:
        """A real array with the same memory, for code that is not recorded."""
        session = self._session
        if session.finished:
            return self._settled()
        with session.lock:
            array = session.lend(self._resolved())
        return array if self._writeable else read_only(array)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, key: Any) -> Any: ...
        def __setitem__(self, key: Any, value: Any) -> None: ...


class RecordedScalar(Recorded):
    """Passes for a NumPy scalar: an element, or the result of a full reduction."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.dtype.type

    def _settled(self) -> Any:
        if self._real is None:
            memory = self._session.memory
            self._real = memory.scalar(self._resolved().array(memory))
        return self._real

    def _plain(self) -> Any:
        session = self._session
        return self._settled() if session.finished else contents(session, self._resolved())[()]


class Carrier:
    """Base of a wrapper around a recording array, for a library such as xarray to hold."""

    _array: Recorded


def read_only(array: Any) -> Any:
    if not isinstance(array, np.ndarray):
        return array
    view = array.view()
    view.flags.writeable = False
    return view


def wrap_given(session: Session, array: Any, name: str) -> Recorded:
    """The recording array for one that existed before the call."""
    session.given.setdefault(id(array), (array, name))
    wrapped = Recorded(session, None, None, is_writeable(array), array)
    wrapped._name = name
    return wrapped


def view_of(session: Session, array: Recorded) -> View:
    """An array's view in `session`, which need not be the session that made it."""
    owner = array._session
    if owner is session:
        return array._view or array._resolved()
    if array._real is None or owner.finished:
        return session.view_of_given(np.asanyarray(array._plain()))
    # Two threads share a global or an attribute.
    if array._view and owner.pending.is_waiting(array._view.buffer):
        owner.catch_up()
    return session.view_of_given(array._real)


def new_array(
    session: Session,
    operation: Operation,
    form: Form,
    operands: Sequence[Operand],
    kind: type[Recorded] = Recorded,
) -> Recorded:
    """Record an operation that makes an array."""
    if form.size > LEAST_DOUBTFUL_ELEMENTS:
        session.check_room(form)
    buffer = Buffer(form)
    if not form.is_native:
        buffer.ordinary = False
    view = View(buffer, form)
    array = kind(session, view)
    buffer.holder = weakref.ref(array)
    session.add(operation, view, operands)
    return array


def new_range(session: Session, length: int) -> Any:
    """Record `np.arange(length)`."""
    return new_array(session, Count(), dense((length,), INT64), [])


def new_view(
    session: Session, array: Recorded, form: Form, offset: int = 0, writeable: bool = True
) -> Recorded:
    """The view of `form` that starts `offset` bytes after the first element of `array`."""
    view = view_of(session, array)
    if type(array) is RecordedScalar:
        array = new_array(session, COPY, view.form, [view])
        view = view_of(session, array)
    derived = View(view.buffer, form, view.offset + offset, view.alias)
    base = array if array._base is None else array._base
    return Recorded(session, derived, base, writeable and array._writeable)


def kind_for(shape: Shape) -> type[Recorded]:
    """Ufuncs and reductions give scalars where they would give 0-d arrays."""
    return Recorded if shape else RecordedScalar
