"""A loop whose trips the pool's threads share, as LLVM.

The trips go in slabs, between which signals are handled. If a trip fails, the slab's writes are
undone and a smaller one is tried, until the ordinary loop takes over at about the failing trip.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from fusejit.host.frame import WORK_BETWEEN_POLLS
from fusejit.host.independence import covered
from fusejit.host.llvm import BYTE, WORD, Function
from fusejit.host.prelude import Prelude
from fusejit.host.program import (
    INT64,
    Compute,
    Exit,
    Guard,
    If,
    Load,
    Loop,
    Move,
    Operand,
    Poll,
    Step,
    Store,
    Subscript,
    Variable,
    assigned,
    walk,
)
from fusejit.host.sharing import LEAST_SHARED_WORK
from fusejit.runtime.cpu import layout

# A job's arguments: whether a trip has failed, the work done, the slab's first trip, the inputs.
_FAILED, _WORK, _FIRST, _INPUTS = range(4)
_CHUNKS_PER_THREAD = 8
# After a failure, the next slab is so many times smaller.
_SHRINKING = 4
# Trips differ, so a thread gives up only after so many times the work that was planned for it.
_MOST_OVERRUN = 4


class Trips(Function):
    """A function of some words that runs trips of a loop, and goes to `failure` at any exit."""

    def __init__(self, module: ir.Module, words: int, loop: Loop, tags: dict[Any, Any]) -> None:
        kind = ir.FunctionType(WORD, [WORD] * words)
        super().__init__(ir.Function(module, kind, module.get_unique_name("trips")), [loop], tags)
        self.function.linkage = "internal"
        self.failure = self.builder.append_basic_block()

    def way_out(self, exit: Exit) -> ir.Block:
        return self.failure

    def step(self, step: Step) -> None:
        if isinstance(step, Exit):
            self.builder.branch(self.failure)
        elif not isinstance(step, Poll):
            super().step(step)

    def trip(self, loop: Loop) -> None:
        if loop.count is None:
            most = WORD(_MOST_OVERRUN * WORK_BETWEEN_POLLS)
            is_in_time = self.builder.icmp_signed("<", self.builder.load(self.work), most)
            self.require(is_in_time, Exit("", ()))
        super().trip(loop)


class _Task(Trips):
    """`entry(arguments, scratch, first, last)`, as the pool calls a kernel."""

    def __init__(self, caller: Function, loop: Loop, inputs: Sequence[Variable]) -> None:
        super().__init__(caller.function.module, 4, loop, caller.tags)
        builder, (arguments, _, first, last) = self.builder, self.function.args
        with builder.goto_block(self.failure):
            builder.atomic_rmw("or", self.word(arguments, _FAILED), WORD(1), "monotonic")
            builder.ret(WORD(0))
        self.exchange(arguments, _INPUTS, inputs, loads=True)
        start = self.load(self.word(arguments, _FIRST), INT64)
        self.loop(loop, builder.add(start, first), builder.add(start, last))
        builder.atomic_rmw("add", self.word(arguments, _WORK), builder.load(self.work), "monotonic")
        builder.ret(WORD(0))


class SharedLoop:
    """Emits, into `caller`, the code that hands the trips of `loop` to the pool."""

    def __init__(self, caller: Function, loop: Loop, pool: ir.Value, threads: ir.Value) -> None:
        assert loop.sharing is not None
        self._caller, self._builder, self._sharing = caller, caller.builder, loop.sharing
        self._pool, self._threads = pool, threads
        trips = Loop(loop.counter, np.int64(0), loop.sharing.body)
        self._inputs = inputs_of(trips)
        self._task = _Task(caller, trips, self._inputs).function
        words = layout.ARGUMENTS + _INPUTS + 2 * len(self._inputs)
        self._job = self._builder.ptrtoint(caller.alloca(WORD, words), WORD)

    def run(self, count: ir.Value, poll: Callable[[ir.Value], None]) -> ir.Value:
        """Gives the number of the first trip that is left to do."""
        caller, builder, sharing = self._caller, self._builder, self._sharing
        done, longest = caller.alloca(WORD), caller.alloca(WORD)
        builder.store(WORD(0), done)
        builder.store(
            builder.mul(self._threads, WORD(WORK_BETWEEN_POLLS // sharing.work + 1)), longest
        )
        head, end = builder.append_basic_block(), builder.append_basic_block()
        self._unless(
            builder.and_(caller.get(sharing.condition), self._exceeds(self._threads, 1)), end
        )
        caller.go_on_at(head)
        first, most = builder.load(done), builder.load(longest)
        left = builder.sub(count, first)
        trips = builder.select(builder.icmp_signed("<", left, most), left, most)
        # A child that has just forked has no threads.
        share = caller.load(caller.word(self._pool, layout.SHARE_FUNCTION), INT64)
        is_worth_it = self._exceeds(trips, max(LEAST_SHARED_WORK // sharing.work, 1))
        self._unless(builder.and_(is_worth_it, builder.icmp_unsigned("!=", share, WORD(0))), end)
        poll(first)
        ranges = self._ranges(first, builder.add(first, trips))
        saved = self._saved(ranges, end)
        failed = self._launch(share, first, trips)
        with builder.if_then(failed, likely=False):
            self._copy(ranges, saved, is_back=True)
            builder.store(builder.sdiv(trips, WORD(_SHRINKING)), longest)
        if saved is not None:
            builder.call(self._from_c("free", ir.VoidType(), saved.type), [saved])
        builder.store(builder.select(failed, first, builder.add(first, trips)), done)
        builder.branch(head)
        builder.position_at_end(end)
        return builder.load(done)

    def _launch(self, share: ir.Value, first: ir.Value, trips: ir.Value) -> ir.Value:
        caller, builder = self._caller, self._builder
        chunks = builder.mul(self._threads, WORD(_CHUNKS_PER_THREAD))
        words = {
            layout.ENTRY: builder.ptrtoint(self._task, WORD),
            layout.TASKS: trips,
            layout.THREADS: self._threads,
            layout.CHUNK: builder.add(builder.sdiv(trips, chunks), WORD(1)),
            layout.ARGUMENTS + _FIRST: first,
        }
        for at in range(layout.ARGUMENTS + _INPUTS):
            caller.store(caller.word(self._job, at), words.get(at, WORD(0)), INT64)
        caller.exchange(self._job, layout.ARGUMENTS + _INPUTS, self._inputs)
        caller.call(share, self._pool, self._job)
        failed, work = (
            caller.load(caller.word(self._job, layout.ARGUMENTS + at), INT64)
            for at in (_FAILED, _WORK)
        )
        is_failure = self._exceeds(failed, 0)
        spent = builder.sdiv(work, self._threads)
        caller.count(caller.work, builder.select(is_failure, WORD(WORK_BETWEEN_POLLS), spent))
        return is_failure

    def _ranges(self, first: ir.Value, stop: ir.Value) -> list[tuple[ir.Value, ir.Value]]:
        """The address and the length of each range that some trips write."""
        caller, code, ends = self._caller, Prelude(), (Variable(INT64), Variable(INT64))
        found = [covered(code, reach, *ends) for reach in self._sharing.written]
        caller.values |= dict(zip(ends, (first, stop), strict=True))
        caller.steps(code.steps)
        pairs = [(caller.get(low), caller.get(high)) for low, high in found]
        return [(low, self._builder.sub(high, low)) for low, high in pairs]

    def _saved(self, ranges: list[tuple[ir.Value, ir.Value]], without: ir.Block) -> ir.Value | None:
        if not ranges:
            return None
        builder, total = self._builder, WORD(0)
        for _, length in ranges:
            total = builder.add(total, length)
        saved = builder.call(self._from_c("malloc", BYTE.as_pointer(), WORD), [total])
        self._unless(builder.icmp_unsigned("!=", saved, saved.type(None)), without)
        self._copy(ranges, saved, is_back=False)
        return saved

    def _copy(
        self, ranges: list[tuple[ir.Value, ir.Value]], saved: ir.Value, is_back: bool
    ) -> None:
        builder, pointer = self._builder, BYTE.as_pointer()
        for address, length in ranges:
            ends = [saved, builder.inttoptr(address, pointer)]
            copy = self._from_c("memcpy", pointer, pointer, pointer, WORD)
            builder.call(copy, [*(ends[::-1] if is_back else ends), length])
            saved = builder.gep(saved, [length])

    def _from_c(self, name: str, result: ir.Type, *parameters: ir.Type) -> ir.Function:
        module = self._builder.module
        return module.globals.get(name) or ir.Function(
            module, ir.FunctionType(result, parameters), name
        )

    def _exceeds(self, value: ir.Value, limit: int) -> ir.Value:
        return self._builder.icmp_signed(">", value, WORD(limit))

    def _unless(self, condition: ir.Value, block: ir.Block) -> None:
        """Go to a block if a condition is false."""
        passed = self._builder.append_basic_block()
        self._builder.cbranch(condition, passed, block)
        self._builder.position_at_end(passed)


def inputs_of(loop: Loop) -> list[Variable]:
    """What its trips read and do not assign, apart from what only their exits need."""
    steps = list(walk([loop]))
    own = {variable for step in steps for variable in assigned(step)}
    read = (operand for step in steps for operand in _needed_by(step))
    return list(dict.fromkeys(v for v in read if isinstance(v, Variable) and v not in own))


def _needed_by(step: Step) -> Sequence[Operand]:
    """Independent trips have no calls, draws or launches."""
    match step:
        case Compute(args=values) | Move(sources=values):
            return values
        case Load(address=address):
            return address.operands
        case Store(address, value):
            return (*address.operands, value)
        case Guard(condition) | If(condition):
            return (condition,)
        case Subscript(_, index, extent):
            return (index, extent)
        case Loop(count=count, sharing=sharing) if count is not None:
            return (count, sharing.condition) if sharing else (count,)
    return ()
