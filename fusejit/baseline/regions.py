"""A captured region in this process: its guards, its worth, and its machine code."""

from __future__ import annotations

import math
import pickle
import textwrap
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from fusejit import profiling
from fusejit.frontend.capture import support
from fusejit.frontend.capture.support import Summary
from fusejit.frontend.python.script import Script, contents
from fusejit.host import frame
from fusejit.host.compiled import Compiled, Loaded, Run
from fusejit.ir.line import Line

if TYPE_CHECKING:
    from fusejit.host.compile import Compilation

# A region that does less work than this, so many times in a row, is leaving early each time.
_LEAST_WORK, _MOST_IDLE_RUNS = 200, 200

# Between calls of a fused function, a region keeps no more memory than this.
_MOST_KEPT_BYTES = 1 << 20
# Beyond this, a count bears only on how a loop is batched and shared.
_LONG_COUNT = 256

# The regions that hold more for their next run.
_holding_memory: set[Region] = set()


class Settings(NamedTuple):
    """If it `insists`, a region uses kernels even where NumPy would be faster."""

    fastmath: bool = False
    insists: bool = False
    is_strict: bool = False
    on_device: bool = False

    @classmethod
    def for_gpu(cls, fastmath: bool) -> Settings:
        """Only a loop that compiles whole is taken, since Python would need its arrays."""
        return cls(fastmath, insists=True, is_strict=True, on_device=True)


class Scope(NamedTuple):
    """What guards are given: a frame's variables and function, and a loop's place."""

    cells: tuple[Any, ...]
    function: Any
    cursor: Any

    def value_of(self, script: Script, name: str) -> Any:
        if name in script.variables:
            return contents(self.cells[script.variables.index(name)])
        return self.function.__globals__.get(name)


def is_over_iterator(cursor: Any) -> bool:
    """Whether only Python can get a `for` loop's items, so that no region can start at its head."""
    return cursor is not None and cursor.source is None


class Region:
    """It has a `program` if it was captured in this process, and is `stored` once compiled."""

    def __init__(
        self, summary: Summary, settings: Settings, program: Any = None, stored: bytes | None = None
    ) -> None:
        self.summary, self.program, self.stored = summary, program, stored
        self.has_stops = any(n.is_exit and n.reason != support.SELDOM for n in summary.notes)
        self.leaves_loops = any(note.reason == support.OWN_REGION for note in summary.notes)
        # What follows an exit may be inexact, and its own start must not turn on this one's.
        has_exits = any(note.is_exit for note in summary.notes)
        self.may_start_early = summary.is_exact and not (settings.fastmath or has_exits)
        self._settings = settings
        self._compilation: Compilation | None = None
        self.loaded: Loaded | None = None
        self.is_idle = False
        # About how many nanoseconds its native code has run for, at the least.
        self.work = self._polled_work = self._idle_runs = 0
        self._runs: list[Run] = []
        self._go: Callable[[Run, bool], tuple[Any, BaseException | None]] = _go
        # Objects that the guards know by name, as last found in this process.
        self._pins: list[Any] = [None] * len(summary.pins)
        self._names = {
            **support.NAMESPACE,
            "C": summary.constants,
            "P": self._pins,
            "pin": self._pin,
        }
        # What the last entry spent on copying lists, or the last probe would have.
        self.copying_seconds = 0.0
        is_probed = "table(" in summary.guards and not settings.insists
        if is_probed:
            self._names["table"] = partial(self._table, support.NAMESPACE["table"])
        exec(summary.guards, self._names)
        self._enter = self._probe = self._names["enter"]
        if is_probed:
            probing = {**self._names, "table": partial(self._table, support.table_like)}
            exec(summary.guards, probing)
            self._probe = probing["enter"]

    def _pin(self, place: int, value: Any) -> bool:
        is_same = support.fingerprint(value) == self.summary.pins[place]
        if is_same:
            self._pins[place] = value
        return is_same

    def _table(self, make: Any, items: Any, kind: type) -> Any:
        self.copying_seconds += support.TABLE_ITEM_SECONDS * len(items)
        return make(items, kind)

    def _try_guards(self, scope: Scope) -> tuple[Any, float] | None:
        """What they load, and the estimated saving. None if they fail."""
        self.copying_seconds = 0.0
        try:
            loads = self._probe(*scope, bytearray(self.summary.words * frame.WORD))
            return None if loads is None else (loads, float(self._names["estimate"](loads)))
        except Exception:
            return None

    def saving(self, scope: Scope) -> float | None:
        """The seconds of Python that it spares on each trip. None if its guards fail."""
        found = self._try_guards(scope)
        return found[1] if found else None

    def is_made_for(self, scope: Scope) -> bool:
        """Whether it fits, and a capture would give the same, so that a cache changes no bits."""
        if (found := self._try_guards(scope)) is None:
            return False
        loads, most = found[0], _LONG_COUNT if self.summary.is_exact else math.inf
        return all(
            loads[number] is None or min(loads[number], most) == min(count, most)
            for number, count in self.summary.consulted.items()
        )

    @cached_property
    def compiled(self) -> Compiled | None:
        """Reading it loads LLVM, which takes longer than a loop that is not worth compiling."""
        if self.stored is None:
            return None
        machine, compiled = pickle.loads(self.stored)
        return compiled if machine == _machine() else None

    @property
    def is_compiled(self) -> bool:
        return self.compiled is not None

    def order(self) -> bool:
        """Have another process start on its kernels. Returns whether one has."""
        return not self.is_compiled and self._compiling().start()

    def is_order_ready(self) -> bool:
        return self._compilation is not None and self._compilation.is_ready()

    def _compiling(self) -> Compilation:
        from fusejit.host.compile import Compilation

        self._compilation = self._compilation or Compilation(self.program, self._settings.fastmath)
        return self._compilation

    def load(self) -> None:
        if self._settings.on_device:
            from fusejit.host.cuda.run import DeviceLoaded

            self.loaded = DeviceLoaded(self.program, self._function)
        else:
            if self.compiled is None:
                self.compiled = self._compiling().finish()
                self.stored = pickle.dumps((_machine(), self.compiled))
            self.loaded = Loaded(self.compiled, self._function)
        self.program = self._compilation = None

    def _add_work(self, work: int, polls_exit: bool) -> None:
        """An entry counts only its last whole stretch between polls, and the rest after that.

        So must entries that polls cut short, or choices would turn on whether a thread is alive.
        """
        if polls_exit and work and work % frame.WORK_BETWEEN_POLLS == 0:
            self._polled_work = work
        else:
            self.work, self._polled_work = self.work + self._polled_work + work, 0

    def _function(self, source: str) -> Callable[..., Any]:
        found: dict[str, Any] = {}
        exec(
            f"def step(run):\n    V = run.V\n{textwrap.indent(support.in_table(source), '    ')}",
            self._names,
            found,
        )
        step: Callable[..., Any] = found["step"]
        if (line := self.summary.lines_of_steps.get(source)) is None:
            return step
        return profiling.timed(step, "library", lambda: {Line(*line): 1.0})

    def time_runs(self, scope: Scope, head: Line) -> None:
        """For the profile: native time goes to lines as the time that it spares them does."""
        if (found := self._try_guards(scope)) is None:
            return
        seconds = {
            Line(*line): max(eval(support.in_table(source), self._names, {"V": found[0]}), 0)
            for line, source in self.summary.savings_of_lines.items()
        }
        total = sum(seconds.values())
        shares: dict[Line | None, float] = (
            {line: own / total for line, own in seconds.items()} if total else {head: 1.0}
        )

        def go(run: Run, polls_exit: bool) -> tuple[Any, BaseException | None]:
            profiling.count("run", head)
            return run.go(polls_exit)

        self._go = profiling.timed(go, "kernels", lambda: shares)

    def run(self, scope: Scope, polls_exit: bool) -> tuple[Any, BaseException | None] | None:
        """Where it left off and what it raised, or None if its guards fail.

        With `polls_exit`, it comes back to Python a few times a second.
        """
        assert self.loaded is not None
        try:
            run = self._runs.pop()
        except IndexError:
            run = self.loaded.new_run(self.summary.words, self.summary.pools)
        self.copying_seconds = 0.0
        try:
            loads = self._enter(*scope, run.parameters)
        except Exception:
            loads = None
        outcome = None
        if loads is not None:
            run.V, run.cells = loads, scope.cells
            outcome = self._go(run, polls_exit)
            self._add_work(work := run.words[frame.WORK], polls_exit)
            entries = 1 + int(self.copying_seconds / support.ENTRY_SECONDS)
            self._idle_runs = self._idle_runs + entries if work < _LEAST_WORK * entries else 0
            self.is_idle = self._idle_runs > _MOST_IDLE_RUNS
        self._runs.append(run)
        if run.held_bytes > _MOST_KEPT_BYTES:
            _holding_memory.add(self)
        return outcome

    def release_memory(self) -> None:
        self._runs = [run for run in self._runs if run.held_bytes <= _MOST_KEPT_BYTES]


def _go(run: Run, polls_exit: bool) -> tuple[Any, BaseException | None]:
    return run.go(polls_exit)


def release_memory() -> None:
    while _holding_memory:
        with suppress(KeyError):
            _holding_memory.pop().release_memory()


def _machine() -> str:
    from fusejit.codegen.machine import machine_key

    return machine_key()
