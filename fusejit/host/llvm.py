"""Scalar steps and control flow of the host IR, as LLVM."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from fusejit.codegen.quick_builder import QuickBuilder
from fusejit.host import frame
from fusejit.host.arithmetic import compute, constant
from fusejit.host.program import (
    Address,
    Block,
    Compute,
    DType,
    Exit,
    Family,
    Guard,
    If,
    Leave,
    Load,
    Loop,
    Move,
    Operand,
    Step,
    Store,
    Subscript,
    Variable,
    assigned,
    is_leaf,
    walk,
)
from fusejit.host.work import work_of
from fusejit.scalars.llvm import llvm_type

WORD, BYTE = ir.IntType(64), ir.IntType(8)
_ONE = WORD(1)


class Function:
    """Emits scalar steps and control flow into one LLVM function."""

    on_gpu = False

    def __init__(self, function: ir.Function, steps: Sequence[Step], tags: dict[Any, Any]) -> None:
        self.function, self.tags = function, tags
        self._allocas = ir.IRBuilder(function.append_basic_block())
        self.builder = QuickBuilder(function.append_basic_block())
        self._allocas.position_before(self._allocas.branch(self.builder.block))
        self.values: dict[Variable, ir.Value] = {}
        # A loop that has been copied assigns each of its variables twice.
        counts = Counter(variable for step in walk(steps) for variable in assigned(step))
        moved = (v for step in walk(steps) if isinstance(step, Move) for v in step.targets)
        shared = dict.fromkeys([*moved, *(v for v, count in counts.items() if count > 1)])
        self._cells = {variable: self.alloca(llvm_type(variable.dtype)) for variable in shared}
        self._labels: dict[object, ir.Block] = {}
        self.work = self.alloca(WORD)
        self.builder.store(WORD(0), self.work)

    def count(self, cell: ir.Value, amount: ir.Value) -> None:
        self.builder.store(self.builder.add(self.builder.load(cell), amount), cell)

    def alloca(self, kind: ir.Type, count: int = 1) -> ir.Value:
        return self._allocas.alloca(kind, None if count == 1 else WORD(count))

    def get(self, operand: Operand) -> ir.Value:
        if not isinstance(operand, Variable):
            return constant(operand)
        return (
            self.builder.load(self._cells[operand])
            if operand in self._cells
            else self.values[operand]
        )

    def set(self, variable: Variable, value: ir.Value) -> None:
        if variable in self._cells:
            self.builder.store(value, self._cells[variable])
        else:
            self.values[variable] = value

    def steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if not self.builder.block.is_terminated:
                self.step(step)

    def step(self, step: Step) -> None:
        builder = self.builder
        match step:
            case Compute(target, op, args):
                values, dtypes = list(map(self.get, args)), [arg.dtype for arg in args]
                self.set(target, compute(builder, op, values, dtypes, target.dtype, self.on_gpu))
            case Move(targets, sources):
                for target, value in zip(targets, list(map(self.get, sources)), strict=True):
                    self.set(target, value)
            case Load(target, address):
                self.set(target, self.load(self._address(address), target.dtype, address.family))
            case Store(address, value):
                self.store(self._address(address), self.get(value), value.dtype, address.family)
            case Guard(condition, exit):
                self.require(self.get(condition), exit)
            case Subscript(target, index, extent, may_be_negative, exit):
                place, count = self.get(index), self.get(extent)
                if may_be_negative:
                    place = builder.select(
                        builder.icmp_signed("<", place, WORD(0)), builder.add(place, count), place
                    )
                self.require(builder.icmp_unsigned("<", place, count), exit)
                self.set(target, place)
            case If(condition, then, otherwise):
                with builder.if_else(self.get(condition)) as arms:
                    for arm, steps in zip(arms, (then, otherwise), strict=True):
                        with arm:
                            self.steps(steps)
                self._end_if_unreachable(not (_falls_through(then) or _falls_through(otherwise)))
            case Block(body, label):
                self._labels[label] = end = builder.append_basic_block()
                self.steps(body)
                self.go_on_at(end)
            case Leave(label):
                builder.branch(self._labels[label])
            case Loop(count=count):
                self.all_trips(step, None if count is None else self.get(count))
            case _:
                raise AssertionError(step)

    def _end_if_unreachable(self, is_unreachable: bool) -> None:
        if is_unreachable:
            self.builder.unreachable()

    def go_on_at(self, block: ir.Block) -> None:
        if not self.builder.block.is_terminated:
            self.builder.branch(block)
        self.builder.position_at_end(block)

    def all_trips(self, loop: Loop, stop: ir.Value | None) -> None:
        self.loop(loop, WORD(0), stop)

    def loop(
        self, loop: Loop, first: ir.Value, stop: ir.Value | None, step: ir.Value = _ONE
    ) -> None:
        builder, cell = self.builder, self.alloca(WORD)
        head, body, end = (builder.append_basic_block() for _ in range(3))
        if stop is not None and is_leaf(loop.body):
            self.count(self.work, builder.mul(builder.sub(stop, first), _work_of_trip(loop)))
        builder.store(first, cell)
        self.go_on_at(head)
        counter = builder.load(cell)
        self.set(loop.counter, counter)
        if stop is None:
            builder.branch(body)
        else:
            builder.cbranch(builder.icmp_signed("<", counter, stop), body, end)
        builder.position_at_end(body)
        self.trip(loop)
        if not builder.block.is_terminated:
            builder.store(builder.add(counter, step, flags=["nsw"]), cell)
            builder.branch(head)
        builder.position_at_end(end)
        self._end_if_unreachable(stop is None)

    def trip(self, loop: Loop) -> None:
        if loop.count is None or not is_leaf(loop.body):
            self.count(self.work, _work_of_trip(loop))
        self.steps(loop.body)

    def require(self, condition: ir.Value, exit: Exit) -> None:
        passed = self.builder.append_basic_block()
        self.builder.cbranch(condition, passed, self.way_out(exit)).set_weights([1 << 20, 1])
        self.builder.position_at_end(passed)

    def way_out(self, exit: Exit) -> ir.Block:
        raise NotImplementedError

    def pointer(self, address: Address) -> ir.Value:
        return self.builder.inttoptr(self.get(address.pointer), BYTE.as_pointer())

    def _address(self, address: Address) -> ir.Value:
        builder, pointer = self.builder, self.pointer(address)
        for index, stride in address.terms:
            pointer = builder.gep(
                pointer,
                [builder.mul(self.get(index), self.get(stride), flags=["nsw"])],
                inbounds=True,
            )
        return builder.gep(pointer, [WORD(address.offset)], inbounds=True)

    def _parts(self, address: ir.Value, dtype: DType) -> list[ir.Value]:
        kind = llvm_type(np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype)
        first = self.builder.bitcast(address, (BYTE if dtype.kind == "b" else kind).as_pointer())
        return [first, self.builder.gep(first, [WORD(1)])] if dtype.kind == "c" else [first]

    def load(self, address: ir.Value, dtype: DType, family: Family | None = None) -> ir.Value:
        builder = self.builder
        parts = [self._tagged(builder.load(at), family) for at in self._parts(address, dtype)]
        if dtype.kind == "c":
            return builder.insert_value(
                builder.insert_value(llvm_type(dtype)(None), parts[0], 0), parts[1], 1
            )
        return builder.icmp_unsigned("!=", parts[0], BYTE(0)) if dtype.kind == "b" else parts[0]

    def store(
        self, address: ir.Value, value: ir.Value, dtype: DType, family: Family | None = None
    ) -> None:
        builder = self.builder
        value = builder.zext(value, BYTE) if dtype.kind == "b" else value
        for part, at in enumerate(self._parts(address, dtype)):
            self._tagged(
                builder.store(
                    builder.extract_value(value, part) if dtype.kind == "c" else value, at
                ),
                family,
            )

    def _tagged(self, access: ir.Instruction, family: Family | None) -> ir.Instruction:
        """Each family is a type of its own to LLVM's type-based alias analysis."""
        module, key = self.function.module, family and family.root
        if key not in self.tags:
            root = module.add_metadata([ir.MetaDataString(module, "memory")])
            kind = module.add_metadata(
                [ir.MetaDataString(module, str(len(self.tags))), root, WORD(0)]
            )
            self.tags[key] = module.add_metadata([kind, kind, WORD(0)])
        access.set_metadata("tbaa", self.tags[key])
        return access

    def word(self, address: ir.Value, number: int) -> ir.Value:
        return self.builder.gep(self.builder.inttoptr(address, WORD.as_pointer()), [WORD(number)])

    def call(self, address: ir.Value, *args: ir.Value) -> ir.Value:
        kind = ir.FunctionType(WORD, [WORD] * len(args))
        return self.builder.call(self.builder.inttoptr(address, kind.as_pointer()), args)

    def exchange(
        self, address: ir.Value, first: int, operands: Sequence[Operand], loads: bool = False
    ) -> None:
        """Store operands one after another from word `first`, or load variables from there."""
        for operand in operands:
            if loads:
                assert isinstance(operand, Variable)
                self.set(operand, self.load(self.word(address, first), operand.dtype))
            else:
                self.store(self.word(address, first), self.get(operand), operand.dtype)
            first += frame.exchange_bytes(operand.dtype) // frame.WORD


def _work_of_trip(loop: Loop) -> ir.Value:
    return WORD(int(work_of(loop.body)[0]) + 1)


def _falls_through(steps: Sequence[Step]) -> bool:
    return not steps or not isinstance(steps[-1], Leave | Exit)
