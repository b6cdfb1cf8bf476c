"""Array work in a region: NumPy's handlers record it, and each flush becomes a launch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

import fusejit.frontend.numpy.handlers  # noqa: F401
from fusejit.frontend.capture.allocation import allocate
from fusejit.frontend.capture.choices import resolved
from fusejit.frontend.capture.context import MOST_COMPARED, Capture, TooLarge
from fusejit.frontend.capture.conversions import beside_arrays, stored
from fusejit.frontend.capture.proxies import Changing, Proxies
from fusejit.frontend.capture.values import (
    Array,
    Lazy,
    Memory,
    NoKernel,
    Reduced,
    Refusal,
    Selected,
    Value,
)
from fusejit.frontend.capture.views import load_at
from fusejit.frontend.current import THREAD
from fusejit.frontend.numpy.array import Recorded, Unrecordable, view_of
from fusejit.frontend.numpy.dispatch import REFUSALS, UNUSUAL_ARGUMENTS, handler_of
from fusejit.frontend.tape import deduction, operations
from fusejit.frontend.tape.estimates import estimate, shares_of_lines
from fusejit.frontend.tape.exactness import is_exact
from fusejit.frontend.tape.forms import Form
from fusejit.frontend.tape.memory import HOST
from fusejit.frontend.tape.ops import Buffer, Number, Op, View
from fusejit.frontend.tape.ops import Operand as TapeOperand
from fusejit.frontend.tape.options import Options
from fusejit.frontend.tape.segment import Segment
from fusejit.frontend.tape.session import Session
from fusejit.host.program import BOOL, INT64, Launch, Operand
from fusejit.ir.line import Line

# What a launch from native code costs, and what the estimates allow for one from Python.
_LAUNCH_SECONDS, _PYTHONS_LAUNCH_SECONDS = 2e-7, 3e-6
# What the estimates count for the operations of a check, which NumPy does not do apart.
_CHECK_SECONDS = 6e-6
_MOST_PENDING = 2000
# One plan serves arrays whose sizes differ by about so many powers of two.
_MAGNITUDES_OF_A_PLAN = 4


class _Recorder(Session):
    """A session whose arrays have no values yet."""

    checks_indices_later = True

    def __init__(self, tape: Tape, name: str) -> None:
        super().__init__(name, Options(lambda segment: None), None, "")
        self._tape, self.transcript = tape, None

    def add(
        self, operation: operations.Operation, target: View, operands: Sequence[TapeOperand]
    ) -> None:
        views = [target, *(view for view in operands if isinstance(view, View))]
        if not all(view.form.is_native and view.buffer.ordinary for view in views):
            raise Refusal("kernels cannot address one of its arrays")
        if target.form.size:
            self._tape.admit(Op(operation, self.line, target, operands))
            super().add(operation, target, operands)
            self.streak = 0

    def flush(self, returned: Iterable[View] = ()) -> None:
        pass

    def forget_copies(self) -> None:
        self._copies.clear()

    def view_of_plain(self, array: Any) -> View:
        return self.constant(array.copy())

    def observe(self, view: View) -> Any:
        return self._tape.observe(view)

    def assumes(self, holds: Any) -> bool:
        self._tape.exit_if(lambda: ~holds)
        return True

    def assumed_within(self, index: Any, least: int, most: int) -> tuple[Any, int]:
        if (low := self._tape.least_index(view_of(self, index), least, most)) is not None:
            return index, low
        index = index.astype(np.int64, copy=False) if index.dtype != np.uint64 else index
        self._tape.exit_if(lambda: (index < least) | (index > most))
        return index.astype(np.int64, copy=False).clip(least, most), least

    def expose(self, view: View) -> Any:
        raise NoKernel("there is no kernel for a part of it")

    def note_library_call(self, name: str, reason: str, elements: int = 0) -> None:
        raise NoKernel(reason)


class Tape:
    """The array operations of a capture that have been recorded, and not yet launched."""

    def __init__(self, c: Capture) -> None:
        self._c = c
        self._session = _Recorder(self, c.frames[0].script.code.co_name)
        self._proxies = Proxies(c, self._session)
        # Each changing number, as converted for the operations that take it.
        self._scalars: dict[tuple[int, type], Operand] = {}
        self._written: set[Memory] = set()
        # By shape: where the checks that are still to be made would fail.
        self._failures: dict[tuple[int, ...], Any] = {}
        self._has_effects = False

    @property
    def is_empty(self) -> bool:
        return not self._session.pending.ops

    def writes(self, memory: Memory) -> bool:
        return any(memory.may_alias(other) for other in self._written)

    def memories(self) -> set[Memory]:
        ops = self._session.pending.ops
        used = (v.buffer for op in ops for v in (op.target, *op.operands) if isinstance(v, View))
        bases, buffers = self._proxies.bases, self._proxies.buffers
        return {bases[b].memory for b in (*used, *buffers.values()) if b in bases}

    def call(
        self, handler: Callable[..., Any], args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Value:
        c, session = self._c, self._session
        c.force()
        if len(session.pending.ops) > _MOST_PENDING:
            self.flush()
        session.line = _line(c.frame.script.code.co_filename, c.frame.statement.node.lineno)
        session.literals = frozenset(c.literals)
        args = [value if value is None else resolved(c, value) for value in args]
        dtypes = [value.dtype for value in args if isinstance(value, Array | Lazy)]
        dtypes += [value.parts[0].dtype for value in args if isinstance(value, Selected)]
        args = [beside_arrays(c, value, dtypes) for value in args]
        outer, THREAD.session = THREAD.session, session
        try:
            result = self._proxies.value_of(self._record(handler, args, kwargs))
            c.findings.is_exact &= session.follows_numpy
            return result
        finally:
            THREAD.session = outer
            self._proxies.originals.clear()
            if self.is_empty:
                self._proxies.buffers.clear()

    def _record(
        self, handler: Callable[..., Any], args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Any:
        proxy_of = self._proxies.proxy_of
        for fixes in (False, True):
            options = {name: proxy_of(value, True) for name, value in kwargs.items()}
            try:
                return handler(self._session, *proxy_of(tuple(args), fixes), **options)
            except Unrecordable as refusal:
                raise NoKernel(str(refusal)) from None
            except REFUSALS:
                # Some handlers do arithmetic on their numbers.
                continue
        raise NoKernel(UNUSUAL_ARGUMENTS)

    def admit(self, op: Op) -> None:
        """Make the checks that must come before an operation, and note what it spares."""
        c = self._c
        if op.target.buffer.settled:
            if self._failures:
                self.flush(within_handler=True)
            self._has_effects = True
        c.exit()
        for number in op.operands:
            if isinstance(number, Number) and isinstance(number.origin, Changing):
                converted = stored(c, number.origin.number, number.value.dtype)
                self._scalars[id(number.origin), type(number.value)] = c.operand(converted)
        if (base := self._proxies.bases.get(op.target.buffer)) is not None:
            if op.target.buffer.settled or op.target.buffer.born:
                c.will_write(base.memory)
            self._written.add(base.memory)
        c.findings.is_exact &= is_exact(op.operation)
        c.spend(0)

    def observe(self, view: View) -> Any:
        """The values of a constant, or of a small array from outside that guards can compare."""
        buffer = view.buffer
        if buffer.storage is not None:
            return HOST.view(buffer.storage, view.form, view.offset)
        base = self._proxies.bases.get(buffer)
        is_given = any(base is array.base for array in self._c.guards.arrays)
        if base and is_given and buffer.form.size <= MOST_COMPARED:
            contents = self._c.contents(base.memory)
            if contents is not None:
                return HOST.view(contents, view.form, view.offset)
        raise NoKernel("its shape or its errors depend on the data")

    def exit_if(self, failures: Callable[[], Any]) -> None:
        """Exit if any element of a recorded array is true, as a later kernel will find.

        Until then kernels only make new arrays, so Python can start again from before them.
        """
        if self._has_effects:
            self.flush(within_handler=True)
        self._c.exit()
        self._c.spend(-_CHECK_SECONDS)
        found = failures()
        is_recorded = issubclass(type(found), Recorded)
        if not is_recorded or deduction.is_constant(self._session, found._resolved()):
            if np.any(
                deduction.contents(self._session, found._resolved()) if is_recorded else found
            ):
                raise NoKernel("it raises an error")
            return
        earlier = self._failures.get(found.shape)
        self._failures[found.shape] = found if earlier is None else earlier | found

    def least_index(self, view: View, least: int, most: int) -> int | None:
        """0 or `least`, for an array from outside that guards find to lie between the two."""
        base = self._proxies.bases.get(view.buffer)
        given = base.memory.given if base else None
        if base is None or given is None or given.value.dtype != view.form.dtype:
            return None
        low, high = int(given.value.min()), int(given.value.max())
        if low < least or high > most or not self._c.frozen(base.memory):
            return None
        low = least if low < 0 else 0
        self._c.guards.assume("{1} <= {0}.min() and {0}.max() <= {2}", given, low, most)
        return low

    def _checks(self) -> list[Reduced]:
        outer, THREAD.session = THREAD.session, self._session
        failures, self._failures = self._failures, {}
        try:
            return [self._proxies.value_of(found.any()) for found in failures.values()]
        finally:
            THREAD.session = outer

    def flush(self, within_handler: bool = False, rolls: bool = False) -> None:
        """Launch what is pending. If it `rolls`, repeats in it are found and made a loop again."""
        c, proxies, pending = self._c, self._proxies, self._session.pending
        checks = self._checks()
        reachable = [*c.reachable(), *checks, *(check.array for check in checks)]
        wanted = {value.base for value in reachable if isinstance(value, Array)}
        made = dict.fromkeys(op.target.buffer for op in pending.ops if not op.target.buffer.settled)
        for buffer in made:
            buffer.is_pinned = proxies.bases.get(buffer) in wanted
            buffer.holder = buffer.holder if within_handler else None
            buffer.name = proxies.bases[buffer].name if buffer in proxies.bases else ""
        kept = [buffer for buffer in made if buffer.is_alive]
        in_use = c.memories_in_use()
        segment = pending.take(len(pending.ops), rolls=rolls)
        if any(buffer.home for buffer in kept):
            raise TooLarge("it keeps a value from every trip of an unrolled loop")
        if rolls and any(isinstance(o, Changing) for b in segment.buffers for o in b.origins or ()):
            raise TooLarge("the trips of an unrolled loop have numbers of their own")
        regions = segment.key.regions if segment.key.written else ()
        for buffer in (*kept, *(segment.buffers[region.slot] for region in regions)):
            base = proxies.base_of(buffer)
            if base.pointer is None:
                allocate(c, base, in_use)
                in_use.add(base.memory)
                proxies.buffers[base] = buffer
        if segment.key.written:
            self._launch(segment)
        for value in reachable:
            if isinstance(value, Reduced) and value.loaded is None:
                value.loaded = load_at(c, value.array, ())
        for check in checks:
            assert check.loaded is not None
            c.guard(c.compute("logical_not", BOOL, check.loaded.variable))
        self._has_effects = False
        self._session.forget_copies()
        self._written.clear()
        if not within_handler:
            for table in (proxies.buffers, proxies.numbers, self._scalars):
                table.clear()
        c.forget_exit()

    def _launch(self, segment: Segment) -> None:
        c, regions = self._c, segment.key.regions
        scalars = tuple(
            self._scalars.get((id(number.origin), type(number.value)), number.value)
            for number in segment.numbers
        )
        pointers = tuple(self._pointer(segment.buffers[r.slot], r.offset) for r in regions)
        size = sum(_bytes(segment.buffers[slot].form) for slot in {r.slot for r in regions})
        found = estimate(segment.key)
        c.launches += 1
        work = int(1e9 * (found.kernels - _PYTHONS_LAUNCH_SECONDS + _LAUNCH_SECONDS))
        exit = c.exit() if c.on_device else None
        c.emit(Launch(segment.key, scalars, pointers, size, work, exit))
        saving = max(found.saving + _PYTHONS_LAUNCH_SECONDS, 0) - _LAUNCH_SECONDS
        shares = shares_of_lines(segment.key)
        for line, share in shares.items():
            c.spend(saving * share, place=(line.file, line.number) if line else None)
        places = frozenset((line.file, line.number) for line in shares if line)
        c.findings.prices[found.family, found.magnitude // _MAGNITUDES_OF_A_PLAN] = (
            places,
            found.price,
        )

    def _pointer(self, buffer: Buffer, offset: int) -> Operand:
        pointer = self._proxies.bases[buffer].pointer
        assert pointer is not None
        return self._c.compute("add", INT64, pointer, np.int64(offset)) if offset else pointer


def _bytes(form: Form) -> int:
    return form.size * form.dtype.itemsize


# Rolling knows a loop by the identities of its lines.
_line = lru_cache(maxsize=4096)(Line)


def record(c: Capture, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """The result of a NumPy call whose work is left to kernels."""
    handler = handler_of(function)
    if handler is None:
        raise NoKernel("there is no kernel for it")
    return tape_of(c).call(handler, args, kwargs)


def tape_of(c: Capture) -> Tape:
    if not isinstance(c.tape, Tape):
        c.tape = Tape(c)
    return c.tape
