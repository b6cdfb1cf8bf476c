"""Chooses how a bare `@fuse` runs a call on the CPU: as its own bytecode, or under recording."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cached_property
from types import GeneratorType
from typing import TYPE_CHECKING, Any

from fusejit.baseline.budget import Budget
from fusejit.collector import without_collections
from fusejit.driver.options import Options
from fusejit.driver.temporaries import keep_pages
from fusejit.frontend.code.packages import home_package
from fusejit.frontend.python.lengths import reaches_long_loops

if TYPE_CHECKING:
    from fusejit.baseline.watcher import Watcher
    from fusejit.driver.adaptive import AdaptiveCaller
    from fusejit.driver.spells import Spells


class Tiers:
    """A function with long loops runs as Python on true arrays, and its loops are compiled whole.

    Any other is recorded and replayed. Each way is imported only if it is taken.
    """

    def __init__(self, options: Options) -> None:
        self._options, self._budget = options, Budget()
        self._watcher: Watcher | None = None
        self._spells: Spells | None = None
        self._host_types: set[tuple[type, ...]] = set()
        self.call: Callable[..., Any] = self._call_first

    def _call_first(self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with without_collections():
            has_long_loops = reaches_long_loops(fn, args, kwargs)
        if not has_long_loops:
            return self._start_recording(fn, args, kwargs)
        from fusejit.baseline.progress import Progress

        self._watch_loops(fn)
        before = Progress.long_loops
        result = self.call(fn, args, kwargs)
        # A generator's loops run after the call.
        if Progress.long_loops == before and type(result) is not GeneratorType:
            self.call = self._start_recording
        return result

    def _start_recording(self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._recorder.on_long_loop = lambda: self._watch_loops(fn)
        self.call = self._recorder.call
        return self.call(fn, args, kwargs)

    @without_collections()
    def _watch_loops(self, fn: Any) -> None:
        from fusejit.baseline.regions import Settings
        from fusejit.baseline.watcher import watcher
        from fusejit.driver.spells import Spells

        keep_pages()
        self._watcher = watcher(Settings(self._options.fastmath), home_package(fn))
        self._spells, self.call = Spells(fn), self._call_watched

    def _call_watched(self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        assert self._watcher is not None and self._spells is not None
        budget = self._budget
        spell = self._spells.of(args, kwargs) if budget.is_idle else None
        if spell and spell.left > 0:
            spell.left -= 1
            return fn(*args, **kwargs)
        may_be_foreign = "dask.array" in sys.modules or "xarray" in sys.modules
        if may_be_foreign and self._is_foreign(fn, args, kwargs):
            return self._recorder.call(fn, args, kwargs)
        budget.start_call(spell.length if spell else 0)
        if spell and not budget.is_first_call:
            spell.renew(budget.has_captured)
        return self._watcher.call(fn, args, kwargs, budget)

    def _is_foreign(self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Python gives Dask's and xarray's own results, so a wrong answer costs only speed."""
        types = tuple(map(type, (*args, *kwargs.values())))
        if types in self._host_types:
            return False
        from fusejit.driver.foreign import is_foreign

        if not (found := is_foreign(fn, args, kwargs)):
            self._host_types.add(types)
        return found

    @cached_property
    def _recorder(self) -> AdaptiveCaller:
        with without_collections():
            from fusejit.driver.adaptive import AdaptiveCaller

        return AdaptiveCaller(self._options, self._budget)
