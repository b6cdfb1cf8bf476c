"""Where accesses lie among the GPU's vectors, and how early a loop starts to line up with them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from fusejit.ir.index import Index, Var, dot
from fusejit.ir.program import VECTOR_BYTES, Array, Write, loads
from fusejit.ir.ranges import evaluate
from fusejit.ir.simplify import specialise, substitute
from fusejit.lower.centre import straighten
from fusejit.lower.definitions import Definitions
from fusejit.lower.kernel_ir import Storage
from fusejit.schedule.domain import axis_extents
from fusejit.schedule.nest import BLOCK_AXES, Axis, Loops, Member, Merge, Split

MOST_CHANNELS = 4


def alignment(storage: Storage, address: Index, definitions: Definitions) -> tuple[int, int]:
    """`(m, r)` such that the element lies `r` past a multiple of `m` elements in memory."""
    known = specialise(definitions.expand(address))
    period = math.gcd(*(k for _, k in known.terms), VECTOR_BYTES // storage.dtype.itemsize)
    return period, phase_of(storage.array) + known.constant


def phase_of(array: Array | None) -> int:
    """By how many elements its first lies past the start of a vector."""
    return array.phase // array.dtype.itemsize if array else 0


def vector_axes(loops: Loops) -> Iterator[tuple[int, int]]:
    """The position of each of a stage's own axes that is cut into vectors, and their lanes.

    Of a row that is merged with its channels, that is the row's.
    """
    own = loops.axes + loops.reduce_axes
    splits = [step for step in loops.history if isinstance(step, Split) and not step.by_parts]
    sources = {step.inner: step.whole for step in splits}
    sources |= {step.whole: step.outer for step in loops.history if isinstance(step, Merge)}
    for step in splits:
        if step.inner in loops.vectorized:
            axis = step.whole
            while axis in sources:
                axis = sources[axis]
            if axis in own:
                yield own.index(axis), step.count


def source_lead(member: Member, position: int, lanes: int, origin: int = 0) -> int:
    """How far before `origin` a vector starts, in the first array that is read along an axis."""
    stage = member.definition
    sources = ((n.source, n.at) for n in loads(stage.body) if isinstance(n.source, Array))
    return _lead(sources, (stage.axes + stage.reduce_axes)[position], lanes, origin)


def _lead(
    accesses: Iterable[tuple[Array, Sequence[Index]]], along: Var, lanes: int, origin: int = 0
) -> int:
    for array, at in accesses:
        address = dot((straighten(index, lambda _: True) for index in at), array.strides)
        step = address.slope(along)
        if step is not None and step.is_constant and 0 < step.constant <= MOST_CHANNELS:
            start = phase_of(array) + specialise(address).constant
            leads = (n for n in range(lanes) if (start + step.constant * (origin - n)) % lanes == 0)
            return next(leads, 0)
    return 0


def root_leads(root: Member, storage: Sequence[Write]) -> dict[int, int]:
    """By position of axis: how many idle points come first, so that vectors start aligned.

    Stores decide, since a tile can realign a load. A reduction stores too seldom to matter.
    """
    stage, leads = root.definition, {}
    own = dict(zip(root.stage.axes, stage.point, strict=False))
    stores = [
        (w.array, [substitute(i, own) for i in w.at]) for w in storage if w.stage is root.stage
    ]
    is_long = not all(axis.stop.is_constant for axis in stage.reduce_axes)
    for position, lanes in vector_axes(root.loops):
        if is_long:
            lead = source_lead(root, position, lanes)
        else:
            lead = _lead(stores, (stage.axes + stage.reduce_axes)[position], lanes)
        if lead and _has_room(root, {position: lead}):
            leads[position] = lead
    return leads


def _has_room(root: Member, leads: Mapping[int, int]) -> bool:
    """Whether the longer axis takes at most more blocks, and no more threads or partial results."""
    loops, stage = root.loops, root.definition
    own = loops.axes + loops.reduce_axes
    stops = [var.stop for var in stage.axes + stage.reduce_axes]
    before = axis_extents(loops, dict(zip(own, stops, strict=True)))
    after = axis_extents(loops, {a: stops[k] + leads.get(k, 0) for k, a in enumerate(own)})

    def may_grow(axis: Axis) -> bool:
        return loops.bindings.get(axis) in BLOCK_AXES and not axis.reduces

    return all(may_grow(a) or evaluate(before[a]) == evaluate(after[a]) for a in loops.order)
