"""Writes the Python that turns native values into objects, and puts them in the user's frames."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from types import CellType

from fusejit.frontend.capture.frames import Barrier, Frame, is_transient, resumed_operands
from fusejit.frontend.capture.guards import Guards
from fusejit.frontend.capture.values import (
    PYTHON_NUMBERS,
    TABLES,
    UNTOUCHED,
    Array,
    Built,
    Choice,
    Computed,
    Key,
    Lazy,
    Location,
    Memory,
    NewObject,
    Reduced,
    Selected,
    Value,
    inside,
    parts_of,
)
from fusejit.host import frame as layout
from fusejit.host.program import Exit, Operand, Variable


class Boxer:
    """Writes Python that makes objects of native values, as the body of a function of `run`.

    If arrays `escape`, Python may keep them, so their memory leaves its pool.
    """

    def __init__(self, guards: Guards, lists: dict[Location, Value], escape: bool = True) -> None:
        self._guards, self._lists, self._escape = guards, lists, escape
        self._outputs: dict[Variable, str] = {}
        self._objects: dict[object, int] = {}
        self._lines: list[str] = []

    @property
    def outputs(self) -> tuple[Variable, ...]:
        return tuple(self._outputs)

    def source(self, lines: Iterable[str]) -> str:
        names = "".join(
            f"{name}, {name}j, " if variable.dtype.kind == "c" else f"{name}, "
            for variable, name in self._outputs.items()
        )
        formats = layout.exchange_format(variable.dtype for variable in self._outputs)
        start = layout.EXCHANGE * layout.WORD
        unpack = [f"{names}= unpack_from({formats!r}, run.words, {start})"] if names else []
        return "\n".join([*unpack, *self._lines, *lines])

    def operand(self, operand: Operand | None) -> str:
        assert operand is not None
        if not isinstance(operand, Variable):
            return self._guards.spell(operand.item())
        name = self._outputs.setdefault(operand, f"o{len(self._outputs)}")
        return f"complex({name}, {name}j)" if operand.dtype.kind == "c" else name

    def box(self, value: Value) -> str:
        match value:
            case Computed(kind, variable):
                number = self.operand(variable)
                return number if kind in PYTHON_NUMBERS else f"np.{kind.__name__}({number})"
            case Reduced(_, loaded) | Lazy(stored=loaded):
                assert loaded is not None
                return self.box(loaded)
            case Array() | NewObject() | Selected():
                return self._object(value)
            case Built(template, parts):
                return template.format(*map(self.box, parts))
            case Choice(tag, options):
                *others, last = options.items()
                tests = [f"{self.box(v)} if {self.operand(tag)} == {at} else " for at, v in others]
                return f"({''.join(tests)}{self.box(last[1])})"
            case slice():
                return f"slice{self.box(parts_of(value))}"
        if type(value) is tuple:
            return "(" + "".join(f"{self.box(item)}, " for item in value) + ")"
        return "UNBOUND" if value is UNTOUCHED else self._guards.spell(value)

    def _object(self, value: Array | NewObject | Selected) -> str:
        """Each is made once, when it is first asked for, so that it keeps its identity."""
        if isinstance(value, Array) and value.is_owner is True:
            if value.memory.given:
                return value.memory.given.name
            return f"run.array({self.operand(value.memory.owner)}, {self._escape})"
        if value not in self._objects:
            if not self._objects:
                self._lines.append("made = {}")
            number = self._objects[value] = len(self._objects)
            if isinstance(value, NewObject):
                contents = self.box(self._lists[Location(value, Key.CONTENTS)])
                source = f"build({self.box(value.kind)}, {contents})"
            elif isinstance(value, Selected):
                source = value.template.format(
                    *(f"run.fetched({self.box(p)})" for p in value.parts)
                )
            else:
                source = self._view(value)
            self._lines.append(f"def make{number}(): return made.setdefault({number}, {source})")
        return f"make{self._objects[value]}()"

    def _view(self, array: Array) -> str:
        owner = f"run.array({self.operand(array.memory.owner)}, {self._escape})"
        address = f"{self.operand(array.base.pointer)} + {array.offset}"
        form = ", ".join(map(self.box, (array.dtype, array.shape, array.strides, array.writeable)))
        view = f"run.view({owner}, {address}, {form})"
        return (
            view
            if array.is_owner is False
            else f"{owner} if {self.box(array.is_owner)} else {view}"
        )


def describe(
    guards: Guards, frames: Sequence[Frame], values: dict[Location, Value], barrier: Barrier | None
) -> tuple[Exit, set[Memory]]:
    """The exit to this very point, and the memory that it needs.

    Its source stores what the region has assigned, and gives a `Point` for each frame. It may be
    interrupted and run again.
    """
    boxer, needed = Boxer(guards, values), []

    def box(value: Value) -> str:
        needed.append(value)
        return boxer.box(value)

    points, stores = [], []
    for depth, frame in enumerate(frames[: barrier.depth + 1] if barrier else frames):
        operands = resumed_operands(frame, depth, barrier)
        live, names = frame.live(operands), frame.script.variables
        own = [(str(at.key), v) for at, v in values.items() if at.owner is frame and at.key in live]
        variables = [(names.index(name), box(value)) for name, value in own]
        if not depth:
            stores += [(f"run.cells[{at}].cell_contents = t", source) for at, source in variables]
        at = frame.statement.positions
        parts = (
            frame.function.name,
            frame.statement.number,
            int(frame.stage),
            _mapping(variables if depth else ()),
            _mapping((at[node], box(v)) for node, v in operands if not is_transient(v)),
            _mapping((at[node], box(value)) for node, value in frame.stores),
            _mapping((loop.number, box(cursor)) for loop, cursor in frame.running().items()),
            frames[depth - 1].statement.positions[frame.call] if frame.call else None,
        )
        points.append(f"({', '.join(map(str, parts))}), ")
    for location, value in values.items():
        if store := _store(guards, location):
            stores.append((store, box(value)))
    # Everything is built before anything is stored.
    lines = [f"points = ({''.join(points)})", f"values = ({''.join(f'{s}, ' for _, s in stores)})"]
    lines += [f"if (t := values[{at}]) is not UNBOUND: {s}" for at, (s, _) in enumerate(stores)]
    memories = {v.memory for v in inside(tuple(needed), values) if isinstance(v, Array)}
    return Exit(boxer.source([*lines, "return points"]), boxer.outputs), memories


def _mapping(pairs: Iterable[tuple[int, str]]) -> str:
    return "{" + ", ".join(f"{key}: {source}" for key, source in pairs) + "}"


def _store(guards: Guards, location: Location) -> str | None:
    """The statement that puts `t` in a location outside the region."""
    owner, key = location
    if isinstance(owner, Frame | NewObject) or key in (Key.LENGTH, Key.LAST, Key.RESULT):
        return None
    if type(owner.value) is CellType:
        return f"{owner.name}.cell_contents = t"
    if type(owner.value) in (*TABLES, list):
        return f"{owner.name}[{guards.spell(key)}] = t"
    return f"setattr({owner.name}, {guards.spell(key)}, t)"
