"""The profile of a run as text: each function's time by line, and what is most worth changing."""

from __future__ import annotations

import linecache
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from fusejit.explain.loops import Loop, Obstacle
from fusejit.explain.wording import counted, duration
from fusejit.ir.line import Line
from fusejit.profiling import Kind
from fusejit.profiling.ledger import Account

_KINDS: tuple[Kind, ...] = get_args(Kind)
_HEADINGS = ("kernels", "library", "Python", "compiling")
_MOST_LINES, _MOST_CHANGES, _WIDTH = 20, 3, 100
# A line or a change that stands for less of a function's time is left out.
_LEAST_SHARE = 0.005
# The share of each kind of time that a change is likely to save.
_GAIN_IN_PYTHON, _GAIN_IN_LIBRARY, _GAIN_IN_KERNELS, _GAIN_IN_COMPILING = 0.9, 0.5, 0.25, 0.3
# A call this short is mostly the cost of calling.
_SHORT_CALL = 1e-4


def describe(accounts: Iterable[Account], loops: Sequence[Loop]) -> str:
    profiles = sorted((_Profile(each, loops) for each in accounts), key=lambda each: -each.total)
    return "".join("\n".join([*profile.lines(), "", ""]) for profile in profiles)


class _Profile:
    def __init__(self, account: Account, loops: Sequence[Loop]) -> None:
        self._account = account
        self._table: dict[Line | None, dict[Kind, float]] = defaultdict(lambda: defaultdict(float))
        for (line, kind), seconds in list(account.seconds.items()):
            self._table[line or account.line][kind] += seconds
        samples = dict(account.samples) or {((), "python"): 1.0}
        scale = account.rest / sum(samples.values())
        self._samples = [(*seen, weight * scale) for seen, weight in samples.items()]
        for stack, work, seconds in self._samples:
            self._table[stack[0] if stack else account.line][work] += seconds
        self._totals = {kind: sum(row[kind] for row in self._table.values()) for kind in _KINDS}
        self.total = sum(self._totals.values())
        seen = {*self._table, *(line for stack, _, _ in self._samples for line in stack)}
        seen |= {line for _, line, _ in account.events}
        self._loops = [loop for loop in loops if any(map(loop.holds, seen))]

    def lines(self) -> Iterator[str]:
        account = self._account
        where = f" ({account.line})" if account.line else ""
        calls = counted(account.calls, "call")
        yield f"fusejit profile of {account.name}{where}: {calls}, {duration(self.total)}"
        yield from self._time_table()
        if self._loops:
            yield "Loops"
        for loop in self._loops:
            yield from (f"  {line}" for line in self._loop_lines(loop))
        changes = sorted(self._changes(), reverse=True)[:_MOST_CHANGES]
        changes = [change for change in changes if change[0] >= _LEAST_SHARE * self.total]
        if changes:
            yield "Most worth changing"
        for number, (_, change) in enumerate(changes, 1):
            yield textwrap.fill(
                change, _WIDTH, initial_indent=f"  {number}. ", subsequent_indent="     "
            )

    def _time_table(self) -> Iterator[str]:
        def cells(row: dict[Kind, float]) -> str:
            return "".join(f"{duration(row[kind]) if row[kind] else '-':>11}" for kind in _KINDS)

        totals = {line: sum(row.values()) for line, row in self._table.items()}
        longest = sorted(totals, key=lambda line: -totals[line])[:_MOST_LINES]
        shown = [line for line in longest if totals[line] >= _LEAST_SHARE * self.total]
        yield "".join(f"{heading:>11}" for heading in _HEADINGS)
        yield f"{cells(self._totals)}  in all"
        for line in sorted(shown, key=lambda line: (line.file, line.number) if line else ("", 0)):
            text = linecache.getline(line.file, line.number).strip() if line else ""
            yield f"{cells(self._table[line])}  {line or 'elsewhere'}  {text[:60]}".rstrip()

    def _loop_lines(self, loop: Loop) -> Iterator[str]:
        head, *obstacles = loop.describe()
        runs = self._count("run", loop.line)
        yield f"{head} ({counted(runs, 'native run')})" if runs else head
        yield from obstacles

    def _count(self, event: str, line: Line | None = None) -> int:
        events = self._account.events.items()
        return sum(count for (kind, at, _), count in events if kind == event and line in (None, at))

    def _reasons(self, event: str, line: Line | None = None) -> list[str]:
        """The commonest first."""
        events = self._account.events.most_common()
        return [why for (kind, at, why), _ in events if kind == event and line in (None, at)]

    def _changes(self) -> Iterator[tuple[float, str]]:
        """Each with the seconds that it might save."""
        yield from self._changes_to_loops()
        yield from self._changes_to_calls()
        for (line, kind), seconds in list(self._account.seconds.items()):
            if kind == "library" and (reasons := self._reasons("library", line)):
                yield (
                    _GAIN_IN_LIBRARY * seconds,
                    f"{line} spends {duration(seconds)} outside kernels ({reasons[0]}). "
                    "Call it less often or on less data, or write it with functions that fuse.",
                )
        if seconds := self._totals["kernels"]:
            line = max(self._table, key=lambda each: self._table[each]["kernels"])
            yield (
                _GAIN_IN_KERNELS * seconds,
                f"Kernels take {duration(seconds)}, most of all for {line}. Use float32 where it "
                "is enough, keep fewer arrays alive, or try fastmath=True.",
            )
        if seconds := self._totals["compiling"]:
            yield (
                _GAIN_IN_COMPILING * seconds,
                f"Importing, compiling and loading take {duration(seconds)}. Keep the disk cache "
                "between runs, and do more work in each process.",
            )

    def _changes_to_loops(self) -> Iterator[tuple[float, str]]:
        spent: dict[tuple[Loop, Obstacle], float] = defaultdict(float)
        for stack, work, seconds in self._samples:
            around = (
                (loop, stop)
                for line in stack
                for loop in sorted(self._loops, key=lambda each: -each.line.number)
                if loop.holds(line) and (stop := loop.first_stop)
            )
            if work != "compiling" and (stopped := next(around, None)):
                spent[stopped] += seconds
        for (loop, obstacle), seconds in spent.items():
            yield (
                _GAIN_IN_PYTHON * seconds,
                f"The loop at {loop.line} spends {duration(seconds)} in Python and NumPy. "
                f"{obstacle}",
            )

    def _changes_to_calls(self) -> Iterator[tuple[float, str]]:
        account = self._account
        calls, recorded = account.calls, self._count("recorded")
        recording = account.recording
        outside = self._totals["python"] + self._totals["library"]
        if recorded > 2 and recorded > calls / 4:
            yield (
                _GAIN_IN_PYTHON * recording,
                f"{recorded:,} of {calls:,} calls were recorded, which took {duration(recording)}, "
                f"because {self._reasons('recorded')[0]}. Move that out of the function, or put "
                "@fuse on the function that has the loop.",
            )
        if calls > 100 and self.total - self._totals["compiling"] < calls * _SHORT_CALL:
            yield (
                _GAIN_IN_PYTHON * outside,
                f"Each of the {calls:,} calls is too short to gain much. Put @fuse on the function "
                "that has the loop, so that the loop is compiled whole.",
            )
        elif reasons := self._reasons("plain"):
            yield (
                _GAIN_IN_LIBRARY * outside * self._count("plain") / calls,
                f"{self._count('plain'):,} of {calls:,} calls ran as the plain function, because "
                f"{reasons[0]}.",
            )
