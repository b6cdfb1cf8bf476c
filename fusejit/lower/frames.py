"""Gives a stage its loop variables, its coordinates, and the guards that keep them in range."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fusejit.immutable import immutable
from fusejit.ir.expr import Expr
from fusejit.ir.index import ONE, ZERO, Conditions, Index, Var, as_index, within
from fusejit.ir.ranges import evaluate, holds
from fusejit.ir.rewrite import substitute
from fusejit.ir.simplify import ceildiv, modulo
from fusejit.lower.definitions import Definitions
from fusejit.lower.hardware import Hardware
from fusejit.lower.kernel_ir import LoopMode
from fusejit.schedule.domain import axis_extents, axis_values
from fusejit.schedule.nest import BLOCK_AXES, LANE, Axis, Loops, Member, Merge

# A loop along which a buffer slides starts early. How early is known only once all boxes are.
EARLIEST_START = -(1 << 20)


@immutable
class Extent:
    """One axis of what a stage computes: `size` coordinates from `origin`.

    With `unwrapped`, they run over that range and are taken modulo the stage's own extent.
    """

    origin: Index
    size: Index
    unwrapped: tuple[Index, Index] | None = None


@immutable
class Level:
    """One of a stage's loops. A bound one needs a `counter` only if it strides."""

    axis: Axis
    value: Index
    counter: Var | None
    hardware: str | None
    mode: LoopMode

    @property
    def accumulates(self) -> bool:
        """Whether iterations are combined within this kernel. Blocks' are left to the next."""
        return self.axis.reduces and self.hardware not in BLOCK_AXES


@dataclass(eq=False)
class Frame:
    """A stage in terms of its loop variables.

    `enclosing` are the counters of the loops around it. `early` says how many iterations before
    zero it starts in each of those along which a buffer slides. If `is_spread`, lowering chose
    its bindings. Its `edge_guards` are those of its `guards` that fail where its box passes the
    stage's edges. `leads` counts the idle points before some of its axes, by position.
    """

    member: Member
    loops: Loops
    enclosing: tuple[Var, ...] = ()
    outer_lets: frozenset[Var] = frozenset()
    early: Mapping[Var, int] = field(default_factory=dict)
    levels: tuple[Level, ...] = ()
    lets: list[Var] = field(default_factory=list)
    guards: list[Index] = field(default_factory=list)
    reduce_guards: list[Index] = field(default_factory=list)
    coordinates: tuple[Index, ...] = ()
    values: tuple[Expr, ...] = ()
    is_spread: bool = False
    edge_guards: list[Index] = field(default_factory=list)
    is_zeroed_outside: bool = False
    leads: Mapping[int, int] = field(default_factory=dict)

    def counters(self, depth: int) -> tuple[Var, ...]:
        """The counters of all loops around the place inside the first `depth` levels."""
        own = (level.counter for level in self.levels[:depth])
        return self.enclosing + tuple(counter for counter in own if counter is not None)


class LoopVariables:
    """Makes the variables of all of a kernel's frames, and remembers what they mean."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.definitions = Definitions()
        # The guards under which each variable's range holds.
        self.requirements: dict[Var, frozenset[Index]] = {}
        # For the inner variable of each merge: its outer one, and itself without the modulo.
        self.merges: dict[Var, tuple[Index, Index]] = {}

    def open_loops(self, frame: Frame, sizes: Sequence[Index], slid: Iterable[Axis]) -> list[Index]:
        """Make the loops of `frame` over `sizes`, and return its position in that box."""
        loops, stage = frame.loops, frame.member.definition
        stops = (*sizes, *(var.stop for var in stage.reduce_axes))
        own = loops.axes + loops.reduce_axes
        extents = axis_extents(
            loops, {axis: stops[k] + frame.leads.get(k, 0) for k, axis in enumerate(own)}
        )
        frame.levels = tuple(
            self._level(frame, axis, extents[axis], axis in slid) for axis in loops.order
        )

        def define(axis: Axis, value: Index, may_overrun: bool) -> Index:
            guards = (extents[axis] - value - 1,) if may_overrun else ()
            return self._define(frame, axis, value, (ZERO, extents[axis]), guards, axis.reduces)

        leaves = {level.axis: level.value for level in frame.levels}
        values = axis_values(loops, extents, leaves, define)
        for step in loops.history:
            if isinstance(step, Merge) and (inner := values[step.inner].atom) in frame.lets:
                assert isinstance(inner, Var)
                outer = values[step.outer]
                plain = values[step.whole] - outer * extents[step.inner]
                if inner not in plain.variables:
                    self.merges[inner] = outer, plain
        for k, lead in frame.leads.items():
            axis, value = own[k], values[own[k]] - lead
            values[axis] = self._define(
                frame, axis, value, (ZERO, stops[k]), (value,), axis.reduces
            )
        return [values[axis] for axis in own]

    def place(self, frame: Frame, extents: Sequence[Extent], at: Sequence[Index]) -> None:
        """Put the stage's point at position `at` of `extents`. `at` ends with its reduce axes."""
        stage, coordinates = frame.member.definition, []
        # Where one of these fails the point is outside the box, even if that is an edge too.
        in_box = frozenset(frame.guards)
        for var, extent, offset in zip(stage.axes, extents, at, strict=False):
            value, ends = extent.origin + offset, extent.unwrapped or (ZERO, var.stop)
            guards = within(value, *ends)
            coordinate = self._define(frame, var, value, ends, guards, False)
            if offset.variables:
                added = (g for g in guards if g in frame.guards and g not in in_box)
                frame.edge_guards += (guard for guard in added if not holds(guard))
            coordinates.append(modulo(coordinate, var.stop) if extent.unwrapped else coordinate)
        frame.coordinates = tuple(coordinates)
        values = (*coordinates, *at[len(stage.axes) :])
        point = dict(zip(stage.axes + stage.reduce_axes, values, strict=True))
        frame.values = substitute(stage.body, point)

    def _level(self, frame: Frame, axis: Axis, extent: Index, slid: bool) -> Level:
        loops, member = frame.loops, frame.member
        mode: LoopMode = "serial"
        if axis in loops.unrolled | loops.vectorized:
            mode = "unroll" if axis in loops.unrolled else "vector"
        bound = loops.bindings.get(axis)
        # The box of a local stage is already one thread's share.
        own_share = member.memory == "local" and not axis.reduces
        if bound is None or own_share or not self.hardware.has(bound):
            # A vector of one lane still joins the accesses inside it.
            if extent is ONE and not (mode == "vector" and self.hardware.target == "cuda"):
                return Level(axis, ZERO, None, None, mode)
            counter = Var(_name(frame, axis), extent, as_index(EARLIEST_START if slid else 0))
            if slid:
                self.requirements[counter] = frozenset([counter.index])
                (frame.reduce_guards if axis.reduces else frame.guards).append(counter.index)
            return Level(axis, counter.index, counter, None, mode)
        value, step = self.hardware.claim(bound, extent, member)
        stride = None
        if evaluate(extent) > evaluate(step):
            stride = Var(_name(frame, axis) + "_pass", ceildiv(extent, step))
            value += step * stride
        reduces = axis.reduces and bound not in BLOCK_AXES
        value = self._define(frame, axis, value, (ZERO, extent), (extent - value - 1,), reduces)
        return Level(axis, value, stride, bound, mode)

    def _define(
        self,
        frame: Frame,
        named_after: Axis | Var,
        value: Index,
        ends: tuple[Index, Index],
        guards: Conditions,
        reduces: bool,
    ) -> Index:
        needed = [guard for guard in guards if not holds(guard)]
        (frame.reduce_guards if reduces else frame.guards).extend(needed)
        if not value.variables or (isinstance(value.atom, Var) and not needed):
            return value
        var = Var(_name(frame, named_after), ends[1], ends[0])
        self.definitions.add(var, value)
        inherited = (self.requirements.get(other, ()) for other in value.variables)
        self.requirements[var] = frozenset(needed).union(*inherited)
        frame.lets.append(var)
        return var.index


def _name(frame: Frame, axis: Axis | Var) -> str:
    name = frame.loops.plain_name(axis) if isinstance(axis, Axis) else axis.name
    if frame.member.site is None or name == LANE:
        return name
    # A stage's own axis counts from the corner of its box, unlike the coordinate of that name.
    return f"{frame.member.name}_{'d' * (axis in frame.loops.axes)}{name}"
