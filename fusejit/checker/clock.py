"""Who is running, and which earlier accesses are ordered before theirs.

An epoch is what one block does between two barriers. Blocks run one after another, so epochs
are numbered through the launch, and each access is stamped with its epoch and thread. An access
is ordered before another only if one thread made both, or one block made them in different
epochs. A stamp `s` therefore conflicts with the running thread's if it differs from it and
`s >= epoch_start or s < block_start`.
"""

from fusejit.emit.code import KernelCode, Triple
from fusejit.schedule.gpu_limits import MOST_THREADS

# Stamps are even. The odd number after one stands for "that thread, among others".
THREAD_STEP = 2
AMONG_OTHERS = 1
_EPOCH_STEP = MOST_THREADS * THREAD_STEP


class Fault(Exception):
    """What the running thread did wrong, as a phrase that follows its name."""

    def __init__(self, deed: str, line: int | None = None) -> None:
        super().__init__(deed)
        self.line = line


class Clock:
    __slots__ = ("_blocks", "_kernel", "block_start", "epoch_start", "stamp")

    def __init__(self, kernel: KernelCode) -> None:
        self._kernel = kernel
        self._blocks: list[Triple] = []
        self.block_start = self.epoch_start = self.stamp = 0

    @property
    def block(self) -> Triple:
        return self._blocks[-1]

    @property
    def thread(self) -> int:
        return (self.stamp - self.epoch_start) // THREAD_STEP

    def start_block(self, block: Triple) -> None:
        self.block_start = self.epoch_start = self.stamp = len(self._blocks) * _EPOCH_STEP
        self._blocks.append(block)

    def pass_barrier(self) -> None:
        self.epoch_start += _EPOCH_STEP
        self._blocks.append(self.block)

    def stamp_of(self, thread: int) -> int:
        return self.epoch_start + thread * THREAD_STEP

    def name(self, stamp: int) -> str:
        epoch, rest = divmod(stamp, _EPOCH_STEP)
        block = self._blocks[epoch]
        if self._kernel.target == "cpu":
            return f"task {block[0]}"
        width, height, _ = self._kernel.block
        row, x = divmod(rest // THREAD_STEP, width)
        name = f"thread {(x, row % height, row // height)} of block {block}"
        return f"{name}, among others," if stamp & AMONG_OTHERS else name

    def race(self, deed: str, other: int, other_deed: str) -> Fault:
        order = "no barrier between them" if other >= self.block_start else "nothing to order them"
        return Fault(f"{deed}, which {self.name(other)} {other_deed}: a race, with {order}")
