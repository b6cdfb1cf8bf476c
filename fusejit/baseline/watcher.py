"""Gives a twin to each of the user's functions that a watched call reaches."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, partial, update_wrapper
from types import CodeType, FunctionType, GeneratorType, MethodType
from typing import Any

from fusejit.baseline.admission import Admission
from fusejit.baseline.bodies import Bodies
from fusejit.baseline.budget import Budget
from fusejit.baseline.generators import script_of_generator
from fusejit.baseline.hooks import wake_hooks
from fusejit.baseline.progress import Progress
from fusejit.baseline.regions import Settings, release_memory
from fusejit.baseline.twins import Twin
from fusejit.baseline.visits import RUNNING, Outlook
from fusejit.collector import without_collections
from fusejit.frontend.code.packages import is_library_object
from fusejit.frontend.code.solvers import call_from, is_solver, with_callback_changed
from fusejit.frontend.python.script import script_of

_MOST_TWINS = 4096


class Watcher:
    """Gives the twin of each of the user's functions that is called."""

    def __init__(self, settings: Settings, package: str) -> None:
        self.bodies = Bodies(settings, self.callee)
        self._home, self._admission = {"__name__": package}, Admission()
        # Keyed by identity, since hashing a code object is slow. Each entry keeps its code alive.
        self._twins: dict[int, tuple[CodeType, Twin | None]] = {}

    def call(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], budget: Budget
    ) -> Any:
        Progress.calls += 1
        wake_hooks()
        result = spending(budget, self._call, function, args, kwargs)
        if type(result) is GeneratorType and RUNNING.budget is RUNNING.between_calls:
            RUNNING.budget = RUNNING.between_calls = budget
        return result

    def _call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.callee(function)(*args, **kwargs)

    def callee(self, function: Any) -> Any:
        kind = type(function)
        if kind is MethodType and type(function.__func__) is FunctionType:
            twin = self.callee(function.__func__)
            return function if twin is function.__func__ else MethodType(twin, function.__self__)
        if kind is FunctionType:
            if (found := self._twins.get(id(code := function.__code__))) is None:
                admission, is_users = self._admission, not is_library_object(function, self._home)
                if is_users and (admission.is_weighing(code) or admission.is_long_formula(code)):
                    return partial(self._call_formula, function)
                if is_users and not admission.admits(code):
                    return function
                found = self._add(function)
            if found[1] is None:
                return partial(self._solve, function) if is_solver(function) else function
            return found[1].of(function)
        if kind is partial:
            twin = self.callee(function.func)
            if twin is not function.func:
                return partial(twin, *function.args, **function.keywords)
        if kind is type and _is_made_plainly(function):
            twin = self.callee(function.__init__)
            if twin is not function.__init__:
                return partial(_made, function, twin)
        return function

    def _call_formula(self, function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
        # It is no better for the recorder than a long loop.
        Progress.long_loops += 1
        if not self._admission.admits_formula(function, [*args, *kwargs.values()]):
            return function(*args, **kwargs)
        if id(function.__code__) not in self._twins:
            self._add(function)
        return self.callee(function)(*args, **kwargs)

    def _solve(self, solver: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Its calls of the user's function are the trips of a loop whose end is not known."""
        Progress.long_loops += 1
        outer, RUNNING.outlook = RUNNING.outlook, RUNNING.outlook or Outlook.without_end()
        try:
            changed = with_callback_changed(self._callback, args, kwargs)
            return call_from(sys._getframe(1), solver, *changed)
        finally:
            RUNNING.outlook = outer

    def _callback(self, function: Any) -> Any:
        """A solver may read its attributes, as `curve_fit` reads `__wrapped__`."""
        plain = function.__func__ if type(function) is MethodType else function
        if type(plain) not in (FunctionType, partial):
            return function
        twin = self.callee(plain)
        if type(twin) is not type(plain):
            update_wrapper(twin, plain)
        else:
            twin.__dict__ = plain.__dict__
        return twin if plain is function else MethodType(twin, function.__self__)

    @without_collections()
    def _add(self, function: FunctionType) -> tuple[CodeType, Twin | None]:
        if len(self._twins) > _MOST_TWINS:
            self._twins.clear()
            self.bodies.known.clear()
        code, script = function.__code__, None
        if not is_library_object(function, self._home):
            script = script_of(code)
            # Under `strict` no region starts at a block, as those of a generator do.
            if script is None and not self.bodies.settings.is_strict:
                script = script_of_generator(code)
        twin = Twin(self.bodies.of(script), function) if script else None
        return self._twins.setdefault(id(code), (code, twin))


def spending(budget: Budget, action: Callable[..., Any], *args: Any) -> Any:
    """Calls `action`, whose loops are compiled at the cost of this budget."""
    outer, RUNNING.budget = RUNNING.budget, budget
    try:
        return action(*args)
    finally:
        RUNNING.budget = outer
        release_memory()


def _is_made_plainly(kind: Any) -> bool:
    """Whether a class is made by `__init__` alone, and that has a loop."""
    initialise = kind.__init__
    if kind.__new__ is not object.__new__ or type(initialise) is not FunctionType:
        return False
    script = script_of(initialise.__code__) if not is_library_object(kind, {}) else None
    return script is not None and any(statement.is_loop for statement in script.statements)


def _made(kind: type, initialise: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    made: Any = object.__new__(kind)
    if (result := initialise(made, *args, **kwargs)) is not None:
        raise TypeError(f"__init__() should return None, not {type(result).__name__!r}")
    return made


watcher = cache(Watcher)
