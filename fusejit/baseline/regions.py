"""A captured region in this process: its guards, its worth, and its machine code."""

from __future__ import annotations

import pickle
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple

from fusejit.frontend.capture import support
from fusejit.frontend.capture.support import Note, Summary
from fusejit.frontend.code.packages import is_library_object
from fusejit.frontend.python.script import Statement
from fusejit.host import frame
from fusejit.host.compiled import Compiled, Loaded, Run
from fusejit.runtime import cache

_MOST_STORED = 8
# A region that does less work than this, so many times in a row, is leaving early each time.
_LEAST_WORK, _MOST_IDLE_RUNS = 200, 200

# Between calls of a fused function, a region keeps no more memory than this.
_MOST_KEPT_BYTES = 1 << 20

# The regions that hold more for their next run.
holding_memory: set[Region] = set()


class Settings(NamedTuple):
    """If it `insists`, a region uses kernels even where NumPy would be faster."""

    fastmath: bool = False
    insists: bool = False
    is_strict: bool = False


class Scope(NamedTuple):
    """What guards are given: a frame's variables and function, and a loop's place."""

    cells: tuple[Any, ...]
    function: Any
    cursor: Any


class Region:
    def __init__(self, summary: Summary, compiled: Compiled | None, program: Any = None) -> None:
        self.summary, self.compiled, self._program = summary, compiled, program
        self.loaded: Loaded | None = None
        self.is_idle = False
        self._idle_runs = 0
        self._runs: list[Run] = []
        self._pins: list[Any] = [None] * len(summary.pins)
        self._names = {
            **support.NAMESPACE,
            "C": summary.constants,
            "P": self._pins,
            "pin": self._pin,
        }
        exec(summary.guards, self._names)
        self._enter = self._names["enter"]

    def _pin(self, place: int, value: Any) -> bool:
        is_same = support.fingerprint(value) == self.summary.pins[place]
        if is_same:
            self._pins[place] = value
        return is_same

    def saving(self, scope: Scope) -> float | None:
        """The seconds of Python that it spares on each trip. None if its guards fail."""
        try:
            loads = self._enter(*scope, bytearray(self.summary.words * frame.WORD))
            return None if loads is None else float(self._names["estimate"](loads))
        except Exception:
            return None

    @property
    def can_compile(self) -> bool:
        return self.compiled is not None or self._program is not None

    def load(self, settings: Settings) -> None:
        if self.compiled is None:
            from fusejit.host.compile import compile_program

            self.compiled = compile_program(self._program, settings.fastmath)
        self.loaded, self._program = Loaded(self.compiled, self._function), None

    def _function(self, source: str) -> Callable[..., Any]:
        found: dict[str, Any] = {}
        exec(
            f"def step(run):\n    V = run.V\n{textwrap.indent(support.in_table(source), '    ')}",
            self._names,
            found,
        )
        step: Callable[..., Any] = found["step"]
        return step

    def run(self, scope: Scope, polls_exit: bool) -> tuple[Any, BaseException | None] | None:
        """Where it left off and what it raised, or None if its guards fail."""
        assert self.loaded is not None
        try:
            run = self._runs.pop()
        except IndexError:
            run = Run(self.loaded, self.summary.words, self.summary.pools)
        try:
            loads = self._enter(*scope, run.parameters)
        except Exception:
            loads = None
        outcome = None
        if loads is not None:
            run.V, run.cells = loads, scope.cells
            outcome = run.go(polls_exit)
            self._idle_runs = self._idle_runs + 1 if run.words[frame.WORK] < _LEAST_WORK else 0
            self.is_idle = self._idle_runs > _MOST_IDLE_RUNS
        self._runs.append(run)
        if run.held_bytes > _MOST_KEPT_BYTES:
            holding_memory.add(self)
        return outcome

    def release_memory(self) -> None:
        self._runs = [run for run in self._runs if run.held_bytes <= _MOST_KEPT_BYTES]


def release_memory() -> None:
    while holding_memory:
        with suppress(KeyError):
            holding_memory.pop().release_memory()


class Shelf:
    """The regions that earlier processes captured at one place, after the same `earlier` ones."""

    def __init__(
        self, statement: Statement, is_loop: bool, settings: Settings, earlier: Sequence[Region]
    ) -> None:
        self._statement, self._is_loop, self._settings = statement, is_loop, settings
        self._hints: list[Mapping[str, Any]] = [region.summary.hints for region in earlier]
        history = sha256("".join(region.summary.guards for region in earlier).encode()).hexdigest()
        place = statement.script.digest, statement.number, is_loop
        self._key = f"region {place} {settings} {history} {sys.flags.optimize} {_machine()}"

    def find(self, scope: Scope) -> Region | None:
        regions = (Region(*pickle.loads(entry)) for entry in self._entries().values())
        return next((region for region in regions if region.saving(scope) is not None), None)

    def capture(self, scope: Scope) -> Region | Note:
        from fusejit.frontend.capture.region import capture

        def is_library(value: Any) -> bool:
            return is_library_object(value, scope.function.__globals__)

        found = capture(
            self._statement,
            self._is_loop,
            scope._asdict(),
            self._hints,
            is_library,
            self._settings.insists,
        )
        return found if isinstance(found, Note) else Region(found[0], None, found[1])

    def store(self, region: Region) -> None:
        summary = region.summary
        with suppress(pickle.PicklingError, TypeError, AttributeError):
            name = sha256(pickle.dumps((summary.guards, summary.pins, summary.constants))).digest()
            entries = {name: pickle.dumps((summary, region.compiled))}
            entries |= {key: entry for key, entry in self._entries().items() if key != name}
            cache.store(self._key, pickle.dumps(dict(list(entries.items())[:_MOST_STORED])))

    def _entries(self) -> dict[bytes, bytes]:
        data = cache.load(self._key)
        entries: dict[bytes, bytes] = pickle.loads(data) if data else {}
        return entries


def _machine() -> str:
    from fusejit.codegen.machine import machine_key

    return machine_key()
