"""Python's objects, as the hooks of one recording see them.

An object is *outside* if code other than the function's may see it: it was there before the call,
or it has escaped since. Such an object never holds a proxy. A load from one leaves a guard, and a
store into one waits in the overlay. Any other object is the call's own, and is used as it is.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from types import FrameType
from typing import Any

import numpy as np

from fusejit.frontend.code.sites import item_name
from fusejit.frontend.current import THREAD
from fusejit.frontend.interrupts import Interrupts
from fusejit.frontend.numpy.array import Recorded, RecordedScalar, read_only, wrap_given
from fusejit.frontend.numpy.nesting import MANY_ITEMS, is_numbers, items_within, objects_among
from fusejit.frontend.python.escape import Escape
from fusejit.frontend.python.overlay import Overlay, Store, undoing
from fusejit.frontend.replay.script import Script
from fusejit.frontend.replay.values import ABSENT, REAL_TYPES, is_scalar_type
from fusejit.frontend.replay.varying import Followed
from fusejit.frontend.tape.session import Session

_MOST_NAMED_NUMBERS = 4096


def active() -> Heap | None:
    """The heap of the call that this thread is recording. Without one, hooks do as Python does."""
    session = THREAD.session
    return session and session.heap  # type: ignore[no-any-return]


class Heap:
    def __init__(self, session: Session, script: Script | None) -> None:
        self.session, self._script = session, script
        self.overlay = Overlay()
        self.interrupts = Interrupts()
        # In a call on xarray's objects, what makes calls of xarray, which is given proxies.
        self.xarray: Callable[..., Any] | None = None
        # Why the call cannot be replayed, if a hook has found a reason.
        self.refusal: str | None = None
        # The tape's time when the overlay was first used.
        self.first_store: float = math.inf
        # By identity: the objects that are outside, with names, and the proxies of true arrays.
        self._outside: dict[int, tuple[Any, str]] = {}
        self._proxies: dict[int, tuple[Any, Any]] = {}
        self._named: dict[object, Any] = {}
        self._room = 0
        # How many of containers' items have been gone through without hooks.
        self.items_seen = 0
        self._undo: list[Callable[[], object]] = []

    @property
    def script(self) -> Script | None:
        """The replay that is being written, unless it has been refused."""
        script = self._script
        return script if script and self.session.transcript and not script.refusal else None

    def refuse(self, reason: str) -> None:
        self.refusal = self.refusal or reason
        self.session.transcript = None
        if self._script:
            self._script.abandon(reason)

    def is_outside(self, value: Any) -> bool:
        return id(value) in self._outside

    def name_of(self, value: Any) -> str:
        return self._outside.get(id(value), (None, ""))[1]

    def namespace(self, names: dict[str, Any]) -> dict[str, Any]:
        """A module's globals, which are outside though no load led to them."""
        if id(names) not in self._outside:
            self._outside[id(names)] = names, ""
        if script := self.script:
            script.guards.admit(names)
        return names

    def read(self, name: str, reader: Callable[..., Any], *operands: Any) -> Any:
        """Load `reader(*operands)` from outside. `name` is for the stages that will use it."""
        value = reader(*operands)
        if script := self.script:
            value = script.guards.load(value, reader, operands)
        if name and (type(value) in REAL_TYPES or type(value) is Followed):
            self.name_number(value, name, (id(operands[0]), name))
            return value
        return self.meet(value, name)

    def part(self, holder: Any, name: str) -> Any:
        """An attribute of one of Python's own objects, such as a method's function."""
        is_outside = id(holder) in self._outside
        return self.read("", getattr, holder, name) if is_outside else getattr(holder, name)

    def name_number(self, number: Any, name: str, place: object) -> None:
        """Only the first number from each place is named, and is kept so that its id stays its."""
        value = number.value if type(number) is Followed else number
        # A small int is one object wherever it appears, so its name would mislead.
        is_shared = type(value) is int and abs(value) <= 256
        if not (is_shared or place in self._named or len(self._named) > _MOST_NAMED_NUMBERS):
            self._named[place] = number
            self.session.pending.scalar_names.setdefault(id(number), name)

    def meet(self, value: Any, name: str = "") -> Any:
        """What the function should get for a value from outside."""
        kind = type(value)
        if id(value) in self._outside or value is ABSENT:
            return value
        if is_scalar_type(kind) or kind is Followed or issubclass(kind, Recorded):
            if name and (kind in REAL_TYPES or kind is Followed):
                self.name_number(value, name, name)
            return value
        if (proxy := self.wrap(value, name)) is not value:
            return proxy
        self._outside[id(value)] = value, name
        if issubclass(kind, tuple):
            items, fields = tuple.__getitem__(value, slice(None)), getattr(kind, "_fields", ())
            if len(items) > MANY_ITEMS:
                self.meet_many(items)
            elif not is_numbers(items):
                for at, item in enumerate(items):
                    self.meet(item, fields[at] if at < len(fields) else item_name(name, at))
        return value

    def meet_many(self, values: tuple[Any, ...]) -> None:
        """`meet` for each, with no names."""
        self.items_seen += items_within(values)
        found = objects_among(values)
        if {list, dict, set}.issuperset(map(type, found)):
            self._outside.update(
                zip(map(id, found), zip(found, repeat(""), strict=False), strict=True)
            )
        else:
            for value in found:
                self.meet(value)

    def wrap(self, value: Any, name: str = "") -> Any:
        """The proxy for a true array, which may come to hand at any time. Else the value."""
        if known := self._proxies.get(id(value)):
            return known[1]
        session = self.session
        if session.memory.holds(value):
            proxy = wrap_given(session, value, name)
        elif issubclass(type(value), np.ndarray) and session.dry_run:
            proxy = session.dry_run.copy_of(value)
        else:
            return value
        self._proxies[id(value)] = value, proxy
        return proxy

    def note_store(self) -> bool:
        """Whether a store of a plain value into an outside object must wait too."""
        pending = self.session.pending
        self.first_store = min(self.first_store, pending.flushed + len(pending.ops))
        return bool(pending.ops or self.overlay or self.session.transcript or self.session.dry_run)

    def settle(self, reason: str) -> None:
        """Bring all arrays and objects to where Python has got, for code that is not read."""
        session = self.session
        self.refuse(reason)
        session.flush()
        self.commit()
        session.exposures += 1
        if not (session.memory.is_lazy or session.dry_run):
            for array, _ in self._proxies.values():
                session.memory.uncover(array)
            session.memory.uncover_rest()
            # From here on they live only as long as the program keeps them.
            self._proxies.clear()
            session.forget_given()
        if len(self._outside) > self._room:
            entries = self._outside.items()
            self._outside = {key: each for key, each in entries if sys.getrefcount(each[0]) > 2}
            self._room = len(self._outside) * 9 // 8

    def commit(self) -> None:
        """Make the stores that have waited. Nothing may be pending."""
        if self.overlay and not self.session.failed:
            escape = self.escape()
            stores = [(each[0], each[1], *map(escape, each[2:])) for each in self.overlay.stores()]
            self.overlay.clear()
            for store in stores:
                self._make(store)

    def escape(self, is_lent: bool = False) -> Escape:
        """A function that gives true values. One that `is_lent` is for a library to work on."""
        tuples = self._script.guards.tuples if self._script else {}
        return Escape(partial(self._real, is_lent), self._enter, self._outside, tuples)

    @contextmanager
    def suspended(self, reason: str = "it runs a compiled loop") -> Iterator[Escape]:
        """A context for code that is not read, with the function that gives it true values.

        Values that it gives back go through `meet`.
        """
        self.settle(reason)
        self.interrupts.is_holding, THREAD.session = False, None
        try:
            self.interrupts.deliver()
            yield self.escape()
        finally:
            self.interrupts.is_holding, THREAD.session = True, self.session

    def step(self, frame: FrameType) -> None:
        """`frame` has ended a trip, or is about to call a function that would get hooks."""
        self.poll()
        self.session.count_step()
        if self.session.gave_up:
            self._retire(frame)

    def _retire(self, innermost: FrameType) -> None:
        """Leave the rest of the call to NumPy."""
        with self.suspended("its operations are too small to record") as escape:
            frame: FrameType | None = innermost
            while frame is not None and id(frame) != self.session.outermost_frame:
                escape(frame)
                frame = frame.f_back
        self.session.finished, THREAD.session, THREAD.retired = True, None, self.session
        self.interrupts.is_holding = False

    def poll(self) -> None:
        """Run the handlers of any signals that have come."""
        if self.interrupts.waiting:
            with self.suspended("a signal came"):
                pass

    def close(self) -> None:
        while self._undo:
            self._undo.pop()()
        for table in (self._outside, self._proxies, self._named, self.overlay):
            table.clear()
        self._script = self.xarray = self.session.heap = None

    def _make(self, store: Store) -> None:
        if self.session.dry_run:
            self._undo.append(undoing(store))
        store[0](*store[1:])

    def _enter(self, value: Any) -> bool:
        if id(value) in self._outside:
            return False
        self._outside[id(value)] = value, ""
        self.items_seen += items_within(value)
        return True

    def _real(self, is_lent: bool, proxy: Recorded) -> Any:
        session = self.session
        if proxy._session is not session:
            return proxy._plain()
        # Resolving a selection records a library call.
        outer, THREAD.session = THREAD.session, session
        try:
            view = proxy._resolved()
        finally:
            THREAD.session = outer
        if session.dry_run:
            session.dry_run.catch_up()
        if type(proxy) is RecordedScalar:
            return proxy._plain() if is_lent else proxy._settled()
        if session.dry_run or (view.buffer.is_lazy and (is_lent or proxy._real is None)):
            array = session.storage_of(view) if is_lent else view.array(session.memory)
            array = array if proxy._writeable else read_only(array)
        else:
            array = proxy._settled()
        if not session.finished:
            session.publish(view)
            array = session.memory.escaping(array) if is_lent or not view.buffer.is_lazy else array
            self._proxies[id(array)] = array, proxy
        return array
