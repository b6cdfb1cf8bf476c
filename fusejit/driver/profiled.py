"""Calls under `FUSEJIT_PROFILE`, and the report that is written when the process ends."""

from __future__ import annotations

import atexit
import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from fusejit import profiling
from fusejit.driver import sampler
from fusejit.frontend.code.packages import home_package, name_of
from fusejit.ir.line import Line
from fusejit.profiling import ledger


class Profiled:
    """A caller whose calls go on their function's account."""

    def __init__(self, caller: Any) -> None:
        self._caller = caller
        self._account: ledger.Account | None = None

    def call(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        sampler.start()
        self._account = self._account or _account_of(fn)
        with ledger.Span(None, {}, self._account, sys._getframe()):
            return self._caller.call(fn, args, kwargs)


def _account_of(fn: Any) -> ledger.Account:
    while type(fn) is partial:
        fn = fn.func
    code = getattr(inspect.unwrap(fn), "__code__", None)
    line = Line(code.co_filename, code.co_firstlineno) if code else None
    account = ledger.Account(name_of(fn), line, home_package(fn))
    return ledger.accounts.setdefault((account.name, line), account)


@atexit.register
def _report() -> None:
    from fusejit.explain.loops import observed
    from fusejit.explain.profile import describe

    loops = [observed(site) for site in ledger.sites if site.verdict]
    text = describe([account for account in ledger.accounts.values() if account.calls], loops)
    if profiling.PATH:
        try:
            with open(profiling.PATH, "a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(text)
            return
        except OSError as error:
            print(f"FUSEJIT_PROFILE names a file that cannot be written: {error}", file=sys.stderr)
    print(text, end="", file=sys.stderr)
