"""Turns a trace into a program: a stage for each statement, and the writes that it needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fusejit.frontend.tape.addressing import Address, Addressing, Region
from fusejit.frontend.tape.operations import COPY, UNSET, At, Definition, Reader
from fusejit.frontend.tape.placement import place
from fusejit.frontend.tape.scans import with_scans_as_loops
from fusejit.frontend.tape.trace import Access, Part, Role, Statement, Trace
from fusejit.immutable import immutable
from fusejit.ir.expr import Apply, Const, Expr, Scalar, cast
from fusejit.ir.index import Var, as_index, indices
from fusejit.ir.line import Line
from fusejit.ir.program import Array, Loop, Program, Stage, Step, Write, load, new_axes, result_at


@immutable
class Translation:
    """`regions` says which bytes each of the program's arrays stands for, by `Array.slot`."""

    program: Program
    regions: tuple[Region, ...]


@dataclass
class _Value:
    """A buffer's whole contents, as the last component of a stage that stands in `steps`."""

    stage: Stage
    steps: list[Step]
    is_stored: bool = False


def translate(trace: Trace) -> Translation:
    return _Translator(with_scans_as_loops(trace)).translate()


class _Translator:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.addressing = Addressing(trace)
        self.counters: list[Var] = []
        # The steps since the last edge of a loop. Stages are visible only within them.
        self.steps: list[Step] = []
        self.values: dict[int, _Value] = {}
        # For each buffer made here, the loops around the statement that makes it.
        self.scopes: dict[int, tuple[Var, ...]] = {}
        self.named_views: dict[object, Stage] = {}
        self.written: dict[Array, int] = {}

    def translate(self) -> Translation:
        stretches = self._stretches(self.trace.parts)
        for slot in list(self.values):
            if self.trace.slots[slot].role is Role.KEPT:
                self._store(slot)
        steps = tuple(step for stretch in stretches for step in stretch)
        outputs = sorted((a for a in self.written if not a.temporary), key=self._output_rank)
        program = Program(self.trace.name, steps, tuple(outputs))
        return Translation(program, tuple(self.addressing.regions))

    def _output_rank(self, array: Array) -> tuple[int, int]:
        slot, returned = self.written[array], self.trace.returned
        if slot in returned:
            return 0, returned.index(slot)
        return self.trace.slots[slot].role, 0

    def _stretches(self, parts: Sequence[Part]) -> list[list[Step]]:
        """Lists of steps, which stay open so that a value can be stored when it proves needed."""
        stretches = [self._start_stretch()]
        for part in parts:
            if isinstance(part, Statement):
                self._statement(part)
                continue
            counter = Var("step", as_index(part.trips))
            self.counters.append(counter)
            body = tuple(step for stretch in self._stretches(part.body) for step in stretch)
            self.counters.pop()
            stretches += [[Loop(counter, body)], self._start_stretch()]
        return stretches

    def _start_stretch(self) -> list[Step]:
        self.steps = []
        self.named_views.clear()
        return self.steps

    def _statement(self, statement: Statement) -> None:
        target, line = statement.target, statement.line
        slot = self.trace.slots[target.slot]
        is_new = slot.role is not Role.STORED and target.slot not in self.scopes
        if is_new:
            self.scopes[target.slot] = tuple(self.counters)
        if statement.operation is UNSET:
            return
        is_whole = target.form is slot.form and not (target.offset or target.steps)
        is_value = is_whole and self.scopes.get(target.slot) == tuple(self.counters)
        stage = self._stage(statement, slot.name if is_value else "")
        if not (is_new and is_value):
            self.named_views.clear()
        if is_value:
            self.values[target.slot] = _Value(stage, self.steps)
            return
        self._store(target.slot)
        self.values.pop(target.slot, None)
        address = self.addressing.locate(target, self.counters)
        array = self.addressing.array(target, self.counters)
        if address.part:
            stage = self._with_other_part(stage, array, address, line)
        self._write(self.steps, target.slot, array, address.at(stage.point), stage)

    def _stage(self, statement: Statement, name: str) -> Stage:
        form = statement.target.form
        if statement.operation is COPY and not name and (same := self._stage_as_is(statement)):
            return same
        axes = new_axes(form.shape)
        readers = [self._reader(operand, statement.line) for operand in statement.operands]
        defined = statement.operation.define(indices(axes), form.shape, readers)
        if defined.reducer is None:
            defined = Definition((cast(defined.body[0], form.dtype),))
        stage = Stage(
            name, axes, defined.body, statement.line, defined.reduce_axes, defined.reducer
        )
        self.steps.append(stage)
        return stage

    def _stage_as_is(self, statement: Statement) -> Stage | None:
        """The stage that a copy would only repeat, if it can be written without one."""
        (source,), form = statement.operands, statement.target.form
        if not isinstance(source, Access) or source.offset or source.steps or source.alias:
            return None
        value = self.values.get(source.slot)
        is_whole = source.form is self.trace.slots[source.slot].form
        fits = source.form.shape == form.shape and source.form.dtype == form.dtype
        return value.stage if value and value.steps is self.steps and is_whole and fits else None

    def _with_other_part(
        self, stage: Stage, array: Array, address: Address, line: Line | None
    ) -> Stage:
        """Complex numbers with one part from `stage` and the other as it is in `array`."""
        axes = new_axes(stage.shape)
        at = indices(axes)
        new, old = result_at(stage, at), load(array, address.at(at))
        parts = [
            new if p == address.part else Apply(p, (old,), new.dtype) for p in ("real", "imag")
        ]
        whole = Stage("", axes, (Apply("complex", tuple(parts), array.dtype),), line)
        self.steps.append(whole)
        return whole

    def _reader(self, operand: Access | Const | int, line: Line | None) -> Reader:
        if isinstance(operand, Access):
            return self._named_reader(operand, line) or self._plain_reader(operand)
        if isinstance(operand, Const):
            return Reader((), lambda at: operand)
        name, dtype = self.trace.scalars[operand]
        return Reader((), lambda at: Scalar(name or f"c{operand}", dtype, operand))

    def _plain_reader(self, access: Access) -> Reader:
        address = self.addressing.locate(access, self.counters)
        value = self.values.get(access.slot)
        source: Array | Stage
        if value and value.steps is self.steps and not address.is_apart:
            source = value.stage
        else:
            self._store(access.slot)
            source = self.addressing.array(access, self.counters)

        def element(at: At) -> Expr:
            whole = result_at(source, address.at(at))
            return Apply(address.part, (whole,), access.form.dtype) if address.part else whole

        return Reader(access.form.shape, element)

    def _named_reader(self, access: Access, line: Line | None) -> Reader | None:
        """Reads a view that the user has named through a stage, so that it can be scheduled."""
        alias = access.alias
        if alias is None or access.steps or alias.form.dtype != access.form.dtype:
            return None
        placement = place(alias.form, access.form, access.offset - alias.offset)
        if placement is None:
            return None
        if (access.slot, alias) not in self.named_views:
            outer = Access(access.slot, alias.form, alias.offset, alias.parent, ())
            whole = self._reader(outer, line)
            axes = new_axes(alias.form.shape)
            named = Stage(alias.name, axes, (whole.at(indices(axes)),), line)
            self.named_views[access.slot, alias] = named
            self.steps.append(named)
        stage = self.named_views[access.slot, alias]
        return Reader(access.form.shape, lambda at: load(stage, placement.at(at)))

    def _store(self, slot: int) -> None:
        """See that a buffer's array holds its value."""
        value = self.values.get(slot)
        if value and not value.is_stored:
            value.is_stored = True
            array = self.addressing.whole(slot)
            self._write(value.steps, slot, array, value.stage.point, value.stage)

    def _write(self, steps: list[Step], slot: int, array: Array, at: At, stage: Stage) -> None:
        steps.append(Write(array, at, stage, len(stage.body) - 1))
        self.written[array] = slot
