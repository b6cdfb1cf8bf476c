"""Matches a call's arguments with a function's parameters."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence

from fusejit.frontend.capture import records
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.values import Closure, Invariant, Refusal, Value


def bound_arguments(
    c: Capture, function: Invariant | Closure, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> dict[str, Value]:
    """The value of each parameter."""
    code = function.code if isinstance(function, Closure) else function.value.__code__
    positional = code.co_varnames[: code.co_argcount]
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    takes_args, takes_keywords = (
        bool(code.co_flags & flag) for flag in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS)
    )
    found = dict(zip(positional, args, strict=False))
    others = {k: v for k, v in kwargs.items() if k not in named[code.co_posonlyargcount :]}
    is_twice = any(name in found for name in kwargs.keys() - others)
    if is_twice or (others and not takes_keywords) or (args[len(positional) :] and not takes_args):
        raise Refusal("it raises TypeError")
    found |= {name: value for name, value in kwargs.items() if name not in others}
    for at, name in enumerate(named):
        if name not in found and isinstance(function, Closure):
            if len(positional) - at > len(defaults := function.parts[2]):
                raise Refusal("it raises TypeError")
            found[name] = defaults[at - len(positional)]
        elif name not in found and name in positional:
            found[name] = c.guards.load("{}.__defaults__[{}]", function, at - len(positional))
        elif name not in found:
            found[name] = c.guards.load("{}.__kwdefaults__[{}]", function, name)
    if takes_args:
        found[code.co_varnames[len(named)]] = tuple(args[len(positional) :])
    if takes_keywords:
        found[code.co_varnames[len(named) + takes_args]] = records.new_record(c, dict, others)
    return found
