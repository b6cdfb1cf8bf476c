"""The checker's record of memory accesses, grouped as a GPU would issue them."""

import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fusejit.checker.intrinsics import load_span, store_span
from fusejit.checker.launch import Inputs, Launch, positions
from fusejit.checker.shadow import Checked, Observed, Region
from fusejit.codegen.dialect import FILE_NAME
from fusejit.emit.code import KernelCode, Launches, Triple
from fusejit.ir.index import Var
from fusejit.runtime.memory import plan_workspace
from fusejit.runtime.steps import unrolled
from fusejit.schedule.gpu_limits import WARP


@dataclass(frozen=True)
class Request:
    """One execution of a load or store by one warp.

    `addresses` maps each lane that takes part to the first of its `width` bytes. Shared arrays
    and scratch each start at address 0. `launch` numbers the launches of the run.
    """

    kernel: KernelCode
    launch: int
    block: Triple
    line: int
    buffer: str
    memory: str
    writes: bool
    width: int
    addresses: Mapping[int, int]


def record_requests(
    launches: Launches,
    buffers: Sequence[Any],
    scalars: Sequence[Any],
    most_blocks: int | None = None,
) -> list[Request]:
    """Runs the launches on the checker, and returns their global and shared requests.

    With `most_blocks`, only so many blocks of each launch run, spread over its grid. That makes
    full-size launches affordable, but leaves the results undefined.
    """
    inputs = Inputs(buffers, scalars, plan_workspace(launches))
    inputs.defined[:] = most_blocks is not None
    requests: list[Request] = []
    for number, (kernel, counters) in enumerate(unrolled(launches.steps)):
        launch = _RecordedLaunch(kernel, inputs, counters)
        launch.run(_sample(kernel.grid, most_blocks) if most_blocks else positions(kernel.grid))
        requests += launch.requests(number)
    return requests


def _sample(grid: Triple, most: int) -> Iterator[Triple]:
    total = math.prod(grid)
    count = min(total, most)
    # A step of about total / golden ratio favours no row or column of the grid.
    step = next(n for n in itertools.count(int(total * 0.618)) if math.gcd(n, total) == 1)
    middle = (grid[2] // 2 * grid[1] + grid[1] // 2) * grid[0] + grid[0] // 2
    for block in sorted((middle + k * step) % total for k in range(count)):
        row, x = divmod(block, grid[0])
        yield x, row % grid[1], row // grid[1]


class _RecordedLaunch(Launch):
    """Lanes share a request when they are at one instruction, on the same trip of each loop."""

    def __init__(self, kernel: KernelCode, inputs: Inputs, counters: Mapping[Var, int]) -> None:
        self._trips: dict[int, list[int]] = defaultdict(list)
        self._regions: dict[str, Region] = {}
        self._offsets: dict[tuple[Any, ...], dict[int, list[int]]] = defaultdict(dict)
        super().__init__(kernel, inputs, counters)

    def expose(self, argument: Any) -> Any:
        if not isinstance(argument, Checked):
            return argument
        self._regions[argument.region.name] = argument.region
        return Observed(argument, self._record)

    def names(self) -> dict[str, Any]:
        loops = dict.fromkeys(("range", "unroll"), self._counting_range)
        spans = {
            "load_span": partial(self._move_span, load_span),
            "store_span": partial(self._move_span, store_span),
        }
        return super().names() | loops | spans

    def _move_span(
        self, move: Callable[..., Any], pointer: Observed, offset: int, *rest: Any
    ) -> Any:
        """Each of its vectors is a request."""
        *_, count, lanes = rest
        for first in self._counting_range(offset, offset + count, lanes):
            for at in range(first, first + lanes):
                self._record(pointer.region, at, move is store_span)
        return move(pointer.pointer, offset, *rest)

    def _counting_range(self, *bounds: int) -> Iterator[int]:
        trips = self._trips[self.clock.thread]
        depth = len(trips)
        try:
            for trip, value in enumerate(range(*bounds)):
                trips[depth:] = [trip]
                yield value
        finally:
            del trips[depth:]

    def _record(self, region: Region, offset: int, writes: bool) -> None:
        frame = sys._getframe(1)
        while frame.f_code.co_filename != FILE_NAME and frame.f_back:
            frame = frame.f_back
        thread = self.clock.thread
        warp, lane = divmod(thread, WARP)
        what = (self.clock.block, frame.f_lineno, region.name, writes)
        when = (warp, frame.f_lasti, *self._trips[thread])
        self._offsets[what, when].setdefault(lane, []).append(offset)

    def requests(self, number: int) -> Iterator[Request]:
        for ((block, line, name, writes), _), lanes in self._offsets.items():
            region = self._regions[name]
            size = region.dtype.itemsize
            width = size * max(map(len, lanes.values()))
            starts = {lane: region.address + offsets[0] * size for lane, offsets in lanes.items()}
            yield Request(
                self.kernel, number, block, line, name, region.memory, writes, width, starts
            )
