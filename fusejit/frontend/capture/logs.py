"""Calls of `logging` whose level is turned off, which do nothing. Any other is left to Python."""

from __future__ import annotations

import sys
from typing import Any

from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.values import Invariant, Refusal, Value, type_of

_LEVELS = {"debug": 10, "info": 20, "warning": 30}


def is_logging_method(owner: Value, name: str) -> bool:
    logging = sys.modules.get("logging")
    kinds = (logging.Logger, logging.RootLogger) if logging else ()
    return name in _LEVELS and isinstance(owner, Invariant) and type_of(owner) in kinds


def is_logging_function(function: Any) -> bool:
    name = getattr(function, "__name__", None)
    return name in _LEVELS and getattr(sys.modules.get("logging"), name, None) is function


def skip_method(c: Capture, logger: Invariant, name: str) -> None:
    """Only code that is not read can turn the level on, and the guards run again after that."""
    # A test's mock may stand in for the method.
    is_own = f"getattr({{0}}.{name}, '__module__', None) == 'logging'"
    is_off = f"{is_own} and not {{0}}.isEnabledFor({_LEVELS[name]})"
    if not c.guards.fix(c.guards.load(is_off, logger)):
        raise Refusal(f"it calls Logger.{name} at a level that is turned on")


def skip_function(c: Capture, function: Any) -> None:
    """As `logging.debug`, which gives the root logger a handler if it has none."""
    root = c.guards.load("{}.__globals__['root']", function)
    if not c.guards.fix(c.guards.load("bool({}.handlers)", root)):
        raise Refusal(f"it calls logging.{function.__name__}, which sets logging up")
    skip_method(c, root, function.__name__)
