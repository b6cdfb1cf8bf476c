"""A host program as an LLVM module that exports `run(frame, parameters, callback)`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from llvmlite import ir

from fusejit.codegen import machine
from fusejit.host import frame
from fusejit.host.frame import WORK_BETWEEN_POLLS
from fusejit.host.llvm import WORD, Function
from fusejit.host.program import (
    FRAME,
    INT64,
    Call,
    Draw,
    Exit,
    Launch,
    Loop,
    Poll,
    Program,
    Step,
)
from fusejit.host.threads import SharedLoop
from fusejit.runtime.cpu import layout
from fusejit.runtime.cpu.plan import CpuPlan
from fusejit.scalars.llvm import llvm_type

# The source that a poll calls. Python runs its signal handlers as it enters any function.
NOTHING = "return True"

# Inner loops poll so many times later, since Python can best take over in the outermost one.
_INNER_POLL_FACTOR = 4
_CALL_WORK, _LAUNCH_WORK, _KERNEL_OPERATIONS_PER_WORK = 1500, 100, 8


class _WithFrame(Function):
    """A function that has the frame, and a cell for its thread's state while it lacks the GIL."""

    _frame: ir.Value
    _thread: ir.Value

    def _read(self, number: int) -> ir.Value:
        return self.load(self.word(self._frame, number), INT64)

    def _write(self, number: int, value: ir.Value) -> None:
        self.store(self.word(self._frame, number), value, INT64)

    def _release(self) -> None:
        self.builder.store(self.call(self._read(frame.SAVE_THREAD)), self._thread)

    def _acquire(self) -> ir.Value:
        return self.call(self._read(frame.RESTORE_THREAD), self.builder.load(self._thread))


class _StepIntoPython(_WithFrame):
    """Runs the source of a given number, and says whether the program may go on.

    A long program has hundreds of such steps, and would compile slowly with each written out.
    """

    def __init__(self, module: ir.Module, tags: dict[Any, Any]) -> None:
        kind = ir.FunctionType(ir.IntType(1), [WORD, WORD, WORD.as_pointer(), WORD])
        super().__init__(ir.Function(module, kind, "step_into_python"), (), tags)
        self.function.linkage = "internal"
        self.function.attributes.add("noinline")
        self._frame, callback, self._thread, number = self.function.args
        self._write(frame.CALL, number)
        self._acquire()
        result = self.call(self._read(frame.CALL_OBJECT), callback)
        self.call(self._read(frame.RELEASE_OBJECT), result)
        self._release()
        self.builder.ret(self.builder.icmp_unsigned("==", result, self._read(frame.TRUE)))


class Main(_WithFrame):
    """The function that Python calls, holding the GIL, which it lets go of meanwhile."""

    def __init__(
        self, program: Program, plans: Mapping[Any, CpuPlan], sources: Mapping[str, int]
    ) -> None:
        function = ir.Function(machine.new_module(), ir.FunctionType(WORD, [WORD] * 3), "run")
        super().__init__(function, program.body, {})
        self._plans, self._sources = plans, sources
        self._step_into_python = _StepIntoPython(function.module, self.tags).function
        self._frame, parameters, self._callback = function.args
        self._exits: dict[Exit, ir.Block] = {}
        self._depth = 0
        self.values[FRAME] = self._frame
        self.shares_loops = False
        self._thread, self._launches = self.alloca(WORD), self.alloca(WORD)
        self.exchange(parameters, 0, program.parameters, loads=True)
        self.builder.store(WORD(1), self._launches)
        self._release()
        self._end = self.builder.append_basic_block()
        self.steps(program.body)
        self._end_if_unreachable(not self.builder.block.is_terminated)
        self.builder.position_at_end(self._end)
        self._write(
            frame.WORK, self.builder.add(self.builder.load(self.work), self._read(frame.WORK))
        )
        self._write(frame.LAUNCHES, self.builder.load(self._launches))
        self.builder.ret(self._acquire())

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
            case Draw(exit=None):
                self._draw_from_c(step)
            case Draw(exit=Exit() as exit):
                self._draw_from_python(step, exit)
            case Poll(exit):
                self._poll(exit)
            case Launch():
                self._launch(step)
            case _:
                super().step(step)

    def trip(self, loop: Loop) -> None:
        self._depth += 1
        super().trip(loop)
        self._depth -= 1

    def all_trips(self, loop: Loop, stop: ir.Value | None) -> None:
        first = WORD(0)
        if loop.sharing:
            assert stop is not None
            self.shares_loops = True
            shared = SharedLoop(self, loop, self._read(frame.POOL), self._read(frame.THREADS))
            first = shared.run(stop, self._poll_before_trip(loop))
        self.loop(loop, first, stop)

    def _poll_before_trip(self, loop: Loop) -> Callable[[ir.Value], None]:
        """A loop that polls begins with all that its poll's exit needs."""
        end = next((at + 1 for at, step in enumerate(loop.body) if isinstance(step, Poll)), 0)
        head = loop.body[:end]

        def poll(trip: ir.Value) -> None:
            self.set(loop.counter, trip)
            self.steps(head)
            for step in head[-1:]:
                assert isinstance(step, Poll)
                self._exits.pop(step.exit, None)

        return poll

    def _poll(self, exit: Exit) -> None:
        builder = self.builder
        limit = WORK_BETWEEN_POLLS * (_INNER_POLL_FACTOR if self._depth > 1 else 1)
        with builder.if_then(
            builder.icmp_signed(">", builder.load(self.work), WORD(limit)), likely=False
        ):
            self._write(frame.WORK, WORD(limit))
            builder.store(WORD(0), self.work)
            self.require(builder.icmp_unsigned("==", self._read(frame.POLLS_EXIT), WORD(0)), exit)
            self._call_back(Call(NOTHING, (), (), exit))

    def _call_back(self, call: Call) -> None:
        builder = self.builder
        self.exchange(self._frame, frame.EXCHANGE, call.outputs)
        args = self._frame, self._callback, self._thread, WORD(self._sources[call.source])
        goes_on = builder.call(self._step_into_python, args)
        self.count(self.work, WORD(_CALL_WORK))
        self.require(goes_on, call.exit)
        self.exchange(self._frame, frame.EXCHANGE, call.results, loads=True)

    def _draw_from_c(self, draw: Draw) -> None:
        builder, function = self.builder, self.get(draw.function)
        values = [self.get(arg) for arg in draw.args]
        # C takes a flag as a whole byte.
        args = [builder.zext(v, WORD) if v.type == ir.IntType(1) else v for v in values]
        kind = ir.FunctionType(llvm_type(draw.target.dtype), [arg.type for arg in args])
        self.set(draw.target, builder.call(builder.inttoptr(function, kind.as_pointer()), args))

    def _draw_from_python(self, draw: Draw, exit: Exit) -> None:
        builder, function = self.builder, self.get(draw.function)
        self._acquire()
        result = self.call(self._read(frame.CALL_OBJECT), function)
        cell = self.alloca(llvm_type(draw.target.dtype))
        has_result = builder.icmp_unsigned("!=", result, WORD(0))
        with builder.if_then(has_result, likely=True):
            builder.store(self.load(self.word(result, layout.VALUE), draw.target.dtype), cell)
            self.call(self._read(frame.RELEASE_OBJECT), result)
        self._release()
        self.require(has_result, exit)
        self.set(draw.target, builder.load(cell))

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
        # The launcher pauses now and then, and says where it is to go on from.
        before = builder.block
        again, done = builder.append_basic_block(), builder.append_basic_block()
        self.go_on_at(again)
        at = builder.phi(WORD)
        following = self.call(
            self._read(frame.RUN_PROGRAM), self._read(frame.POOL), program, objects, at
        )
        at.add_incoming(WORD(0), before)
        at.add_incoming(following, again)
        builder.cbranch(builder.icmp_unsigned("!=", following, WORD(0)), again, done)
        builder.position_at_end(done)
        work = int(plan.work) // _KERNEL_OPERATIONS_PER_WORK + _LAUNCH_WORK * int(plan.launches)
        self.count(self.work, WORD(work))
        self.count(self._launches, WORD(int(plan.launches)))
