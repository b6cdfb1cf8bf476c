"""The Python that runs on entry to a region: the loads that its code made, and guards on them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from fusejit.frontend.capture import support
from fusejit.frontend.capture.values import (
    GREATEST_INT,
    LEAST_INT,
    NUMBERS,
    NUMPY_NUMBERS,
    Array,
    Base,
    Drift,
    Invariant,
    Memory,
    NeedsConstant,
    Refusal,
    Value,
    bound_method,
    dtype_of,
    grid_of,
    identity,
    named_method,
    parts_of,
    range_of,
    zip_of,
)
from fusejit.frontend.python.cursors import Product, Zipped
from fusejit.frontend.python.script import UNBOUND
from fusejit.host import frame
from fusejit.host.program import INT64, Address, Load, Step, Variable

_LONGEST_TUPLE = 64
_BUILTIN_TYPES = (bool, int, float, complex, str, bytes, list, dict, tuple, range, slice)
_ACCESS = support.ALIGNED | support.WRITEABLE
# A number that has changed in this many captures is taken to change at every entry.
_CAPTURES_UNTIL_VARYING = 3


class Guards:
    """`hints` has the numbers that each earlier capture of the region loaded, by their paths.

    Loads are kept for good. What is assumed of them can be taken back, with a pass of a loop.
    """

    def __init__(
        self,
        scope: dict[str, Any],
        hints: list[Mapping[str, Any]],
        is_library: Callable[[Any], bool],
        loosens: bool = False,
    ) -> None:
        self.constants: list[Any] = []
        self.pins: list[str] = []
        self.hints: dict[str, Any] = {}
        self.consulted: dict[int, int] = {}
        self.prologue: list[Step] = []
        self.parameters: dict[Invariant, Variable] = {}
        self.assumed: dict[tuple[int, str], None] = {}
        self.written_types: set[type] = set()
        self.arrays: list[Array] = []
        self._earlier, self.is_library, self._loosens = hints, is_library, loosens
        self._scope = {
            **support.NAMESPACE,
            **scope,
            "C": self.constants,
            "table": support.table_like,
        }
        self._sources: list[str] = []
        self._checks: dict[int, list[str]] = defaultdict(list)
        self._pinned: set[str] = set()
        self._loads: set[int] = set()
        self._by_source: dict[str, tuple[Invariant, Value]] = {}
        # The mutable and the pinned objects, by identity.
        self._objects: dict[int, tuple[Invariant, Value]] = {}
        self._spelled: dict[object, str] = {}
        self._uses_numpy_scalars = self.is_loose = False

    def load(self, template: str, *parts: Value, drift: Drift = Drift.STABLE) -> Value:
        """The object that a side-effect-free expression gives, with its type guarded."""
        source = self._source(template, parts)
        if source not in self._by_source:
            found = self._define(source, template, parts, drift, is_load=True)
            self._loads.add(found.number)
            self._by_source[source] = found, self._understood(found)
        return self._by_source[source][1]

    def derive(
        self, template: str, *parts: Value, may_raise: bool = True, drift: Drift = Drift.STABLE
    ) -> Invariant:
        """The result of a pure expression, whose type follows from those of its parts."""
        source = self._source(template, parts)
        if source not in self._by_source:
            found = self._define(source, template, parts, drift, is_load=False)
            self._by_source[source] = found, found
        found = self._by_source[source][0]
        self._uses_numpy_scalars |= type(found.value) in NUMPY_NUMBERS
        if may_raise:
            self.assumed[found.number, ""] = None
        return found

    def assume(self, template: str, invariant: Invariant, *others: Value) -> None:
        source = self._source(template, (invariant, *others))
        self.assumed[max(map(int, support.INVARIANT.findall(source))), source] = None

    def fix(self, invariant: Invariant) -> Any:
        """The value, for a use that would compile differently for another."""
        value = invariant.value
        if type(value) not in (*NUMBERS, str) and not isinstance(value, np.dtype):
            raise Refusal(f"it needs the value of an object of type {type(value).__name__}")
        if invariant.drift is Drift.VARYING or value != value:
            raise NeedsConstant("it needs a constant, and the number keeps changing")
        is_complex = isinstance(value, complex | np.complexfloating)
        # Equality misses the sign of a zero, also in either part of a complex number.
        if is_complex or (isinstance(value, float | np.floating) and not value):
            self.assume("repr({}) == {}", invariant, repr(value))
        else:
            self.assume("{} == {}", invariant, value)
        return value

    def pin(self, invariant: Invariant, template: str = "{}") -> None:
        """Guard an object by its identity, or failing that by its fingerprint."""
        source = template.format(invariant.name)
        if source in self._pinned:
            return
        mark = support.fingerprint(eval(source, self._scope))
        assert mark is not None
        place = len(self.pins)
        self.pins.append(mark)
        self._pinned.add(source)
        self._checks[invariant.number].append(f"{source} is P[{place}] or pin({place}, {source})")

    def parameter(self, invariant: Invariant) -> Variable:
        """The variable in which native code is given a number, or an array object's address."""
        if invariant not in self.parameters:
            kind = type(invariant.value)
            if kind is int and not LEAST_INT <= invariant.value <= GREATEST_INT:
                self.assume("not -(1 << 63) <= {} < 1 << 63", invariant)
                raise Refusal("an integer does not fit in 64 bits")
            self.parameters[invariant] = Variable(INT64 if kind is np.ndarray else dtype_of(kind))
        return self.parameters[invariant]

    def spell(self, value: Value) -> str:
        """Source for a constant or an invariant. The user's text only ever goes in the table."""
        if isinstance(value, Invariant):
            return value.name
        if value is None or value is Ellipsis or type(value) is bool:
            return repr(value)
        if type(value) is int and LEAST_INT <= value <= GREATEST_INT:
            return f"({value})" if value < 0 else str(value)
        if value is UNBOUND:
            return "UNBOUND"
        if id(value) in self._objects:
            return self._objects[id(value)][0].name
        if type(value) is tuple:
            return "(" + "".join(f"{self.spell(item)}, " for item in value) + ")"
        if type(value) is slice:
            return f"slice{self.spell(parts_of(value))}"
        key = identity(value)
        if key not in self._spelled:
            self._spelled[key] = f"C[{len(self.constants)}]"
            self.constants.append(value)
        return self._spelled[key]

    def evaluate(self, source: str) -> Any:
        """An estimate's value at this entry."""
        for number in map(int, support.INVARIANT.findall(source)):
            self._note_consulted(number, self._scope[f"v{number}"])
        return eval(source, self._scope)

    def consult(self, count: Value) -> None:
        """Its value at this entry guides a choice, though the region is right for any."""
        if isinstance(count, Invariant):
            self._note_consulted(count.number, count.value)

    def _note_consulted(self, number: int, value: Any) -> None:
        if isinstance(value, int | np.integer):
            self.consulted[number] = int(value)

    def source(self, used: Iterable[str], estimate: str) -> str:
        """A module whose `enter` gives the invariants, or None if a guard fails."""
        given = [self._given(parameter) for parameter in self.parameters]
        formats = frame.exchange_format(variable.dtype for variable in self.parameters.values())
        conditions = [*self._distinctions(), "not reports_floating_point_errors()"]
        checks = defaultdict(list, {at: list(found) for at, found in self._checks.items()})
        for number, condition in self.assumed:
            checks[number] += [condition] if condition else []
        texts = [*used, *given, estimate, *conditions]
        texts += [condition for found in checks.values() for condition in found]
        needed = {*self._loads, *checks, *map(int, support.INVARIANT.findall(" ".join(texts)))}
        for number in reversed(range(len(self._sources))):
            if number in needed:
                needed.update(map(int, support.INVARIANT.findall(self._sources[number])))
        lines = []
        for number in sorted(needed):
            lines.append(f"v{number} = {self._sources[number]}")
            lines += [f"if not ({check}): return" for check in dict.fromkeys(checks[number])]
        lines += [f"if not ({condition}): return" for condition in conditions]
        lines.append(f"pack_into({formats!r}, words, 0, {', '.join(given)})")
        names = (f"v{n}" if n in needed else "None" for n in range(len(self._sources)))
        lines.append(f"return ({''.join(f'{name}, ' for name in names)})")
        quiet = "@np.errstate(divide='ignore', over='ignore', invalid='ignore')\n"
        return (
            f"{quiet * self._uses_numpy_scalars}def enter(cells, function, cursor, words):\n"
            + "".join(f"    {line}\n" for line in lines)
            + f"def estimate(V):\n    return {support.in_table(estimate)}\n"
        )

    def _source(self, template: str, parts: Iterable[Value]) -> str:
        return template.format(*map(self.spell, parts))

    def _define(
        self, source: str, template: str, parts: tuple[Value, ...], drift: Drift, is_load: bool
    ) -> Invariant:
        try:
            value = eval(source, self._scope)
        except Exception as error:
            raise Refusal(f"it raises {type(error).__name__}") from None
        paths = (part.path if isinstance(part, Invariant) else repr(part) for part in parts)
        path = template.format(*paths)[-200:]
        if type(value) not in NUMBERS:
            drift = Drift.STABLE
        elif is_load:
            self.hints[path] = value
            earlier = {repr(hints[path]) for hints in self._earlier if path in hints}
            changes = len(earlier - {repr(value)})
            drift = Drift.VARYING if changes >= _CAPTURES_UNTIL_VARYING else drift
            drift = max(drift, Drift.CHANGED) if changes else drift
        else:
            drift = max([drift, *(p.drift for p in parts if isinstance(p, Invariant))])
        found = Invariant(len(self._sources), value, path, drift)
        self._sources.append(source)
        self._scope[found.name] = value
        return found

    def _understood(self, found: Invariant) -> Value:
        value, kind, checks = found.value, type(found.value), self._checks[found.number]
        if value is None or value is Ellipsis or value is UNBOUND:
            checks.append(f"{found.name} is {self.spell(value)}")
            return value
        if id(value) in self._objects:
            first, understood = self._objects[id(value)]
            checks.append(f"{found.name} is {first.name}")
            return understood
        is_named = isinstance(value, ModuleType | type) or self.is_library(value)
        if is_named and support.fingerprint(value):
            self.pin(found)
            self._objects[id(value)] = found, value
            return value
        if kind in _BUILTIN_TYPES or kind is np.ndarray:
            checks.append(f"type({found.name}) is {kind.__name__}")
        else:
            self.pin(found, "type({})")
        if kind in NUMBERS or kind in (str, bytes):
            return found
        if (taken_apart := self._taken_apart(found)) is not None:
            return taken_apart
        understood = self._array(found) if kind is np.ndarray else found
        self._objects[id(value)] = found, understood
        return understood

    def _taken_apart(self, found: Invariant) -> Value:
        """An immutable object as its parts, or None."""
        value, kind = found.value, type(found.value)
        if isinstance(value, np.dtype) and value.isbuiltin:
            self._checks[found.number].append(f"{found.name} == {self.spell(value)}")
            return value
        if kind is tuple and len(value) <= _LONGEST_TUPLE:
            self._checks[found.number].append(f"len({found.name}) == {len(value)}")
            return tuple(self.load("{}[{}]", found, at) for at in range(len(value)))
        if kind is slice or kind is range:
            parts = tuple(self.load(f"{{}}.{part}", found) for part in ("start", "stop", "step"))
            return slice(*parts) if kind is slice else range_of(*parts)
        if kind is Zipped:
            return zip_of(self.load("{}[0]", found), self.load("{}[1]", found))
        if kind is Product:
            return grid_of(self.load("{}[0]", found))
        if kind is MethodType or kind is BuiltinMethodType:
            owner = self.load("{}.__self__", found)
            if type(getattr(value, "__func__", None)) is FunctionType:
                return bound_method(self.load("{}.__func__", found), owner)
            self._checks[found.number].append(
                f"{found.name}.__name__ == {self.spell(value.__name__)}"
            )
            return named_method(value.__name__, owner)
        return None

    def _array(self, found: Invariant) -> Value:
        array, name = found.value, found.name
        self._checks[found.number] += [
            f"{name}.dtype == {self.spell(array.dtype)}",
            f"{name}.ndim == {array.ndim}",
            f"{name}.flags.num & {_ACCESS} == {array.flags.num & _ACCESS}",
        ]
        if array.dtype.type not in NUMPY_NUMBERS or not (
            array.dtype.isnative and array.flags.aligned
        ):
            return found
        memory = Memory(owner=np.int64(-1 - found.number), given=found, serial=-1)
        for other in self.arrays:
            assert other.memory.given
            if np.may_share_memory(array, other.memory.given.value):
                memory.aliases.add(other.memory)
                memory.family.unite(other.memory.family)
        shape, strides = (self._layout(found, part) for part in ("shape", "strides"))
        pointer = Variable(INT64)
        self.prologue.append(Load(pointer, Address(self.parameter(found), frame.ARRAY_DATA)))
        base = Base(memory, array.dtype, shape, strides, pointer)
        self.arrays.append(Array.of(base, writeable=array.flags.writeable))
        return self.arrays[-1]

    def _layout(self, array: Invariant, part: str) -> tuple[Invariant, ...]:
        """An array's extents or its strides."""
        whole, path = self.derive(f"{{}}.{part}", array, may_raise=False), f"{array.path}.{part}"
        self.hints[path] = now = whole.value
        earlier = [hints.get(path, now) for hints in self._earlier if self._loosens]
        numbers = []
        for axis, value in enumerate(now):
            has_changed = any(len(each) == len(now) and each[axis] != value for each in earlier)
            self.is_loose |= has_changed
            drift = Drift.VARYING if has_changed else Drift.STABLE
            numbers.append(self.derive("{}[{}]", whole, axis, may_raise=False, drift=drift))
        return tuple(numbers)

    def _given(self, parameter: Invariant) -> str:
        name, value = parameter.name, parameter.value
        if type(value) is np.ndarray:
            return f"id({name})"
        return f"{name}.real, {name}.imag" if dtype_of(type(value)).kind == "c" else name

    def _distinctions(self) -> Iterable[str]:
        """Objects that were loaded as different ones must still be, if any may be written."""
        for kind in (np.ndarray, *sorted(self.written_types, key=str)):
            found = [each for each, _ in self._objects.values() if type(each.value) is kind]
            if len(found) > 1:
                yield f"len({{{', '.join(f'id({each.name})' for each in found)}}}) == {len(found)}"
        memories = [array.memory for array in self.arrays]
        if len(memories) > 1:
            allowed = frozenset(
                (memories.index(other), at)
                for at, memory in enumerate(memories)
                for other in memory.aliases
            )
            names = self.spell(tuple(memory.given for memory in memories))
            yield f"not overlap({names}, {self.spell(allowed)})"
