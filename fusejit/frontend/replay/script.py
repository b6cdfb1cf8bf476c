"""Writes down, while a call is recorded, the steps by which a replay does the same."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fusejit.frontend.interrupts import Interrupts
from fusejit.frontend.numpy.array import Recorded, RecordedScalar
from fusejit.frontend.numpy.nesting import retupled
from fusejit.frontend.replay.guards import Guards, Path
from fusejit.frontend.replay.objects import rebuilt
from fusejit.frontend.replay.source import Replay, Source, as_tuple
from fusejit.frontend.replay.values import is_value
from fusejit.frontend.replay.varying import Followed, Ledger
from fusejit.frontend.tape.deduction import evaluated
from fusejit.frontend.tape.error_state import ERROR_STATE, errors_matter
from fusejit.frontend.tape.forms import Form
from fusejit.frontend.tape.memory import HOST, Memory
from fusejit.frontend.tape.ops import Buffer, Number, View
from fusejit.frontend.tape.pending import Pending
from fusejit.frontend.tape.segment import Key, Segment
from fusejit.frontend.tape.trace import Role
from fusejit.frontend.tape.zeros import untouched_zeros
from fusejit.ir.program import VECTOR_BYTES

# Runs a segment's kernels on its arrays and scalars.
Runner = Callable[[Sequence[Any], Sequence[Any]], object]

# Past this many segments, a script would itself grow with the step count.
_MOST_LAUNCHES = 4096
# Copying more than this twice takes longer than recording the call again.
_MOST_STAGED_BYTES = 1 << 20
# Each item of a list that a library call gives is checked by itself.
_MOST_ITEMS = 1024
_STORAGE = re.compile(r"\bs\d+\b")


class Script:
    """A `Transcript` that becomes a replay. The driver adds the `runners` of its segments.

    Each buffer's storage has a variable. A step that depends on arrays' values is checked, and may
    end in a miss. An array that is written before such a step is worked on in a copy.
    """

    def __init__(
        self,
        memory: Memory,
        count_library_call: Callable[[], object],
        earlier: Mapping[Path, object],
        varying: Collection[Path],
    ) -> None:
        self.source = source = Source()
        self.runners: dict[Key, Runner] = {}
        # For the segments that have none: functions that take the `Segment` itself.
        self.segment_runners: dict[Key, Callable[[Segment], object]] = {}
        self._ledger = Ledger(source)
        self.guards = Guards(self._ledger, earlier, varying)
        self._memory, self._count_library_call = memory, count_library_call
        self._error_state = ERROR_STATE.get()
        is_usual = f"{source.call(ERROR_STATE.get)} is {source.constant(self._error_state)}"
        source.require(f"{is_usual} or not {source.call(errors_matter)}")
        if errors_matter():
            source.refuse("NumPy's error state calls for each operation to run by itself")
        self._storage_count = self._launches = self._library_calls = self._guarded_items = 0
        # By variable: each buffer from before the call, and the step that fetches its storage.
        self._given: dict[str, tuple[Buffer, int]] = {}
        # The steps that write to those.
        self._writes: dict[int, set[str]] = {}
        self._made: dict[int, tuple[str, object]] = {}
        self._assumed: set[tuple[Buffer, Form, int]] = set()
        self._result = "None"
        # Whether a store to an object came before a write to an array, and now comes after it.
        self._is_reordered = False

    @property
    def refusal(self) -> str | None:
        return self.source.refusal

    def abandon(self, reason: str) -> None:
        """Give up, and let go of the call's objects."""
        self.source.refuse(reason)
        self.release()

    def release(self) -> None:
        """The call's proxies lead back here, so its arrays would wait for the collector."""
        self.guards.clear()
        for table in (self._given, self._assumed, self._made):
            table.clear()

    def add_launch(self, segment: Segment) -> None:
        source, key = self.source, segment.key
        self._launches += 1
        has_runner = key in self.runners or key in self.segment_runners
        if not has_runner or self._launches > _MOST_LAUNCHES:
            source.refuse("it has too many segments, or one did not run in kernels")
        if source.refusal:
            return
        if key not in self.runners:
            return self._add_whole_segment(segment)
        names: dict[int, str] = {}
        arrays = []
        for slot, form, offset in key.regions:
            buffer = segment.buffers[slot]
            if slot not in names:
                is_temporary = key.trace.slots[slot].role is Role.TEMPORARY
                names[slot] = self._allocate(buffer) if is_temporary else self._storage(buffer)
            arrays.append(self._view(names[slot], View(buffer, form, offset)))
        scalars = self._numbers(segment.scalars, [number.origin for number in segment.numbers])
        self._note_writes(names[slot] for slot in key.written if slot in names)
        source.steps.append(source.call(self.runners[key], as_tuple(arrays), scalars))

    def _add_whole_segment(self, segment: Segment) -> None:
        source, key = self.source, segment.key
        pairs = zip(key.trace.slots, segment.buffers, strict=True)
        names = ["None" if slot.role is Role.TEMPORARY else self._storage(b) for slot, b in pairs]
        scalars = self._numbers(segment.scalars, [number.origin for number in segment.numbers])
        self._note_writes(names[slot] for slot in key.written)
        made = source.call(Segment.on, source.constant(key), as_tuple(names), scalars)
        source.steps.append(source.call(self.segment_runners[key], made))

    def assume(self, view: View, contents: Any) -> None:
        source, buffer = self.source, view.buffer
        if (buffer, view.form, view.offset) not in self._assumed or self._writes:
            self._assumed.add((buffer, view.form, view.offset))
            # A library call may have written to it, which leaves no mark on the buffer.
            is_late = self._library_calls > 0 and bool(self._writes)
            name = self._storage(buffer) if is_late else self.guards.name(buffer.storage)
            array = self._readable(self._view(name, view))
            source.require(f"{array}.tobytes() == {source.constant(contents.tobytes())}", is_late)

    def add_call(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any
    ) -> Any:
        source = self.source
        may_overwrite = any(each is True for each in args) or "overwrite_input" in kwargs
        is_elsewhere = self._memory is not HOST or ERROR_STATE.get() is not self._error_state
        # A call that returns nothing, such as `np.put`, writes to its first argument.
        has_unknown_target = result is None and not (args and type(args[0]) is Recorded)
        if may_overwrite or is_elsewhere or has_unknown_target:
            source.refuse("it makes a library call that cannot be repeated")
            return result
        arguments = [*map(self._argument, args)]
        pairs = (f"{source.constant(key)}: {self._argument(v)}" for key, v in kwargs.items())
        arguments.append(f"**{{{', '.join(pairs)}}}")
        if result is None:
            self._note_writes([self._storage(args[0]._resolved().housed().buffer)])
        self._library_calls += 1
        return self._guard_result(
            result, source.fetch(source.call(function, *arguments), is_late=True)
        )

    def read(self, pending: Pending, view: View, value: Any) -> Any:
        """`value`, the one element of a view, as a number that a replay reads in its turn."""
        array = self.source.fetch(self._deduced(pending, view), is_late=True)
        return self._ledger.note(value, f"{array}.flat[0]", is_late=True)

    def finish(self, result: Any, stores: Iterable[Sequence[Any]], first_store: float) -> None:
        """Add the stores, each a function and its arguments, that waited from `first_store` on."""
        source = self.source
        for function, target, *arguments in stores:
            values = [*map(self.value, arguments)]
            source.steps.append(source.call(function, self.guards.name(target), *values))
        self._result = self.value(result)
        self._is_reordered = any(given.written > first_store for given, _ in self._given.values())
        self.guards.finish()

    def replay(self) -> Replay | None:
        source = self.source
        self._stage_early_writes()
        if source.refusal:
            return None
        source.steps += [source.call(self._count_library_call)] * self._library_calls
        self._free_storage()
        # Cut short by Ctrl-C, these would leave a state that the function never passes through.
        is_fragile = self._is_reordered or len(self._writes) > 1
        return source.finish(self._result, source.call(Interrupts) if is_fragile else None)

    def value(self, value: Any) -> str:
        """An expression for the replay's counterpart of an object that outlives the call."""
        kind = type(value)
        if kind is Followed:
            return str(value.name)
        if issubclass(kind, Recorded) and value._real is not None:
            return self.value(value._real)
        if name := self.guards.variable(value):
            return self._handed_over(name) if HOST.holds(value) else name
        if id(value) not in self._made:
            if issubclass(kind, Recorded):
                expression = self._output(value)
            else:
                expression = rebuilt(self.source, value, self.value)
            self._made[id(value)] = self.source.make(expression), value
        return self._made[id(value)][0]

    def _output(self, array: Recorded) -> str:
        view = array._resolved()
        if type(array) is RecordedScalar:
            return f"{self._readable(self._array(view))}[()]"
        # A selection has the array that it became for a base, and is no view of it.
        is_view = type(array) is Recorded and array._base is not None and view.is_whole
        return self._handed_over(self._array(view), is_view, array._writeable)

    def _handed_over(self, array: str, is_view: bool = False, writeable: bool = True) -> str:
        if self._memory is HOST and writeable and not is_view:
            return array
        return self.source.call(self._memory.output, array, str(is_view), str(writeable))

    def _argument(self, value: Any) -> str:
        kind = type(value)
        if issubclass(kind, Recorded):
            return self._output(value)
        if kind in (tuple, list):
            return self.source.call(kind, as_tuple(map(self._argument, value)))
        if kind is slice:
            return rebuilt(self.source, value, self._argument)
        return str(value.name) if kind is Followed else self.guards.name(value)

    def _guard_result(self, result: Any, name: str) -> Any:
        """Check that a library call gave what it did when it was recorded, but for the values."""
        source = self.source
        if isinstance(result, tuple | list):
            self._guarded_items += len(result)
            if self._guarded_items > _MOST_ITEMS:
                source.refuse("a library call gives a long list")
                return result
            source.require(f"len({name}) == {len(result)}", is_late=True)
            items = [self._guard_result(each, f"{name}[{at}]") for at, each in enumerate(result)]
            return retupled(result, items) if isinstance(result, tuple) else items
        if is_value(result):
            return self._ledger.note(result, name, is_late=True)
        view = result._view if type(result) is Recorded and result._base is None else None
        is_new = view and not (view.buffer.source or view.buffer.born or view.buffer.given)
        if view and is_new and view.is_whole:
            storage = view.buffer.source = self._new_storage(name)
            phase = view.buffer.address % VECTOR_BYTES
            layout = (view.form.shape, view.form.strides, view.form.dtype, phase)
            condition = f"{source.call(_layout, storage)} == {source.constant(layout)}"
            source.require(condition, is_late=True)
            if name.isidentifier():
                source.steps.append(f"del {name}")
        elif result is not None:
            source.refuse("a library call gave something other than new arrays and numbers")
        return result

    def _deduced(self, pending: Pending, view: View) -> str:
        """A view's values, worked out by NumPy if the operation that makes them is pending."""
        source, op = self.source, pending.maker(view.buffer)
        if op is None:
            return self._readable(self._array(view))
        operands = [
            f"{self._numbers([operand.value], [operand.origin])}[0]"
            if isinstance(operand, Number)
            else self._deduced(pending, operand)
            for operand in op.operands
        ]
        constants = map(source.constant, (op.operation, op.target.form))
        array = source.call(evaluated, *constants, *operands)
        return source.call(HOST.view, array, *map(source.constant, (view.form, view.offset)))

    def _readable(self, array: str) -> str:
        return array if self._memory is HOST else self.source.call(self._memory.readable, array)

    def _array(self, view: View) -> str:
        view = view.housed()
        return self._view(self._storage(view.buffer), view)

    def _view(self, storage: str, view: View) -> str:
        if view.is_whole:
            return storage
        place = map(self.source.constant, (view.form, view.offset))
        return self.source.call(self._memory.view, storage, *place)

    def _storage(self, buffer: Buffer) -> str:
        if buffer.source:
            return buffer.source
        source, array = self.source, buffer.storage
        if buffer.given:
            buffer.source = self._new_storage(self.guards.name(array))
            self._given[buffer.source] = buffer, len(source.steps) - 1
        elif buffer.known is None or buffer.known is not array:
            buffer.source = self._allocate(buffer)
        elif Followed in map(type, buffer.origins):
            numbers = self._numbers(list(array), buffer.origins)
            table = source.call(np.array, numbers, source.constant(array.dtype))
            buffer.source = self._new_storage(table)
        else:
            buffer.source = source.constant(array)
        return buffer.source

    def _allocate(self, buffer: Buffer) -> str:
        allocate = untouched_zeros if buffer.is_zeroed else self._memory.allocate
        return self._new_storage(self.source.call(allocate, self.source.constant(buffer.form)))

    def _new_storage(self, expression: str) -> str:
        self._storage_count += 1
        self.source.steps.append(f"s{self._storage_count} = {expression}")
        return f"s{self._storage_count}"

    def _numbers(self, numbers: Sequence[Any], origins: Sequence[Any]) -> str:
        """They are converted where a miss is possible, since an integer may be out of range."""
        source = self.source
        followed = [origin for origin in origins if type(origin) is Followed]
        if not followed:
            return source.constant(tuple(numbers))
        items = [
            source.call(type(number), origin.name)
            if type(origin) is Followed
            else source.constant(number)
            for number, origin in zip(numbers, origins, strict=True)
        ]
        return source.fetch(as_tuple(items), any(origin.is_late for origin in followed))

    def _note_writes(self, names: Iterable[str]) -> None:
        """Note what the next step writes."""
        if given := self._given.keys() & set(names):
            self._writes[len(self.source.steps)] = given

    def _stage_early_writes(self) -> None:
        """A miss must leave no trace, so writes before the last check go to copies until then."""
        source = self.source
        early = {
            name for at, names in self._writes.items() if at < source.checked for name in names
        }
        arrays = {name: buffer.storage for name, (buffer, _) in self._given.items()}
        may_stage = self._memory is HOST and all(
            array.flags.forc
            and HOST.address(array) % VECTOR_BYTES == 0
            and sum(np.may_share_memory(array, other) for other in arrays.values()) == 1
            for array in map(arrays.__getitem__, early)
        )
        if early and not (may_stage and sum(arrays[n].nbytes for n in early) <= _MOST_STAGED_BYTES):
            source.refuse("it writes to a large array, and only then turns on values")
            return
        for name in sorted(early):
            given = self.guards.name(arrays[name])
            source.steps[self._given[name][1]] += ".copy('K')"
            source.steps.insert(source.checked, f"{given}[...] = {name}; {name} = {given}")

    def _free_storage(self) -> None:
        """Drop each array after its last use."""
        steps = self.source.steps
        last = {name: at for at, step in enumerate(steps) for name in _STORAGE.findall(step)}
        for name, at in last.items() if self._launches + self._library_calls > 1 else ():
            if at + 1 < len(steps):
                steps[at + 1] = f"del {name}\n{steps[at + 1]}"


def _layout(array: Any) -> tuple[Any, ...]:
    return array.shape, array.strides, array.dtype, HOST.address(array) % VECTOR_BYTES
