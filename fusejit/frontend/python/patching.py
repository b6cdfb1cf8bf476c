"""Puts stand-ins where a function will find them, and afterwards takes every one of them out."""

from __future__ import annotations

import copy
import functools
import gc
import threading
from collections import Counter, deque
from collections.abc import Callable
from types import CellType, FrameType, FunctionType, GeneratorType
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, RecordedScalar, wrap_given
from fusejit.frontend.numpy.library import StandIn
from fusejit.frontend.python.containers import entries, hidden_arrays, put, slots_of
from fusejit.frontend.python.reach import Walk
from fusejit.frontend.python.sites import package_of
from fusejit.frontend.python.standins import BUILTINS, Conversion, stand_in
from fusejit.frontend.tape.liveness import variables_of
from fusejit.frontend.tape.ops import Varying, View
from fusejit.frontend.tape.registry import share
from fusejit.frontend.tape.session import Session
from fusejit.frontend.tape.transcript import Output

# Calls on other threads may share containers, and the last to finish puts the originals back.
_lock = threading.RLock()
_users: Counter[int] = Counter()


class Patcher:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.inward = Walk(self._stand_in_for, session.package)
        # An array that was missed would be changed by `explain`.
        self.inward.whole = session.dry_run is not None
        self._wrapped: dict[int, Any] = {}
        self._originals: dict[tuple[int, Any], Any] = {}
        self._returning: Walk | None = None

    def enter(self, function: Any, named: list[tuple[str, Any]]) -> tuple[Any, list[Any]]:
        """Replacements for a function and its arguments."""
        with _lock:
            values = [self.inward.datum(value, name) for name, value in named]
            function = self.inward.value(function)
            self.inward.finish()
            for namespace, names in self.inward.containers.values():
                for name in BUILTINS.keys() & (names or ()):
                    namespace.setdefault(name, BUILTINS[name])
            _users.update(self.inward.containers.keys())
        self._originals = {(id(box), key): old for box, key, old, _ in self.inward.changes}
        self.inward.changes.clear()
        self._wrapped.clear()
        # With the largest first, an argument that is part of another becomes a view of it.
        arrays = [value for _, value in named if id(value) in self.session.given]
        for array in sorted(arrays, key=lambda array: -int(array.size)):
            self.session.view_of_given(array)
        self._share_hidden()
        return function, values

    def _share_hidden(self) -> None:
        """Plain NumPy can reach a recorded array through a library's object that holds it too."""
        root = self.session.memory.root
        for array, _ in list(self.session.given.values()):
            # As after `np.frombuffer`, where the function can reach the buffer as well.
            owner = getattr(root(array), "base", None)
            if id(owner.obj if type(owner) is memoryview else owner) in self.inward.seen:
                self._share(array)
        # A number's stand-in refers to the replay being written, and so to every array.
        holders = (each for each in self.inward.opaque if not issubclass(type(each), Varying))
        if hidden := list(hidden_arrays(holders)):
            roots = {id(root(array)) for array, _ in self.session.given.values()}
            for array in hidden:
                if id(root(array)) in roots:
                    self._share(array)

    def _stand_in_for(self, value: Any, name: str) -> Any:
        session, kind = self.session, type(value)
        if kind is float or kind is int or issubclass(kind, np.generic | Varying):
            # A small int is one object wherever it appears, so its name would mislead.
            if name and not (kind is int and abs(value) <= 256):
                session.pending.scalar_names.setdefault(id(value), name)
            return value
        if id(value) in self._wrapped:
            return self._wrapped[id(value)]
        if session.memory.holds(value):
            self._wrapped[id(value)] = wrap_given(session, value, name)
            return self._wrapped[id(value)]
        if issubclass(kind, np.ndarray) and session.dry_run:
            return self._wrapped.setdefault(id(value), copy.deepcopy(value))
        if issubclass(kind, np.ndarray) and value.dtype.kind in "biufc":
            self._share(value)
        if kind is FunctionType and name == "__array__":
            return Conversion(value)
        if kind is FunctionType and package_of(value.__module__) == session.package:
            return value
        return stand_in(value)

    def _share(self, array: Any) -> None:
        """An array that stays as it is may be a way to memory that is also recorded."""
        if not self.session.dry_run:
            self.session.transcript = None
            self.session.memory.writable(self.session.memory.root(array))
            share(self.session.view_of_given(np.asarray(array)).buffer)

    def leave(self, result: list[Any]) -> None:
        """Put real values in `result` and wherever else a stand-in is."""
        walk = self._returning = Walk(self._real_for, self.session.package)
        with _lock:
            _users.subtract(self.inward.containers.keys())
            shared = {number for number in self.inward.containers if _users[number]}
            for number in self.inward.containers.keys() - shared:
                del _users[number]
            walk.seen = self.inward.seen
            walk.add(result)
            for number, (container, keys) in self.inward.containers.items():
                self._restore(walk, container, keys, number in shared)
            walk.finish()
            self.inward.tuples.clear()
            walk.tuples.clear()
            walk.changes.clear()
            if self._strays(bool(shared)):
                # They may be garbage in a cycle, such as a recursive inner function's.
                gc.collect(1)
            if self._strays(bool(shared)):
                self.session.transcript = None
                self._hunt(walk, bool(shared))
        # The walks refer back to this object, and that cycle would keep the call's arrays alive.
        del self.inward, self._returning

    def _restore(self, walk: Walk, container: Any, keys: set[str] | None, is_shared: bool) -> None:
        session = self.session
        walk.containers[id(container)] = container, keys
        for key, value in entries(container, keys, self.inward.whole):
            original = self._originals.get((id(container), key))
            is_array = isinstance(original, np.ndarray) or session.memory.holds(original)
            if is_shared and _is_lent(value):
                continue
            if keys and value is BUILTINS.get(key, self):
                del container[key]
                continue
            if (session.dry_run or session.failed) and is_array:
                real = original
            else:
                real = walk.value(value)
            if real is not value:
                put(container, key, real)

    def _real_for(self, value: Any, name: str) -> Any:
        kind = type(value)
        if issubclass(kind, StandIn):
            return value._target
        if id(value) in self.inward.tuples:
            original = self.inward.tuples[id(value)][1]
            assert self._returning
            self._returning.value(original)
            return original
        if not issubclass(kind, Recorded):
            return value
        session = self.session
        if value._real is not None or value._session is not session:
            return value if value._real is None else value._real
        if session.dry_run:
            session.dry_run.catch_up()
        if session.failed and value._view and value._view.buffer.born > session.landed:
            _mark_as_lost(session, value._view)
        real = value._settled()
        if session.transcript:
            place = session.transcript.place(value._resolved())
            is_view = value._base is not None and value._resolved().is_whole
            output = Output(real, place, kind is RecordedScalar, is_view, value._writeable)
            session.transcript.outputs[id(real)] = output
        return real

    def _strays(self, is_shared: bool) -> list[Recorded]:
        """The recording arrays that something still holds."""
        given = self.session.given
        alive = self.session.survivors.values()
        return [array for array in alive if not (is_shared and id(array._real) in given)]

    def _hunt(self, walk: Walk, is_shared: bool) -> None:
        """Ask the collector who holds the strays. It is slow, and seldom needed."""
        walk.whole = True
        wanted: list[Any] = self._strays(is_shared)
        known = {id(wanted)}
        while wanted:
            # Python 3.13 also finds this call's own arguments, which begin with `known`.
            holders = [
                found
                for found in gc.get_referrers(known, *wanted)
                if id(found) not in known and not (type(found) is tuple and found[0] is known)
            ]
            known.update(map(id, holders), [id(holders)])
            wanted.clear()
            for holder in holders:
                if issubclass(type(holder), Recorded | tuple):
                    wanted.append(holder)
                else:
                    self._mend(walk, holder)
            del holders

    def _mend(self, walk: Walk, holder: Any) -> None:
        kind: Any = type(holder)
        boxes = (
            [holder] if issubclass(kind, dict | list | deque | CellType) or slots_of(kind) else []
        )
        if kind.__dictoffset__ and not issubclass(kind, type | FrameType):
            boxes.append(vars(holder))

        def real(value: Any) -> Any:
            return walk.value(value) if issubclass(type(value), Recorded | tuple) else value

        _mend_fields(holder, real)
        for box in boxes:
            for key, value in entries(box, None, whole=True):
                if (new := real(value)) is not value:
                    put(box, key, new)


def _mend_fields(holder: Any, real: Callable[[Any], Any]) -> None:
    """Replace what Python's own objects hold otherwise than as an item or an attribute."""
    kind: type = type(holder)
    if issubclass(kind, BaseException):
        holder.args = real(holder.args)
        if issubclass(kind, StopIteration):
            holder.value = real(holder.value)
    elif issubclass(kind, set) or (
        issubclass(kind, dict) and any(real(key) is not key for key in holder)
    ):
        members = real(tuple(holder.items() if issubclass(kind, dict) else holder))
        holder.clear()
        holder.update(dict(members) if issubclass(kind, dict) else members)
    elif kind is functools.partial:
        holder.__setstate__((holder.func, real(holder.args), holder.keywords, vars(holder)))
    elif kind is GeneratorType and holder.gi_frame and not holder.gi_running:
        with variables_of(holder.gi_frame) as variables:
            for name, value in list(variables.items()):
                variables[name] = real(value)


def _mark_as_lost(session: Session, view: View) -> None:
    """Fill a value that an interrupt or a failed kernel left uncomputed, so that it shows."""
    array = session.memory.writable(view.array(session.memory))
    lost = np.nan if array.dtype.kind in "fc" else 0
    if view.buffer.is_lazy:
        view.buffer.storage = np.full_like(view.buffer.storage, lost)
    else:
        array[...] = lost


def _is_lent(value: Any) -> bool:
    """Whether a value stands for something from before the call, which any thread can use."""
    kind = type(value)
    if issubclass(kind, Recorded):
        return id(value._real) in value._session.given
    return issubclass(kind, StandIn)
