"""Runs a library's Python function with some of its globals replaced, leaving the library as is."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

# Takes the name and the real value of a global, and gives what the function is to see.
Substitute = Callable[[str, Any], Any]


class Globals(dict[str, Any]):
    """A module's globals, each passed through `substitute` when it is first read."""

    def __init__(self, real: dict[str, Any], substitute: Substitute) -> None:
        super().__init__(__name__=real["__name__"], __builtins__=real["__builtins__"])
        self._real, self._substitute = real, substitute

    def __missing__(self, name: str) -> Any:
        value = self[name] = self._substitute(name, self._real[name])
        return value


def rebind(function: Any, substitute: Substitute) -> FunctionType:
    """A copy of `function`, without its decorators, that has `Globals` of its own."""
    source = inspect.unwrap(function)
    namespace = Globals(source.__globals__, substitute)
    copy = FunctionType(source.__code__, namespace, None, source.__defaults__, source.__closure__)
    copy.__kwdefaults__ = source.__kwdefaults__
    return copy
