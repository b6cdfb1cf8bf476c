"""Puts the kernels of blocks in order, and follows arrays as they swap with their spares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from fusejit.emit.code import KernelCode, Parameter, Repeat
from fusejit.graph.initial_copies import InitialCopies
from fusejit.graph.sweeps import Sweep
from fusejit.immutable import immutable
from fusejit.ir.index import ZERO, Index, Size, Var
from fusejit.ir.program import Array, Block, Loop, Step
from fusejit.planning.slots import Launch

# In units of `KernelCode.work`: about a tenth of a second, so that Ctrl-C is answered.
_LONGEST_LAUNCH = 1 << 31

Counters = Mapping[Var, Index]


@immutable
class BlockCode:
    """`kernels` leave the contents of each of `swapped` in its spare.

    With a `sweep`, there is one kernel, and it runs the loop around the block itself.
    """

    kernels: tuple[KernelCode, ...]
    swapped: frozenset[Array]
    sweep: Sweep | None


class Sequencer:
    """`copy` gives the kernels that copy whole arrays, from a map of targets to sources."""

    def __init__(
        self,
        code: Mapping[Block, BlockCode],
        spares: Mapping[Array, Array],
        initial: InitialCopies,
        copy: Callable[[Mapping[Array, Array]], Sequence[KernelCode]],
    ) -> None:
        self._code, self._spares, self._copy = code, spares, copy
        self._initial = initial
        # The arrays whose contents are in their spares.
        self._swapped: frozenset[Array] = frozenset()

    def launches(self, steps: Sequence[Step]) -> list[Launch]:
        launches = self._steps(steps, {})
        swapped = {
            a: spare for a, spare in self._spares.items() if a in self._swapped and not a.temporary
        }
        return [*launches, *self._copy(swapped)]

    def _steps(self, steps: Sequence[Step], counters: Counters) -> list[Launch]:
        launches: list[Launch] = []
        for step in steps:
            if isinstance(step, Loop):
                launches += self._loop(step, counters)
            else:
                assert isinstance(step, Block)
                launches += self._block(step, counters, {})
        return launches

    def _block(
        self, block: Block, counters: Counters, forwarded: Mapping[Array, Array]
    ) -> list[Launch]:
        code = self._code[block]
        launches: list[Launch] = [
            self._bound(kernel, counters, forwarded) for kernel in code.kernels
        ]
        self._swapped ^= code.swapped
        return launches

    def _loop(self, loop: Loop, counters: Counters) -> list[Launch]:
        first, *rest = loop.body
        code = self._code[first] if isinstance(first, Block) else BlockCode((), frozenset(), None)
        initial = self._initial.get(loop.counter, {})
        forwarded = {array: source for array, source in initial.items() if array in code.swapped}
        copies = self._copy({a: source for a, source in initial.items() if a not in forwarded})
        launches: list[Launch] = [self._bound(kernel, counters, {}) for kernel in copies]
        if code.sweep:
            return launches + self._sweep(code.kernels[0], code.sweep, counters)
        if not forwarded:
            return launches + self._trips(loop, 0, counters)
        assert isinstance(first, Block)

        def forwarding_trips() -> list[Launch]:
            inside = {**counters, loop.counter: loop.counter.start}
            opening = self._block(first, inside, forwarded) + self._steps(rest, inside)
            return opening + self._trips(loop, 1, counters)

        if not counters:
            # A forwarded array may start in either buffer. A dry run finds the one from which it
            # ends in its own, so that it needs no copy back.
            before = self._swapped
            forwarding_trips()
            self._swapped = before ^ (self._swapped & forwarded.keys())
        return launches + forwarding_trips()

    def _trips(self, loop: Loop, done: int, counters: Counters) -> list[Launch]:
        """The trips of `loop` after the first `done`."""

        def trip(number: Index) -> list[Launch]:
            value = loop.counter.start + done + number
            return self._steps(loop.body, {**counters, loop.counter: value})

        count, before = loop.trips - done, self._swapped
        if count <= 1:
            return trip(ZERO) if count else []
        counter = Var(loop.counter.name, _argument(count))
        body = trip(counter.index)
        if self._swapped == before:
            return [Repeat(counter, tuple(body))]
        # Two trips bring every array back to the buffer that it started in.
        self._swapped = before
        pair = Var(loop.counter.name, _argument(count // 2))
        pairs = Repeat(pair, (*trip(pair.index * 2), *trip(pair.index * 2 + 1)))
        return [pairs, *(trip(_argument(count - 1)) if count % 2 else ())]

    def _sweep(self, kernel: KernelCode, sweep: Sweep, counters: Counters) -> list[Launch]:
        def stretch(first: Index, length: int) -> KernelCode:
            first += sweep.counter.start
            ends = {sweep.first: first, sweep.last: first + _argument(length)}
            return self._bound(replace(kernel, work=kernel.work * length), {**counters, **ends}, {})

        length = min(sweep.trips, max(1, _LONGEST_LAUNCH // max(kernel.work, 1)))
        whole, rest = divmod(sweep.trips, length)
        counter = Var("stretch", _argument(whole))
        repeat = Repeat(counter, (stretch(counter.index * _argument(length), length),))
        return [repeat, *([stretch(_argument(whole * length), rest)] if rest else [])]

    def _bound(
        self, kernel: KernelCode, counters: Counters, forwarded: Mapping[Array, Array]
    ) -> KernelCode:
        roles = {array: self._spares[array] for array in self._swapped}
        roles |= {spare: array for array, spare in roles.items()}
        roles |= {array: roles.get(source, source) for array, source in forwarded.items()}

        def bound(parameter: Parameter) -> Parameter:
            match parameter.value:
                case Array() as array if array in roles:
                    return replace(parameter, value=roles[array])
                case Var() as counter:
                    return replace(parameter, value=counters[counter])
            return parameter

        return replace(kernel, parameters=tuple(map(bound, kernel.parameters)))


def _argument(count: int) -> Index:
    """A constant would tie the plan to one count of trips."""
    return Size("trips", count).index if count else ZERO
