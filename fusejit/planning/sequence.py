"""Puts the kernels of blocks in order, and follows arrays as they swap with their spares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from fusejit.emit.code import KernelCode, Parameter, Repeat
from fusejit.ir.index import ZERO, Index, Var, as_index
from fusejit.ir.program import Array, Block, Loop, Step
from fusejit.planning.liveness import trips
from fusejit.planning.sweeps import Sweep
from fusejit.planning.temporaries import Launch

# In units of `KernelCode.work`: about a tenth of a second, so that Ctrl-C is answered.
_LONGEST_LAUNCH = 1 << 31


@dataclass(frozen=True)
class BlockCode:
    """`kernels` leave the contents of each of `swapped` in its spare.

    With a `sweep`, there is one kernel, and it runs the loop around the block itself.
    """

    kernels: tuple[KernelCode, ...]
    swapped: frozenset[Array]
    sweep: Sweep | None


class Sequencer:
    """`copy_back` gives the kernels that copy some arrays' spares to the arrays."""

    def __init__(
        self,
        code: Mapping[Block, BlockCode],
        spares: Mapping[Array, Array],
        copy_back: Callable[[Sequence[Array]], Sequence[KernelCode]],
    ) -> None:
        self._code, self._spares, self._copy_back = code, spares, copy_back
        self._away: frozenset[Array] = frozenset()

    def launches(self, steps: Sequence[Step]) -> list[Launch]:
        launches = self._steps(steps, {})
        stranded = [array for array in self._spares if array in self._away and not array.temporary]
        return [*launches, *(self._copy_back(stranded) if stranded else ())]

    def _steps(self, steps: Sequence[Step], counters: Mapping[Var, Index]) -> list[Launch]:
        launches: list[Launch] = []
        for step in steps:
            if isinstance(step, Loop):
                launches += self._loop(step, counters)
            else:
                assert isinstance(step, Block)
                launches += [self._bound(kernel, counters) for kernel in self._code[step].kernels]
                self._away ^= self._code[step].swapped
        return launches

    def _loop(self, loop: Loop, counters: Mapping[Var, Index]) -> list[Launch]:
        def trip(number: Index) -> list[Launch]:
            return self._steps(loop.body, {**counters, loop.counter: loop.counter.start + number})

        match loop.body:
            case (Block() as block,) if sweep := self._code[block].sweep:
                return self._sweep(self._code[block].kernels[0], sweep, counters)
        count, before = trips(loop), self._away
        if count == 1:
            return trip(ZERO)
        counter = Var(loop.counter.name, as_index(count))
        body = trip(counter.index)
        if self._away == before:
            return [Repeat(counter, tuple(body))]
        # Two trips bring every array back to the buffer that it started in.
        self._away = before
        pair = Var(loop.counter.name, as_index(count // 2))
        pairs = Repeat(pair, (*trip(pair.index * 2), *trip(pair.index * 2 + 1)))
        return [pairs, *(trip(as_index(count - 1)) if count % 2 else ())]

    def _sweep(
        self, kernel: KernelCode, sweep: Sweep, counters: Mapping[Var, Index]
    ) -> list[Launch]:
        def stretch(first: Index, length: int) -> KernelCode:
            first += sweep.counter.start
            ends = {sweep.first: first, sweep.last: first + length}
            return self._bound(replace(kernel, work=kernel.work * length), {**counters, **ends})

        length = min(sweep.trips, max(1, _LONGEST_LAUNCH // max(kernel.work, 1)))
        whole, rest = divmod(sweep.trips, length)
        counter = Var("stretch", as_index(whole))
        repeat = Repeat(counter, (stretch(counter.index * length, length),))
        return [repeat, *([stretch(as_index(whole * length), rest)] if rest else [])]

    def _bound(self, kernel: KernelCode, counters: Mapping[Var, Index]) -> KernelCode:
        roles = {array: self._spares[array] for array in self._away}
        roles |= {spare: array for array, spare in roles.items()}

        def bound(parameter: Parameter) -> Parameter:
            match parameter.value:
                case Array() as array if array in roles:
                    return replace(parameter, value=roles[array])
                case Var() as counter:
                    return replace(parameter, value=counters[counter])
            return parameter

        return replace(kernel, parameters=tuple(map(bound, kernel.parameters)))
