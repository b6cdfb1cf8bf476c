"""What each stage costs, reads and prefers as a loop order, whatever its placement."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fusejit.autoschedule.footprints import is_short, trend
from fusejit.ir.bins import binned_term
from fusejit.ir.expr import Apply, Expr, Position, Select
from fusejit.ir.index import ONE, Binary, Index, Max, Min, Mod, Var, indices
from fusejit.ir.program import Array, Load, Stage, Write
from fusejit.ir.ranges import evaluate, fails, holds
from fusejit.ir.rewrite import post_order, walk
from fusejit.ir.simplify import substitute
from fusejit.scalars import cost
from fusejit.schedule.inlining import MOST_UNROLLED_TERMS
from fusejit.schedule.state import StageState


@dataclass(eq=False)
class Profile:
    """`cost` is that of one element, in additions, and `nodes` the size of its code.

    `weight` adds the cost of the stages that only this one needs, each at one place: they are
    *private*, and go wherever it goes. `tests` are the indices used as conditions or as data.
    `strides` say how far each variable moves in the memory that lies behind the stage.
    A stage that `is_histogram` takes each term straight to its bin, with no loop over bins.
    It `is_shifted` if it or a stage before it reads at other points than its own, and
    `has_borders` if that is by a wrap, a clamp or a test.
    """

    stage: Stage
    writes: list[Write]
    loads: list[Load] = field(default_factory=list)
    tests: list[Index] = field(default_factory=list)
    cost: float = 0
    nodes: int = 0
    weight: float = 0
    is_private: bool = False
    is_histogram: bool = False
    is_shifted: bool = False
    has_borders: bool = False
    strides: dict[Var, float] = field(default_factory=dict)

    @property
    def terms(self) -> int:
        return self.stage.terms

    @property
    def loops(self) -> tuple[Var, ...]:
        """The variables for whose every value the body is evaluated."""
        return (
            self.stage.reduce_axes
            if self.is_histogram
            else self.stage.axes + self.stage.reduce_axes
        )

    @property
    def is_reflection(self) -> bool:
        """Whether the stage only pads another by reflection, perhaps in a wider dtype."""
        value = self.stage.body[0]
        value = value.args[0] if isinstance(value, Apply) and value.op == "cast" else value
        if self.stage.reducer or not isinstance(value, Load):
            return False
        return any(trend(index) is None and not index.lookups for index in value.at) and any(
            isinstance(atom, Min) for index in value.at for atom in index.atoms
        )

    @property
    def has_long_reduction(self) -> bool:
        """Whether the stage has reduce loops that inlining would not write out."""
        return not self.is_window or self.terms > MOST_UNROLLED_TERMS

    @property
    def is_window(self) -> bool:
        """Whether the number of terms stays the same when the arrays grow."""
        return all(axis.stop.is_constant for axis in self.stage.reduce_axes)

    @property
    def order(self) -> tuple[int, ...]:
        """Positions of the axes, from the slowest in memory to the fastest."""
        return self._by_stride(self.stage.axes)

    @property
    def reduce_order(self) -> tuple[int, ...]:
        return self._by_stride(self.stage.reduce_axes)

    @property
    def reduces_innermost(self) -> bool:
        """Whether neighbours in memory are combined, as in a sum along rows."""
        return self.innermost in self.stage.reduce_axes

    @property
    def innermost(self) -> Var | None:
        """The long axis, reduced or not, that is fastest in memory."""
        variables = [v for v in self.stage.axes + self.stage.reduce_axes if not is_short(v.stop)]
        return variables[self._by_stride(variables)[-1]] if variables else None

    @property
    def channels(self) -> list[int]:
        """The short axes that are interleaved with the innermost long one."""
        axes, step = self.stage.axes, self.strides.get(self.innermost, 0) if self.innermost else 0
        short = (at for at in self.order if axes[at].stop is not ONE and is_short(axes[at].stop))
        return [at for at in short if 0 < self.strides.get(axes[at], 0) < step]

    def loads_at(self, point: Mapping[Var, Index]) -> list[Load]:
        """The loads that remain once the stage's variables have the values in `point`."""

        def chosen(node: Expr) -> tuple[Expr, ...]:
            if isinstance(node, Select):
                conditions = [substitute(condition, point) for condition in node.conditions]
                if all(map(holds, conditions)):
                    return (node.then,)
                if any(map(fails, conditions)):
                    return (node.otherwise,)
            return node.children

        if not self.tests:
            return self.loads
        return [node for node in post_order(self.stage.body, chosen) if isinstance(node, Load)]

    def _by_stride(self, variables: Sequence[Var]) -> tuple[int, ...]:
        """Variables that move nothing keep their places; those of one value go first."""
        single = [p for p, var in enumerate(variables) if var.stop is ONE]
        others = [p for p in range(len(variables)) if p not in single]
        moving = [p for p in others if self.strides.get(variables[p])]
        ranked = iter(sorted(moving, key=lambda p: -self.strides[variables[p]]))
        return (*single, *(next(ranked) if p in moving else p for p in others))


Uses = dict[Stage, list[tuple[Profile, Load]]]


def profiles(stages: Sequence[StageState], has_direct_bins: bool) -> dict[Stage, Profile]:
    """A profile for each stage of one block, by the stage that loads refer to."""
    found = {state.stage: Profile(state.definition, []) for state in stages}
    for write in stages[0].block.writes:
        found[write.stage].writes.append(write)
    for profile in found.values():
        profile.is_histogram = has_direct_bins and _is_histogram(profile)
        _measure(profile)
        profile.strides = _strides(profile, found)
        _trace_shifts(profile, [found[source] for source in profile.stage.producers])
    _weigh(found)
    return found


def _is_histogram(profile: Profile) -> bool:
    stage = profile.stage
    is_shaped = len(stage.axes) == 1 and not profile.is_window
    return is_shaped and all(binned_term(value, stage.axes[0]) for value in stage.body)


def _measure(profile: Profile) -> None:
    for node in walk(profile.stage.body):
        profile.cost += _own_cost(node)
        profile.nodes += isinstance(node, Apply | Load | Select)
        if isinstance(node, Load):
            profile.loads.append(node)
        elif isinstance(node, Select | Position):
            profile.tests += node.indices
    # One load is free: a stored value has to be loaded too.
    profile.cost += max(len(profile.loads) - 1, 0) + bool(profile.stage.reducer)
    if not profile.has_long_reduction:
        profile.cost *= profile.terms
        profile.nodes *= profile.terms


def _trace_shifts(profile: Profile, producers: Sequence[Profile]) -> None:
    own = {*indices(profile.loops)}
    moved = [i for node in profile.loads for i in node.at if i.variables and i not in own]
    is_bent = any(isinstance(atom, Mod | Min | Max) for index in moved for atom in index.atoms)
    profile.has_borders = is_bent or bool(profile.tests) or any(p.has_borders for p in producers)
    profile.is_shifted = bool(moved) or any(p.is_shifted for p in producers)


def _own_cost(node: Expr) -> float:
    if isinstance(node, Apply):
        return cost(node.op, node.args[0].dtype)
    is_nonlinear = any(isinstance(atom, Binary) for index in node.indices for atom in index.factors)
    return isinstance(node, Select) + is_nonlinear / 2


def _strides(profile: Profile, found: dict[Stage, Profile]) -> dict[Var, float]:
    """Those of the stage's write or, failing that, of the load that spans most of its axes."""
    accesses: list[tuple[Array | Stage, tuple[Index, ...]]] = [
        (node.source, node.at) for node in sorted(profile.loads, key=lambda n: -len(n.variables))
    ]
    if profile.writes and not profile.has_long_reduction:
        accesses.insert(0, (profile.writes[0].array, profile.writes[0].at))
    strides: dict[Var, float] = {}
    for source, at in accesses[:1]:
        if isinstance(source, Array):
            steps: list[float] = [abs(evaluate(stride)) for stride in source.strides]
        else:
            steps = [found[source].strides.get(axis, 0) for axis in found[source].stage.axes]
        for index, step in zip(at, steps, strict=True):
            for var, slope in line.slopes.items() if (line := trend(index)) else ():
                strides[var] = strides.get(var, 0) + abs(slope) * step
    return strides


def _weigh(found: dict[Stage, Profile]) -> None:
    """Adds the cost of each private stage to the `weight` of its owner, which is not private."""
    uses: Uses = {stage: [] for stage in found}
    owners: dict[Profile, Profile] = {}
    for stage, profile in reversed(found.items()):
        readers = {owners[reader] for reader, _ in uses[stage]}
        profile.is_private = (
            len(readers) == 1
            and not (profile.writes or profile.has_long_reduction)
            and all(_reads_once(reader, node, len(uses[stage])) for reader, node in uses[stage])
        )
        owners[profile] = readers.pop() if profile.is_private else profile
        owners[profile].weight += profile.cost
        for node in profile.loads:
            if isinstance(node.source, Stage):
                uses[node.source].append((profile, node))
    users = {found[stage]: {owners[reader] for reader, _ in uses[stage]} for stage in found}
    for profile in found.values():
        if not profile.is_private and _has_loads_in_common(profile, uses, users):
            profile.weight -= len(profile.loads) - 1


def _has_loads_in_common(
    profile: Profile, uses: Uses, users: Mapping[Profile, set[Profile]]
) -> bool:
    """Whether its users load all that it does, as for `a * b` beside `a * a` and `b * b`."""

    def shares_load(other: Profile, node: Load) -> bool:
        is_cheap = other.cost <= 1 and _is_pointwise(other, node)
        return other is not profile and is_cheap and users[other] == users[profile]

    return bool(profile.loads) and all(
        isinstance(node.source, Stage)
        and _is_pointwise(profile, node)
        and any(shares_load(*use) for use in uses[node.source])
        for node in profile.loads
    )


def _is_pointwise(reader: Profile, node: Load) -> bool:
    return node.at == indices(reader.loops)


def _reads_once(reader: Profile, node: Load, load_count: int) -> bool:
    """Whether all such loads together read each element once for each element of the owner."""
    variables = reader.loops
    if load_count > 1:
        return _is_pointwise(reader, node)
    return len(node.at) >= len(variables) and all(
        var in node.variables or evaluate(var.stop) == 1 for var in variables
    )
