"""Restates a recorded program so that each buffer is one array, and is only ever assigned whole.

A Dask array cannot be written, only replaced. So a write to a region becomes a stage that
chooses between the new and the old elements by position.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from fusejit.errors import FusejitError
from fusejit.frontend.recorder import Form, Key
from fusejit.frontend.tape.addressing import Region
from fusejit.frontend.tape.placement import unravel
from fusejit.interop.chunked.arrays import lazy_array
from fusejit.ir.expr import Expr, Scalar, select
from fusejit.ir.index import ZERO, Index, Var, dot, indices, within
from fusejit.ir.line import Line
from fusejit.ir.program import Array, Load, Loop, Stage, Step, Write, load, new_axes
from fusejit.ir.rewrite import rewrite
from fusejit.ir.simplify import floordiv, modulo


@dataclass(frozen=True, eq=False)
class Assignments:
    """`arrays` stand for whole buffers, or for any views of the NumPy arrays that are only read.

    Each of `tables` is an element of a NumPy array that moves with the loops, such as a number
    that changes on each step. It has become a scalar, in the slots after the program's own.
    """

    steps: tuple[Step, ...]
    arrays: Mapping[Region, Array]
    tables: tuple[Load, ...]


@lru_cache(maxsize=64)
def assignments(key: Key, constant_slots: frozenset[int]) -> Assignments:
    """`constant_slots` are the buffers that are NumPy arrays and are not written."""
    restater = _Restater(key, constant_slots)
    steps = restater.steps(key.program.steps, frozenset())
    return Assignments(steps, restater.arrays, tuple(restater.tables))


class _Restater:
    def __init__(self, key: Key, constant_slots: frozenset[int]) -> None:
        self.arrays: dict[Region, Array] = {}
        self.tables: dict[Load, int] = {}
        self._trace, self._regions = key.trace, key.regions
        self._constant_slots = constant_slots
        self._stages: dict[Stage, Stage] = {}

    def steps(self, steps: Sequence[Step], counters: frozenset[Var]) -> tuple[Step, ...]:
        restated: list[Step] = []
        for step in steps:
            match step:
                case Loop(counter, body):
                    restated.append(Loop(counter, self.steps(body, counters | {counter})))
                case Stage():
                    restated.append(self._stage(step, counters))
                case Write():
                    restated += self._write(step)
        return tuple(restated)

    def _stage(self, stage: Stage, counters: frozenset[Var]) -> Stage:
        def restate(node: Expr) -> Expr:
            if not isinstance(node, Load):
                return node
            if isinstance(node.source, Stage):
                return Load(self._stages[node.source], node.at, node.component)
            if node.source.temporary:
                return node
            region = self._regions[node.source.slot]
            array, form = self._buffer(region, stage.line)
            at = unravel(form, region.form, region.offset, node.at) if form else node.at
            element = load(array, at)
            is_table = region.slot in self._constant_slots and not element.children
            if not (is_table and element.variables and element.variables <= counters):
                return element
            number = self.tables.setdefault(element, len(self.tables))
            return Scalar(array.name, array.dtype, len(self._trace.scalars) + number)

        self._stages[stage] = replace(stage, body=rewrite(stage.body, restate))
        return self._stages[stage]

    def _write(self, write: Write) -> list[Step]:
        array, form, stage = write.array, None, self._stages[write.stage]
        if not array.temporary:
            region = self._regions[array.slot]
            array, form = self._buffer(region, stage.line)
        if not form and (write.at, stage.shape) == (stage.point, array.shape):
            return [Write(array, write.at, stage, write.component)]
        axes = new_axes(array.shape)
        at = indices(axes)
        equations = list(zip(at, write.at, strict=True)) if not form else []
        if form:
            size = form.dtype.itemsize
            written = dot(write.at, write.array.strides) + region.offset // size
            equations = [(dot(at, [stride // size for stride in form.strides]), written)]
        point, conditions = _solve(equations, stage)
        value = select(conditions, load(stage, point, write.component), load(array, at))
        whole = Stage("", axes, (value,), stage.line)
        return [whole, Write(array, at, whole)]

    def _buffer(self, region: Region, line: Line | None) -> tuple[Array, Form | None]:
        """The array that stands for a region, and its form if the region is some view of it."""
        slot = self._trace.slots[region.slot]
        whole = region if region.slot in self._constant_slots else Region(region.slot, slot.form, 0)
        form = whole.form
        if whole not in self.arrays:
            self.arrays[whole] = lazy_array(slot.name, form.dtype, form.shape)
        if region == whole:
            return self.arrays[whole], None
        if region.form.dtype != form.dtype or form.span != (0, form.size * form.dtype.itemsize):
            raise refusal(f"the bytes of '{slot.name}' are seen in another type or layout", line)
        return self.arrays[whole], form


def _solve(
    equations: Sequence[tuple[Index, Index]], stage: Stage
) -> tuple[list[Index], list[Index]]:
    """The point of `stage` at which each (element, written) pair is equal, and when there is one.

    Axes are found like digits: the one with the longest step first.
    """
    point: dict[Var, Index] = {}
    conditions: list[Index] = []
    for element, written in equations:
        rest, unknown = element - written, []
        for axis in stage.axes:
            step, last = written.separate(axis)[0].constant, axis.stop.constant - 1
            rest += axis.index * step
            if axis in point:
                rest -= point[axis] * step
            elif step and last:
                rest -= min(step, 0) * last
                unknown.append((axis, step, last))
        unknown.sort(key=lambda digit: -abs(digit[1]))
        for position, (axis, step, last) in enumerate(unknown, start=1):
            if abs(step) <= sum(abs(finer) * most for _, finer, most in unknown[position:]):
                raise refusal("the rows of a written view interleave", stage.line)
            digit, rest = floordiv(rest, abs(step)), modulo(rest, abs(step))
            point[axis] = digit if step > 0 else last - digit
            conditions += within(digit, 0, last + 1)
        conditions += within(rest, 0, 1)
    return [point.get(axis, ZERO) for axis in stage.axes], conditions


def refusal(cause: str, line: Line | None) -> FusejitError:
    where = f"{line}: " if line else ""
    return FusejitError(
        f"{where}{cause}, which cannot be done chunk by chunk. Do that outside the fused function."
    )
