"""The state of one capture: the code so far, what each location holds, and how to leave."""

from __future__ import annotations

import ast
import copy
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CellType
from typing import Any, Protocol

import numpy as np

from fusejit.frontend.capture import exits
from fusejit.frontend.capture.frames import Barrier, Frame, Target, resumed_operands
from fusejit.frontend.capture.guards import Guards
from fusejit.frontend.capture.support import Note, Request
from fusejit.frontend.capture.values import (
    GREATEST_INT,
    LEAST_INT,
    TABLES,
    Array,
    Closure,
    Computed,
    Drift,
    Invariant,
    Key,
    Lazy,
    Location,
    Memory,
    NewObject,
    Reduced,
    Refusal,
    Value,
    dtype_of,
    inside,
    next_serial,
)
from fusejit.frontend.python.script import UNBOUND, Statement
from fusejit.host.program import Compute, DType, Exit, Family, Guard, Operand, Step, Variable

# Past this, compiling would take longer than most programs run.
_MOST_OPERATIONS = 25_000

# The most elements of an array from outside whose values the guards compare.
MOST_COMPARED = 4096

# A file and a line of it.
Place = tuple[str, int]


class TooLarge(Exception):
    """Ends a whole capture. The argument tells the user why."""


class WritesFrozen(Exception):
    """The region writes an array whose values it took to be constant, and must be read again."""

    def __init__(self, path: str) -> None:
        self.path = path


class Tape(Protocol):
    """Array operations that have been recorded, and whose kernels are not yet in the code."""

    @property
    def is_empty(self) -> bool: ...
    def flush(self) -> None: ...
    def writes(self, memory: Memory) -> bool: ...
    def memories(self) -> set[Memory]: ...


@dataclass
class Findings:
    """What a capture has found out, all of which is forgotten with a discarded pass of a loop."""

    notes: list[Note] = field(default_factory=list)
    # Seconds of Python and NumPy that are spared, by the line and by source for how often.
    savings: dict[tuple[Place, str], float] = field(default_factory=lambda: defaultdict(float))
    # For the profile: the user's line of each step into Python, by the step's source.
    lines_of_steps: dict[str, Place] = field(default_factory=dict)
    # Arrays and lists from outside whose contents are assumed, and those that are written.
    frozen: set[object] = field(default_factory=set)
    written: set[object] = field(default_factory=set)
    is_exact: bool = True
    # Seconds to compile, for each family of segments that share a plan, with its lines.
    prices: dict[Hashable, tuple[frozenset[Place], float]] = field(default_factory=dict)
    # Whether the last loop that was read gets to its next trip without an exit.
    comes_round: bool = False

    def copy(self) -> Findings:
        return Findings(**{name: copy.copy(value) for name, value in vars(self).items()})


InlineCall = Callable[
    ["Capture", Invariant | Closure, Sequence[Value], Mapping[str, Value], ast.expr], Value
]


class Capture:
    """`inline_call` reads one of the user's functions. It is passed in to avoid an import circle.

    `changing` names the root frame's variables that loops around the region assign, and the paths
    of arrays that the region is known to write.
    """

    def __init__(
        self,
        guards: Guards,
        root: Frame,
        inline_call: InlineCall,
        changing: set[str],
        request: Request,
    ) -> None:
        self.guards, self.inline_call = guards, inline_call
        self.stops_at_loops = request.stops_at_loops
        self.insists, self.on_device = request.insists, request.on_device
        self.frames = [root]
        self.root_loop = request.statement if request.is_loop else None
        self._loops_at_start = [request.statement] * request.is_loop
        self._loops_at_start += request.statement.loops_around()
        self.values: dict[Location, Value] = {}
        self.code: list[Step] = []
        self.targets: list[Target] = []
        self.findings = Findings()
        self.tape: Tape | None = None
        self.barrier: Barrier | None = None
        # What the code so far has worked out, on every path to here.
        self.known: dict[Hashable, Any] = {}
        # By the form of their arrays: the number of each pool of memory, and its family.
        self.pools: dict[Hashable, tuple[int, Family]] = {}
        # What library calls have given for sample arguments.
        self.trials: dict[Hashable, Any] = {}
        # The number by which a `Choice` knows each kind of value.
        self.tags: dict[object, int] = {}
        self._literals: dict[Statement, set[int]] = defaultdict(set)
        # Source for how often this point is reached, for each trip of the region.
        self.frequency = "1"
        # The divisors of remainders, which tell how often a test of one holds.
        self.periods: dict[ast.AST, Value] = {}
        # How many times over the loops around this point have been unrolled.
        self.copies = 1
        # Counts the writes to arrays that already had values.
        self.writes = 0
        # What the locations that have been read held on entry.
        self.initial: dict[Location, Value] = {}
        self._changing = changing
        self._exit: tuple[Exit, set[Memory]] | None = None
        self._holding: list[list[Value]] = []
        self._operations = 0
        # The work of all passes: expressions read, launches made, and elements of samples.
        self.expressions = self.launches = self.sampled_elements = 0
        self._most_expressions = request.most_expressions

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def place(self) -> Place:
        return self.frame.script.code.co_filename, self.frame.statement.node.lineno

    @property
    def literals(self) -> set[int]:
        """The identities of the numbers written in this statement, which kernels may compile in.

        One that came from elsewhere is a parameter, so that all calls of a helper share kernels.
        """
        return self._literals[self.frame.statement]

    @property
    def ignores_errors(self) -> bool:
        """Whether an `np.errstate` within the region is in force, which a step would not see."""
        return any(frame.quiet_blocks for frame in self.frames)

    @property
    def is_in_inner_loop(self) -> bool:
        """Whether a loop or a comprehension has begun within the region, and is under way."""
        own, *others = ([*frame.statement.loops_around()] for frame in self.frames)
        return bool(self.barrier or any(others) or own[:1] != self._loops_at_start[:1])

    def spend(self, seconds: float, times: str | None = None, place: Place | None = None) -> None:
        """Note an operation that would take Python this long, which compiled code then spares."""
        frequency = f"{self.frequency}*{times}" if times else self.frequency
        self.findings.savings[place or self.place, frequency] += seconds
        self._operations += 1
        if self._operations > _MOST_OPERATIONS:
            raise TooLarge("it unrolls to too many operations")

    def count_expression(self, expected: int = 1) -> None:
        """It gives up at once if the `expected` ones cannot be afforded."""
        self.expressions += 1
        if self.expressions + expected - 1 > self._most_expressions:
            self.expressions = int(self._most_expressions) + 1
            raise TooLarge("reading it would take longer than it can spare")

    def note(self, reason: str, is_exit: bool, needs_constant: bool = False) -> None:
        self.findings.notes.append(
            Note(*self.place, reason, is_exit, self.frames[0].statement.number, needs_constant)
        )

    # Code

    def emit(self, step: Step) -> None:
        self.code.append(step)

    @contextmanager
    def emitting(self, code: list[Step], times: str | None = None) -> Iterator[None]:
        """Add to code that runs conditionally, about `times` as often as this."""
        outer, known, self.code = self.code, len(self.known), code
        try:
            with self.weighing(times):
                yield
        finally:
            self.code = outer
            self.forget(known)

    @contextmanager
    def weighing(self, times: str | None) -> Iterator[None]:
        frequency = self.frequency
        self.frequency = frequency if times in (None, "1") else f"{frequency}*{times}"
        try:
            yield
        finally:
            self.frequency = frequency

    def forget(self, known: int) -> None:
        """Keep only the first so many entries of `known`."""
        while len(self.known) > known:
            self.known.popitem()

    def compute(self, op: str, dtype: DType, *args: Operand, is_bounded: bool = False) -> Variable:
        key = (
            op,
            dtype,
            is_bounded,
            *(a if isinstance(a, Variable) else (a.dtype, a.tobytes()) for a in args),
        )
        if key not in self.known:
            self.known[key] = Variable(dtype)
            self.emit(Compute(self.known[key], op, args, is_bounded))
        found: Variable = self.known[key]
        return found

    def operand(self, number: Value) -> Operand:
        number = self.loaded(number)
        if isinstance(number, Computed):
            return number.variable
        if isinstance(number, Invariant):
            return self.guards.parameter(number)
        if type(number) is int and not LEAST_INT <= number <= GREATEST_INT:
            raise Refusal("an integer does not fit in 64 bits")
        constant: np.generic = dtype_of(type(number)).type(number)
        return constant

    def loaded(self, value: Value) -> Value:
        """A kernel's scalar result, after launching the kernel if need be, or else `value`."""
        if not isinstance(value, Reduced):
            return value
        if value.loaded is None:
            with self.holding(value):
                self.flush()
        return value.loaded

    # Leaving

    def exit(self) -> Exit:
        """An exit from which Python can go on, perhaps to an earlier point that it can redo."""
        if self._exit is None:
            assert self.tape is None or self.tape.is_empty
            self._exit = exits.describe(self.guards, self.frames, self.values, self.barrier)
        return self._exit[0]

    def forget_exit(self) -> None:
        """Something has been done that Python must not do again, or paths have met."""
        self._exit = None

    def guard(self, condition: Operand) -> None:
        if ("guard", condition) not in self.known:
            self.emit(Guard(condition, self.exit()))
            self.known["guard", condition] = True

    def flush(self) -> None:
        if self.tape is not None and not self.tape.is_empty:
            self.tape.flush()

    def force(self, *spared: Value) -> None:
        """Store the lazy arrays that statements hold, before anything changes what they read."""
        for frame in self.frames:
            for _, value in (*frame.operands, *frame.stores):
                if isinstance(value, Lazy) and not any(value is each for each in spared):
                    value.force()

    def settle(self) -> None:
        """Put all work so far in the code."""
        self.force()
        self.flush()

    @contextmanager
    def repeatable(self, oldest: NewObject | None = None) -> Iterator[None]:
        """Runs code that Python would start again after an exit, such as a comprehension.

        It may change `oldest`, and whatever it makes itself.
        """
        frame, outer, scope = self.frame, self.barrier, self.frame.scope
        self.force()
        serial = oldest.serial - 1 if oldest else next_serial()
        self.barrier = outer or Barrier(len(self.frames) - 1, len(frame.operands), serial)
        frame.scope = dict(scope)
        try:
            yield
        finally:
            frame.scope = scope
        # A refusal passes with the barrier still up, since its exit must be to the start.
        self.barrier = outer

    # Locations

    def read(self, location: Location) -> Value:
        if location in self.values:
            return self.values[location]
        return self.at_entry(location)

    def at_entry(self, location: Location) -> Value:
        if location not in self.initial:
            self.initial[location] = self._load(*location)
        return self.initial[location]

    def write(self, location: Location, value: Value) -> None:
        owner = location.owner
        if isinstance(owner, Frame):
            if self.barrier and self.frames.index(owner) <= self.barrier.depth:
                self.will_have_effect()
        elif isinstance(owner, NewObject):
            self._will_change(owner)
        else:
            self.will_have_effect()
            self.guards.written_types.add(type(owner.value))
        self.values[location] = value

    def will_have_effect(self) -> None:
        """Refuses within code that Python would run again after an exit."""
        if self.barrier:
            raise Refusal("a comprehension, a constructor or an operator has side effects")

    def _will_change(self, owner: NewObject | Memory) -> None:
        if self.barrier and owner.serial <= self.barrier.serial:
            self.will_have_effect()

    def will_write(self, memory: Memory) -> None:
        self._will_change(memory)
        for other in self.findings.frozen:
            if isinstance(other, Memory) and other.given and other.may_alias(memory):
                raise WritesFrozen(other.given.path)
        self.findings.written.add(memory)
        self.writes += 1

    def frozen(self, memory: Memory) -> Invariant | None:
        """The array from outside that a memory is, if it can be assumed to keep its values."""
        given, written = memory.given, self.findings.written
        if given is None or given.path in self._changing or self.on_device:
            return None
        if any(isinstance(m, Memory) and m.may_alias(memory) for m in written):
            return None
        self.findings.frozen.add(memory)
        return given

    def contents(self, memory: Memory) -> Any:
        """The values of a frozen array, which the guards then compare, or None."""
        if (given := self.frozen(memory)) is None:
            return None
        self.guards.assume("{}.shape == {}", given, given.value.shape)
        self.guards.assume("{}.tobytes() == {}", given, given.value.tobytes())
        return given.value

    def live(self) -> dict[Location, Value]:
        """The locations that may still be read."""
        names = {
            frame: frame.live(resumed_operands(frame, depth, self.barrier))
            for depth, frame in enumerate(self.frames)
        }
        return {
            at: value
            for at, value in self.values.items()
            if not isinstance(at.owner, Frame) or at.key in names.get(at.owner, ())
        }

    def held(self) -> tuple[Value, ...]:
        return (*map(tuple, self._holding), *(frame.held() for frame in self.frames))

    @contextmanager
    def holding(self, *values: Value) -> Iterator[list[Value]]:
        """Keep values alive that no variable or operand has. More can be added to the list."""
        found = list(values)
        self._holding.append(found)
        try:
            yield found
        finally:
            self._holding.pop()

    def reachable(self, with_held: bool = True) -> Iterator[Value]:
        """From the frames and the heap, and if `with_held` from what capture itself is holding."""
        roots = [v for at, v in self.live().items() if not isinstance(at.owner, NewObject)]
        held = self.held() if with_held else tuple(frame.held() for frame in self.frames)
        return inside((*roots, held), self.values)

    def memories_in_use(self) -> set[Memory]:
        """Those that the code from here on, or the way out of it, may read."""
        self.exit()
        assert self._exit is not None
        found = {value.memory for value in self.reachable() if isinstance(value, Array)}
        return found | self._exit[1] | (self.tape.memories() if self.tape else set())

    def _load(self, owner: Any, key: Any) -> Value:
        load = self.guards.load
        if isinstance(owner, Frame):
            if owner is not self.frames[0]:
                return UNBOUND
            drift = Drift.CHANGED if key in self._changing else Drift.STABLE
            return load("contents(cells[{}])", owner.script.variables.index(key), drift=drift)
        if type(owner.value) is CellType:
            return load("contents({})", owner)
        if type(owner.value) in TABLES:
            return load("{}.get({}, UNBOUND)", owner, key)
        if key is Key.LENGTH:
            return load("len({})", owner)
        if key is Key.LAST:
            return load("{0}[-1] if {0} else UNBOUND", owner)
        if type(owner.value) is list:
            return load("{}[{}]", owner, key)
        return load("getattr({}, {}, UNBOUND)", owner, key)
