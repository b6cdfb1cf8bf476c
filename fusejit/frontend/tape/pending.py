"""The tape of operations that have not run, and the flush that runs them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from fusejit.frontend.tape.memory import Memory
from fusejit.frontend.tape.ops import Buffer, Entry, Op, View
from fusejit.frontend.tape.originals import Original
from fusejit.frontend.tape.rolling import find_loops, lifetimes, roll
from fusejit.frontend.tape.segment import Segment, key_of
from fusejit.frontend.tape.trace import TraceBuilder

# The tape is flushed when it is this long, which bounds its memory and the size of a program.
MAX_PENDING = 16_384


class Pending:
    """`ops[k]` has the time `flushed + k + 1`."""

    def __init__(self, name: str, memory: Memory) -> None:
        self.name, self.memory = name, memory
        self.ops: list[Op] = []
        self.flushed = 0
        # By their first ops.
        self.originals: dict[Op, Original] = {}
        self.scalar_names: dict[int, str] = {}

    @property
    def now(self) -> int:
        return self.flushed + len(self.ops)

    @property
    def elements(self) -> int:
        return sum(op.target.form.size for op in self.ops)

    @property
    def kinds(self) -> int:
        """How many of the ops differ in what they do, their line or their form."""
        return len({(op.operation, id(op.line), op.target.form) for op in self.ops})

    def since(self, start: int) -> list[Op]:
        """The ops after that time that are still pending."""
        return self.ops[max(start - self.flushed, 0) :]

    def is_waiting(self, buffer: Buffer) -> bool:
        """Whether a write to `buffer` is pending."""
        return buffer.written > self.flushed

    def maker(self, buffer: Buffer) -> Op | None:
        """The pending op that gives a buffer its contents, if no other has changed them."""
        if buffer.settled or buffer.written != buffer.born or not self.is_waiting(buffer):
            return None
        return self.ops[buffer.born - self.flushed - 1]

    def take(self, count: int, returned: Iterable[View] = (), rolls: bool = True) -> Segment:
        """Remove the first `count` ops, as a segment."""
        ops, is_wanted = self.ops[:count], self._wanted_after(count)
        entries = roll(ops, find_loops(ops, lambda: lifetimes(ops, is_wanted))) if rolls else ops
        return self._segment(count, entries, is_wanted, returned)

    def take_some(self) -> Segment:
        """Remove most ops, ending where the rest will make the same segment again.

        That is at the end of the main loop's last whole trip, if there is a main loop.
        """
        ops = self.ops
        loops = find_loops(ops, lambda: lifetimes(ops, lambda buffer: buffer.is_alive))
        main = max(loops, key=lambda loop: loop.stop - loop.start, default=None)
        if main is None or main.stop - main.start < len(ops) // 4 or main.stop < len(ops) // 2:
            return self.take(self._start_of_last_cycle())
        entries = roll(ops[: main.stop], [loop for loop in loops if loop.stop <= main.stop])
        return self._segment(main.stop, entries, self._wanted_after(main.stop), ())

    def _start_of_last_cycle(self) -> int:
        """Where a loop that did not roll last began a trip, leaving out the newest few ops."""
        recent = len(self.ops) - len(self.ops) // 16
        keys = [(op.operation, id(op.line)) for op in self.ops]
        latest = {key: position for position, key in enumerate(keys[:recent])}
        return next(latest[key] for key in keys if latest[key] >= recent // 2)

    def _wanted_after(self, count: int) -> Callable[[Buffer], bool]:
        needed = {
            view.buffer
            for op in self.ops[count:]
            for view in (op.target, *op.operands)
            if isinstance(view, View)
        }
        # Each buffer is asked once: the collector may clear a holder at any moment.
        answers: dict[Buffer, bool] = {}
        return lambda buffer: answers.setdefault(buffer, buffer in needed or buffer.is_alive)

    def _segment(
        self,
        count: int,
        entries: Sequence[Entry],
        is_wanted: Callable[[Buffer], bool],
        returned: Iterable[View],
    ) -> Segment:
        builder = TraceBuilder()
        trace = builder.trace(self.name, entries, is_wanted, returned, self.scalar_names)
        made = [op.target.buffer for op in self.ops[:count] if not op.target.buffer.settled]
        for buffer in (*builder.buffers, *made):
            buffer.settled = True
        originals = self._take_originals(count, entries) if self.originals else {}
        del self.ops[:count]
        self.flushed += count
        buffers = list(builder.buffers)
        return Segment(key_of(trace), buffers, builder.numbers, made, self.memory, originals)

    def _take_originals(self, count: int, entries: Sequence[Entry]) -> dict[int, Original]:
        """Those whose ops are all among the entries, and not rolled, by their positions there."""
        taken: dict[Entry, Original] = {
            op: self.originals.pop(op) for op in self.ops[:count] if op in self.originals
        }
        found = ((at, taken[entry]) for at, entry in enumerate(entries) if entry in taken)
        return {at: each for at, each in found if entries[at : at + len(each.ops)] == each.ops}
