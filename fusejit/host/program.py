"""The host IR: typed scalars, structured control flow, memory, launches and ways back to Python.

A variable is assigned in one place, unless it is the target of `Move`s, which join paths.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field, replace
from typing import Any, NamedTuple

import numpy as np

from fusejit.immutable import immutable

DType = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT64: DType = np.dtype(np.int64)


@immutable(eq=False)
class Variable:
    dtype: DType


Operand = Variable | np.generic

# The address of the run's words, which `frame` lays out.
FRAME = Variable(INT64)


_next_serial = itertools.count().__next__


class Family:
    """Arrays that may ever be the same memory. Those of two families never share a byte."""

    def __init__(self) -> None:
        self._parent, self.serial = self, _next_serial()

    @property
    def root(self) -> Family:
        found = self
        while found._parent is not found:
            found = found._parent
        return found

    def unite(self, other: Family) -> None:
        other.root._parent = self.root


@immutable(eq=False)
class Address:
    """`pointer + offset + sum(index * stride for index, stride in terms)`, in bytes."""

    pointer: Operand
    offset: int = 0
    terms: tuple[tuple[Operand, Operand], ...] = ()
    family: Family | None = None

    @property
    def operands(self) -> tuple[Operand, ...]:
        return (self.pointer, *(part for term in self.terms for part in term))


@immutable(eq=False)
class Exit:
    """Leaves the program. `source` is the Python that rebuilds the user's frames from `outputs`."""

    source: str
    outputs: tuple[Operand, ...]


@immutable(eq=False)
class Compute:
    """An operation of the scalar table, "cast", or one of `host.arithmetic`.

    A sum, a difference or a product that `is_bounded` is known not to wrap.
    """

    target: Variable
    op: str
    args: tuple[Operand, ...]
    is_bounded: bool = False


@immutable(eq=False)
class Move:
    """All of `sources` are read before any of `targets` is assigned."""

    targets: tuple[Variable, ...]
    sources: tuple[Operand, ...]


@immutable(eq=False)
class Load:
    target: Variable
    address: Address


@immutable(eq=False)
class Store:
    address: Address
    value: Operand


@immutable(eq=False)
class Guard:
    condition: Operand
    exit: Exit


@immutable(eq=False)
class Subscript:
    """`index` as counted from the start of an axis. It exits if the axis has no such element."""

    target: Variable
    index: Operand
    extent: Operand
    may_be_negative: bool
    exit: Exit


@immutable(eq=False)
class Call:
    """Runs the Python in `source`, which reads `outputs` and gives `results`.

    If it raises, or returns anything but True, the program leaves by `exit`.
    """

    source: str
    outputs: tuple[Operand, ...]
    results: tuple[Variable, ...]
    exit: Exit


@immutable(eq=False)
class Draw:
    """Draws a random number from a C function or, if it has an `exit`, from a Python callable."""

    target: Variable
    function: Operand
    args: tuple[Operand, ...]
    exit: Exit | None


@immutable(eq=False)
class Poll:
    """A few times a second, lets Python run its signal handlers, which may raise."""

    exit: Exit


@immutable(eq=False)
class Launch:
    """Runs the kernels of a segment, given its `key`, and its scalars and arrays by slot.

    Those arrays have `size` bytes in all, and the kernels take about `work` nanoseconds. On a GPU
    it can fail to start, and leaves by `exit`.
    """

    key: Any
    scalars: tuple[Operand, ...]
    pointers: tuple[Operand, ...]
    size: int = 0
    work: int = 0
    exit: Exit | None = None


@immutable(eq=False)
class If:
    """If it `tests_overlap`, `then` stores straight to an array and `otherwise` goes by a copy.

    `then` is also right if each byte that it both loads and stores is reached by one `Address`.
    """

    condition: Operand
    then: list[Step]
    otherwise: list[Step]
    tests_overlap: bool = field(default=False, kw_only=True)


@immutable(eq=False)
class Block:
    """A `Leave` with its label goes to its end."""

    body: list[Step]
    label: object = field(default_factory=object)


@immutable(eq=False)
class Leave:
    label: object


class Reach(NamedTuple):
    """On trip `t`, an access stays within the bytes from `low + t * step` to `high + t * step`."""

    low: Operand
    high: Operand
    step: Operand


class Sharing(NamedTuple):
    """If `condition` holds, threads may run trips of `body` in any order. One does so much `work`.

    Should a trip fail, what is `written` is put back, and the trips are run in order.
    """

    condition: Operand
    body: list[Step]
    work: int
    written: tuple[Reach, ...]


@immutable(eq=False)
class Loop:
    """Runs `body` with `counter` from 0 up to `count`, or without end if that is None.

    `typical_count` guides choices that affect only speed.
    """

    counter: Variable
    count: Operand | None
    body: list[Step]
    typical_count: float = 1
    sharing: Sharing | None = None


Step = (
    Compute
    | Move
    | Load
    | Store
    | Guard
    | Subscript
    | Call
    | Draw
    | Poll
    | Launch
    | If
    | Block
    | Leave
    | Loop
    | Exit
)


@immutable(eq=False)
class Program:
    """Every path through `body` ends in an `Exit`."""

    parameters: tuple[Variable, ...]
    body: list[Step]


def bodies(step: Step) -> tuple[list[Step], ...]:
    if isinstance(step, If):
        return step.then, step.otherwise
    return (step.body,) if isinstance(step, Block | Loop) else ()


def map_bodies(step: Step, change: Callable[[list[Step]], list[Step]]) -> Step:
    """The step, with `change` made to each list of steps that is directly inside it."""
    if isinstance(step, If):
        return replace(step, then=change(step.then), otherwise=change(step.otherwise))
    return replace(step, body=change(step.body)) if isinstance(step, Block | Loop) else step


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    """Each step, before those inside it."""
    for step in steps:
        yield step
        for body in bodies(step):
            yield from walk(body)


def assigned(step: Step) -> Sequence[Variable]:
    """The variables that the step itself writes."""
    match step:
        case Compute(target) | Load(target) | Subscript(target) | Loop(target) | Draw(target):
            return (target,)
        case Move(targets) | Call(results=targets):
            return targets
    return ()


def definitions_in(steps: Iterable[Step]) -> dict[Variable, Compute]:
    return {step.target: step for step in walk(steps) if isinstance(step, Compute)}


def callbacks(steps: Iterable[Step]) -> Iterator[Exit | Call]:
    """The exits and calls, each of which has Python source."""
    for step in walk(steps):
        if isinstance(step, Exit | Call):
            yield step
        if isinstance(step, Guard | Subscript | Call | Draw | Poll | Launch) and step.exit:
            yield step.exit


def is_leaf(body: Sequence[Step]) -> bool:
    """Whether a trip takes a short and fixed time."""
    return not any(isinstance(step, Loop | Launch | Call) for step in walk(body))
