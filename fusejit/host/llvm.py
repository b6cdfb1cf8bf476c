"""A host program as an LLVM module that exports `run(frame, parameters, callback)`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from fusejit.codegen import machine
from fusejit.host import frame
from fusejit.host.arithmetic import compute, constant
from fusejit.host.program import (
    FRAME,
    INT64,
    Address,
    Block,
    Call,
    Compute,
    DType,
    Exit,
    Family,
    Guard,
    If,
    Launch,
    Leave,
    Load,
    Loop,
    Move,
    Operand,
    Poll,
    Program,
    Step,
    Store,
    Subscript,
    Variable,
    assigned,
    bodies,
    is_leaf,
    walk,
)
from fusejit.runtime.cpu import layout
from fusejit.runtime.cpu.plan import CpuPlan
from fusejit.scalars.llvm import llvm_type

WORD, BYTE = ir.IntType(64), ir.IntType(8)

# Python runs its signal handlers as it enters any function.
NOTHING = "return True"

# Work is counted in about nanoseconds. The outermost loop is the best place to pause, since
# Python may have to take over there.
_WORK_BETWEEN_POLLS = 100_000_000
_PATIENCE_OF_INNER_LOOPS = 4
_CALL_WORK, _LAUNCH_WORK, _KERNEL_OPERATIONS_PER_WORK = 1500, 100, 8


class Function:
    """Emits scalar steps and control flow into one LLVM function."""

    def __init__(self, function: ir.Function, steps: Sequence[Step], tags: dict[Any, Any]) -> None:
        self.function, self._tags = function, tags
        self._allocas = ir.IRBuilder(function.append_basic_block())
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._allocas.position_before(self._allocas.branch(self.builder.block))
        self.values: dict[Variable, ir.Value] = {}
        # A loop that has been copied assigns each of its variables twice.
        counts = Counter(variable for step in walk(steps) for variable in assigned(step))
        moved = (v for step in walk(steps) if isinstance(step, Move) for v in step.targets)
        shared = dict.fromkeys([*moved, *(v for v, count in counts.items() if count > 1)])
        self._cells = {variable: self.alloca(llvm_type(variable.dtype)) for variable in shared}
        self._labels: dict[object, ir.Block] = {}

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
                self.set(
                    target,
                    compute(
                        builder,
                        op,
                        list(map(self.get, args)),
                        [a.dtype for a in args],
                        target.dtype,
                    ),
                )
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
            case Loop():
                self.loop(step, WORD(0), None if step.count is None else self.get(step.count))
            case _:
                raise AssertionError(step)

    def _end_if_unreachable(self, is_unreachable: bool) -> None:
        if is_unreachable:
            self.builder.unreachable()

    def go_on_at(self, block: ir.Block) -> None:
        if not self.builder.block.is_terminated:
            self.builder.branch(block)
        self.builder.position_at_end(block)

    def loop(self, loop: Loop, first: ir.Value, stop: ir.Value | None) -> None:
        builder, cell = self.builder, self.alloca(WORD)
        head, body, end = (builder.append_basic_block() for _ in range(3))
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
            builder.store(builder.add(counter, WORD(1), flags=["nsw"]), cell)
            builder.branch(head)
        builder.position_at_end(end)
        self._end_if_unreachable(stop is None)

    def trip(self, loop: Loop) -> None:
        self.steps(loop.body)

    def require(self, condition: ir.Value, exit: Exit) -> None:
        passed = self.builder.append_basic_block()
        self.builder.cbranch(condition, passed, self.way_out(exit)).set_weights([1 << 20, 1])
        self.builder.position_at_end(passed)

    def way_out(self, exit: Exit) -> ir.Block:
        raise NotImplementedError

    def _address(self, address: Address) -> ir.Value:
        builder = self.builder
        pointer = builder.inttoptr(self.get(address.pointer), BYTE.as_pointer())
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
        if key not in self._tags:
            root = module.add_metadata([ir.MetaDataString(module, "memory")])
            kind = module.add_metadata(
                [ir.MetaDataString(module, str(len(self._tags))), root, WORD(0)]
            )
            self._tags[key] = module.add_metadata([kind, kind, WORD(0)])
        access.set_metadata("tbaa", self._tags[key])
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


def _falls_through(steps: Sequence[Step]) -> bool:
    return not steps or not isinstance(steps[-1], Leave | Exit)


class Main(Function):
    """The function that Python calls, holding the GIL, which it lets go of meanwhile."""

    def __init__(
        self, program: Program, plans: Mapping[Any, CpuPlan], sources: Mapping[str, int]
    ) -> None:
        function = ir.Function(machine.new_module(), ir.FunctionType(WORD, [WORD] * 3), "run")
        super().__init__(function, program.body, {})
        self._plans, self._sources = plans, sources
        self._frame, parameters, self._callback = function.args
        self._exits: dict[Exit, ir.Block] = {}
        self._depth = 0
        self.values[FRAME] = self._frame
        self._thread, self._work, self._launches = (self.alloca(WORD) for _ in range(3))
        self.exchange(parameters, 0, program.parameters, loads=True)
        self.builder.store(WORD(0), self._work)
        self.builder.store(WORD(1), self._launches)
        self._release()
        self._end = self.builder.append_basic_block()
        self.steps(program.body)
        self._end_if_unreachable(not self.builder.block.is_terminated)
        self.builder.position_at_end(self._end)
        self._write(
            frame.WORK, self.builder.add(self.builder.load(self._work), self._read(frame.WORK))
        )
        self._write(frame.LAUNCHES, self.builder.load(self._launches))
        self.builder.ret(self._acquire())

    def _read(self, number: int) -> ir.Value:
        return self.load(self.word(self._frame, number), INT64)

    def _write(self, number: int, value: ir.Value) -> None:
        self.store(self.word(self._frame, number), value, INT64)

    def _release(self) -> None:
        self.builder.store(self.call(self._read(frame.SAVE_THREAD)), self._thread)

    def _acquire(self) -> ir.Value:
        return self.call(self._read(frame.RESTORE_THREAD), self.builder.load(self._thread))

    def _count(self, cell: ir.Value, amount: ir.Value) -> None:
        self.builder.store(self.builder.add(self.builder.load(cell), amount), cell)

    def way_out(self, exit: Exit) -> ir.Block:
        if exit not in self._exits:
            self._exits[exit] = self.builder.append_basic_block()
            with self.builder.goto_block(self._exits[exit]):
                self.exchange(self._frame, frame.EXCHANGE, exit.outputs)
                self._write(frame.EXIT, WORD(1 + self._sources[exit.source]))
                self.builder.branch(self._end)
        return self._exits[exit]

    def step(self, step: Step) -> None:
        match step:
            case Exit():
                self.builder.branch(self.way_out(step))
            case Call():
                self._call_back(step)
            case Poll(exit):
                self._poll(exit)
            case Launch():
                self._launch(step)
            case Loop(count=count, body=body) if count is not None and is_leaf(body):
                self._count(self._work, self.builder.mul(self.get(count), WORD(_work_of(body))))
                super().step(step)
            case _:
                super().step(step)

    def trip(self, loop: Loop) -> None:
        if loop.count is None or not is_leaf(loop.body):
            self._count(self._work, WORD(_work_of(loop.body)))
        self._depth += 1
        self.steps(loop.body)
        self._depth -= 1

    def _poll(self, exit: Exit) -> None:
        builder = self.builder
        limit = _WORK_BETWEEN_POLLS * (_PATIENCE_OF_INNER_LOOPS if self._depth > 1 else 1)
        with builder.if_then(
            builder.icmp_signed(">", builder.load(self._work), WORD(limit)), likely=False
        ):
            self._write(frame.WORK, WORD(limit))
            builder.store(WORD(0), self._work)
            self.require(builder.icmp_unsigned("==", self._read(frame.POLLS_EXIT), WORD(0)), exit)
            self._call_back(Call(NOTHING, (), (), exit))

    def _call_back(self, call: Call) -> None:
        builder = self.builder
        self.exchange(self._frame, frame.EXCHANGE, call.outputs)
        self._write(frame.CALL, WORD(self._sources[call.source]))
        self._acquire()
        result = self.call(self._read(frame.CALL_OBJECT), self._callback)
        self.call(self._read(frame.RELEASE_OBJECT), result)
        self._release()
        self._count(self._work, WORD(_CALL_WORK))
        self.require(builder.icmp_unsigned("==", result, self._read(frame.TRUE)), call.exit)
        self.exchange(self._frame, frame.EXCHANGE, call.results, loads=True)

    def _launch(self, launch: Launch) -> None:
        """The launcher reads values out of a tuple of objects, so the table imitates one."""
        builder, plan = self.builder, self._plans[launch.key]
        scalars = [launch.scalars[slot] for slot, _ in plan.scalars]
        values = [self._read(frame.WORKSPACE), *map(self.get, (*scalars, *launch.pointers))]
        dtypes = [INT64, *(operand.dtype for operand in (*scalars, *launch.pointers))]
        cells, table = (
            builder.ptrtoint(self.alloca(WORD, n * len(values) + 1), WORD) for n in (2, 1)
        )
        for at, (value, dtype) in enumerate(zip(values, dtypes, strict=True)):
            self.store(self.word(cells, 2 * at), value, dtype)
            self.store(
                self.word(table, at),
                builder.add(cells, WORD((2 * at - layout.VALUE) * frame.WORD)),
                INT64,
            )
        objects = builder.sub(table, WORD(layout.FIRST_ITEM * frame.WORD))
        program = self.load(
            self.word(self._read(frame.PLANS), list(self._plans).index(launch.key)), INT64
        )
        before, again, done = (
            builder.block,
            builder.append_basic_block(),
            builder.append_basic_block(),
        )
        self.go_on_at(again)
        at = builder.phi(WORD)
        following = self.call(
            self._read(frame.RUN_PROGRAM), self._read(frame.POOL), program, objects, at
        )
        at.add_incoming(WORD(0), before)
        at.add_incoming(following, again)
        builder.cbranch(builder.icmp_unsigned("!=", following, WORD(0)), again, done)
        builder.position_at_end(done)
        self._count(
            self._work,
            WORD(int(plan.work) // _KERNEL_OPERATIONS_PER_WORK + _LAUNCH_WORK * int(plan.launches)),
        )
        self._count(self._launches, WORD(int(plan.launches)))


def _work_of(steps: Sequence[Step]) -> int:
    """Of one trip, apart from the loops inside it."""
    return (
        sum(1 + sum(map(_work_of, bodies(step))) for step in steps if not isinstance(step, Loop))
        // 2
        + 1
    )
