"""Calls: the user's functions are read in place, and others go to whatever knows them."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Mapping, Sequence
from types import FunctionType

from fusejit.frontend.capture import arrays, instances, logs, mathematics, sequences, steps
from fusejit.frontend.capture.builtin_functions import BUILTINS
from fusejit.frontend.capture.choices import resolved
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.methods import call_method
from fusejit.frontend.capture.values import (
    Closure,
    Generated,
    Invariant,
    Method,
    Refusal,
    Value,
    is_constant,
    is_number,
    type_of,
)
from fusejit.frontend.capture.variables import kept
from fusejit.frontend.current import Transparent

_ARRAY_PACKAGES = ("numpy", "scipy", "fusejit")
_signature = functools.cache(inspect.signature)


def call(
    c: Capture, node: ast.expr, function: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    function, c.frame.calling = resolved(c, function), node
    if isinstance(function, Method):
        method, owner = function.parts
        if isinstance(method, Invariant):
            return call(c, node, method, (owner, *args), kwargs)
        if type(method) is str or steps.is_random_generator(owner) or steps.is_progress_bar(owner):
            return call_method(c, owner, str(getattr(method, "__name__", method)), args, kwargs)
        function = method
    elif isinstance(function, Closure):
        # Python could not resume inside it, for want of the cells that its maker will have.
        with c.holding(function):
            return instances.repeatably(c, function, args, kwargs)
    elif isinstance(function, Invariant):
        return _call_object(c, node, function, args, kwargs)
    elif method := instances.special_method(c, function, "__call__"):
        return c.inline_call(c, method, (function, *args), kwargs, node)
    elif function is map and len(args) > 1 and not kwargs and node in c.frame.script.consumed:
        return _mapped(c, *args)
    elif is_constant(function) and callable(function):
        found = _call_known(c, function, args, kwargs)
        if found is not NotImplemented:
            return found
    raise Refusal(f"it calls {getattr(function, '__qualname__', 'an object')}, which is not read")


def _mapped(c: Capture, function: Value, *parts: Value) -> Value:
    """Python would start the whole `map` again after an exit, so its calls leave no operands."""
    frame, node = c.frame, ast.Constant(None)
    with c.holding(function, *parts) as held, c.repeatable():
        columns = [sequences.items(c, resolved(c, part)) for part in parts]
        held.append(tuple(columns))
        first = len(held)
        for row in zip(*columns, strict=False):
            start = frame.starts[node] = len(frame.operands)
            held.append(kept(call(c, node, function, row, {})))
            del frame.operands[start:]
        return Generated("{}", (tuple(held[first:]),))


def _call_object(
    c: Capture,
    node: ast.expr,
    function: Invariant,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
) -> Value:
    kind, load = type(function.value), c.guards.load
    if kind is FunctionType:
        return c.inline_call(c, function, args, kwargs, node)
    if issubclass(kind, Transparent):
        return call(c, node, load("{}.__wrapped__", function), args, kwargs)
    if kind is functools.partial:
        first, names = load("{}.args", function), load("tuple({}.keywords)", function)
        options = {c.guards.fix(name): load("{}.keywords[{}]", function, name) for name in names}
        return call(c, node, load("{}.func", function), (*first, *args), {**options, **kwargs})
    method = instances.inherited(c, function, "__call__")
    if isinstance(method, Invariant) and type_of(method) is FunctionType:
        return c.inline_call(c, method, (function, *args), kwargs, node)
    raise Refusal(f"it calls an object of type {kind.__name__}, which is not read")


def _call_known(
    c: Capture, function: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    if function in BUILTINS:
        try:
            _signature(BUILTINS[function]).bind(c, *args, **kwargs)
        except TypeError:
            return NotImplemented
        return BUILTINS[function](c, *args, **kwargs)
    if mathematics.is_mathematical(function) and not kwargs:
        try:
            return mathematics.call_mathematical(c, function, *args)
        except Refusal as refusal:
            if not all(map(is_number, args)):
                raise
            return steps.library_call(c, function, args, {}, str(refusal))
    if logs.is_logging_function(function) and args:
        return logs.skip_function(c, function)
    if function in steps.CLOCKS:
        c.will_have_effect()
        return steps.library_call(c, function, args, kwargs, "it is a clock", repeatable=False)
    package = str(getattr(function, "__module__", None)).partition(".")[0]
    if steps.is_pure(function) or (package in _ARRAY_PACKAGES and not isinstance(function, type)):
        return arrays.call(c, function, args, kwargs)
    if isinstance(function, type):
        return instances.construct(c, function, args, kwargs)
    return NotImplemented
