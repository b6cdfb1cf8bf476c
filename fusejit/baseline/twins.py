"""A function's twin, which is its own code but for handing loops to the interpreter."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, compress, repeat
from types import CellType, CodeType, FunctionType
from typing import Any

from fusejit.baseline.bodies import Body
from fusejit.baseline.costs import ENTRY_SECONDS
from fusejit.baseline.effort import Effort
from fusejit.baseline.generators import hand_over_runs
from fusejit.baseline.interpreter import Frame, Signal
from fusejit.baseline.progress import Progress, Trial
from fusejit.baseline.sites import Site
from fusejit.baseline.templates import ancestors
from fusejit.baseline.visits import RUNNING
from fusejit.frontend.python.lengths import MOST_RECORDED_TRIPS, most_recorded_items, plain_length
from fusejit.frontend.python.pieces import Builder, name, returning
from fusejit.frontend.python.script import Statement

# A function that nothing can be made of is called as it is after this many calls.
_TRIAL_CALLS = 2000
# Its whole body is offered for compiling once its calls seem to have taken this many seconds.
_HEAVY_SECONDS = 0.1
# The interpreter's frames count towards Python's limit, so deeper recursion goes on without it.
_DEEPEST_RECURSION = 12


class Twin:
    """The instrumented `code` of a function, or None once that has proved useless."""

    def __init__(self, body: Body, function: FunctionType) -> None:
        self._body, self._trial = body, Trial(_TRIAL_CALLS)
        self._effort = Effort(body.script.nodes, with_loops=False)
        # Not the function itself, whose closure may hold arrays.
        self._globals = function.__globals__
        self._calls = self._next_weighing = 0
        self._seconds = 0.0
        # A list, since threads can append and pop without a lock.
        self._calls_running: list[None] = []
        is_generator = function.__code__.co_flags & inspect.CO_GENERATOR
        build = self._generator if is_generator else self._instrumented
        builder = Builder(body.script, function.__globals__, body.bodies.new_hook)
        definition = body.script.definition
        self.code: CodeType | None = builder.compiled(
            definition.args, build(builder), definition, ()
        )
        self._hooks = builder.hooks

    def of(self, function: FunctionType) -> Callable[..., Any]:
        if self.code is None or self._trial.has_failed() or self._is_barren():
            self.code = None
            return function
        if len(self._calls_running) >= _DEEPEST_RECURSION or self._is_covered():
            return function
        twin = FunctionType(
            self.code,
            function.__globals__,
            function.__name__,
            function.__defaults__,
            function.__closure__,
        )
        twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
        return twin

    def _is_barren(self) -> bool:
        """Whether it is too light to compile and leads to nothing, however other code fares."""
        is_light = self._calls >= _TRIAL_CALLS and self._seconds < 2 * ENTRY_SECONDS
        return is_light and self._leads_nowhere()

    def _is_covered(self) -> bool:
        """Whether its work is left to the region of a loop that is under way."""
        if not (RUNNING.outlook and RUNNING.outlook.is_whole and self._leads_nowhere()):
            return False
        return not any(site.running for site in self._body.entries.values())

    def _leads_nowhere(self) -> bool:
        has_loops = not all(site.is_plain for site in self._body.loops.values())
        return not (has_loops or any(hook.is_on for hook in self._hooks))

    def _instrumented(self, builder: Builder) -> list[ast.stmt]:
        body, script = self._body, self._body.script
        for statement, node in script.comprehensions:
            if not any(statement.loops_around()):
                items, note = (
                    node.generators[0].iter,
                    partial(_note_items, most_recorded_items(node)),
                )
                builder.replacements[items] = builder.call(note, builder.copied(items))
        for loop, site in body.loops.items():
            if not any(around.is_loop for around in ancestors(loop)):
                offer = returning(
                    builder.call(partial(self._run_loop, loop), builder.closure(script.variables))
                )
                is_plain = builder.attribute(site, "is_plain")
                builder.replacements[loop.node] = ast.If(
                    is_plain, [builder.copied(loop.node)], [offer]
                )
        arguments = [name(each) for each in script.code.co_varnames[: script.code.co_argcount]]
        whole = [
            returning(builder.call(self._run_all, builder.closure(script.variables))),
            ast.Return(),
        ]
        start = ast.If(builder.call(self._is_heavy, *arguments), whole, [])
        return [start, *builder.copied(script.nodes)]

    def _generator(self, builder: Builder) -> list[ast.stmt]:
        script = self._body.script
        hand_over_runs(builder, script, self._run_between_yields, self._site_of_run)
        return [*builder.copied(script.nodes)]

    def _site_of_run(self, run: Statement) -> Site:
        self._body.enter_at(run.body, 0)
        return self._body.entries[run.body[0]]

    def _run_between_yields(self, run: Statement, closure: Any) -> Signal:
        body, site = self._body, self._site_of_run(run)
        try:
            return self._interpreted(self._frame(closure).block, run.body)
        finally:
            inner = (each for loop, each in body.loops.items() if run in ancestors(loop))
            is_idle = site.is_hopeless and all(each.is_plain for each in inner)
            if is_idle and not body.is_promising(next(run.loops_around(), None)):
                site.is_plain = True

    def _frame(self, closure: Any) -> Frame:
        script, cells = self._body.script, closure.__closure__ or ()
        free = tuple(cells[script.variables.index(each)] for each in script.code.co_freevars)
        return Frame(
            self._body,
            FunctionType(script.code, closure.__globals__, None, None, free or None),
            cells,
        )

    def _run_loop(self, loop: Statement, closure: Any) -> Signal:
        return self._interpreted(self._frame(closure).statement, loop)

    def _interpreted(self, run: Callable[[Any], Signal], part: Any) -> Signal:
        self._calls_running.append(None)
        try:
            return run(part) or ()
        finally:
            self._calls_running.pop()

    def _is_heavy(self, *arguments: Any) -> bool:
        """Whether to offer the whole body for compiling, and not only its loops."""
        self._calls += 1 + RUNNING.budget.unwatched
        if self._calls >= self._next_weighing:
            self._next_weighing, code = 2 * self._calls, self._body.script.code
            # So many calls are no better for the recorder than a long loop.
            Progress.long_loops += self._calls >= MOST_RECORDED_TRIPS
            values = {name: self._globals.get(name) for name in self._effort.names}
            values |= zip(code.co_varnames, arguments, strict=False)
            cells = tuple(CellType() for _ in code.co_freevars)
            function = FunctionType(code, self._globals, None, None, cells)
            self._seconds = self._effort.seconds(function, values)
        if self._calls * self._seconds < _HEAVY_SECONDS or self._seconds < 2 * ENTRY_SECONDS:
            return False
        if RUNNING.outlook and RUNNING.outlook.is_whole:
            return any(site.running for site in self._body.sites_in(None))
        first = self._body.entries.get(self._body.script.body[0])
        if first is None or not (first.is_hopeless or first.is_promising):
            return True
        if self._body.quiet_visits(None) < 1:
            return True
        self._body.pass_blocks(None, 1)
        return False

    def _run_all(self, closure: Any) -> Signal:
        self._body.enter_at(self._body.script.body, 0)
        return self._interpreted(self._frame(closure).block, self._body.script.body)


def _note_items(most: int, items: Any) -> Any:
    """A long comprehension is no better for the recorder than a long loop."""
    if hasattr(type(items), "__next__"):
        return compress(items, chain(repeat(True, most), _noting_long_loop(), repeat(True)))
    Progress.long_loops += plain_length(items) > most
    return items


def _noting_long_loop() -> Iterator[bool]:
    Progress.long_loops += 1
    yield True
