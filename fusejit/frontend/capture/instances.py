"""Makes objects of the user's classes, and runs their operators.

Python cannot resume in the middle of either, so they may change nothing that was there before.
"""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Mapping, Sequence
from types import FunctionType, SimpleNamespace

from fusejit.frontend.capture import records
from fusejit.frontend.capture.arithmetic import require
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.parameters import bound_arguments
from fusejit.frontend.capture.support import class_attribute
from fusejit.frontend.capture.values import Closure, Invariant, NewObject, Refusal, Value, type_of
from fusejit.frontend.python.script import UNBOUND, script_of


def inherited(c: Capture, owner: Value, name: str) -> Value:
    """What the class of an object from outside, or of a new one, has under a name."""
    if isinstance(owner, NewObject):
        return c.guards.load("class_attribute({}, {})", owner.kind, name)
    return c.guards.load("class_attribute(type({}), {})", owner, name)


def construct(c: Capture, kind: type, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if kind in (dict, SimpleNamespace) and not args:
        return records.new_record(c, kind, kwargs)
    refusal = Refusal(f"it calls {kind.__qualname__}, which is not read")
    if type(kind) is not type or c.guards.is_library(kind):
        raise refusal
    made = records.new_record(c, kind, {})
    if is_named_tuple(kind):
        new = c.guards.load("{}.__new__", kind)
        return _filled(c, made, new, c.guards.load("{}._fields", kind), args, kwargs)
    initialise = inherited(c, made, "__init__")
    if type_of(initialise) is not FunctionType or inherited(c, made, "__del__") is not UNBOUND:
        raise refusal
    require(c, c.guards.derive("{}.__new__ is object.__new__", kind), str(refusal))
    if script_of(initialise.value.__code__) is not None:
        with c.holding(made):
            if repeatably(c, initialise, [made, *args], kwargs, made) is not None:
                raise Refusal("it raises TypeError")
        return made
    if not _is_plain_dataclass(kind):
        raise refusal
    names = [field.name for field in dataclasses.fields(kind)]
    for name in ("__post_init__", *names):
        if hasattr(type_of(inherited(c, made, name)), "__get__"):
            raise refusal
    return _filled(c, made, initialise, tuple(names), args, kwargs)


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and "_fields" in vars(kind) and kind.__init__ is object.__init__


def _is_plain_dataclass(kind: type) -> bool:
    if "__dataclass_fields__" not in vars(kind):
        return False
    fields, options = dataclasses.fields(kind), vars(kind)["__dataclass_params__"]
    is_set_plainly = options.frozen or class_attribute(kind, "__setattr__") is object.__setattr__
    has_no_factories = all(f.init and f.default_factory is dataclasses.MISSING for f in fields)
    return bool(options.init and is_set_plainly and has_no_factories)


def _filled(
    c: Capture,
    made: NewObject,
    maker: Value,
    names: Value,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
) -> NewObject:
    """`maker` is a generated function that only gives each field its argument."""
    if type_of(maker) is not FunctionType or script_of(maker.value.__code__) is not None:
        raise Refusal(f"it calls {made.kind.__qualname__}, which is not read")
    facts = "(lambda code: (code.co_code, code.co_names, code.co_varnames))({}.__code__)"
    found = c.guards.derive(facts, maker)
    c.guards.assume("{} == {}", found, found.value)
    given = bound_arguments(c, maker, [None, *args], kwargs)
    keys = [records.as_key(c, name) for name in names]
    if {*list(given)[1:]} != {*keys}:
        raise Refusal(f"it calls {made.kind.__qualname__}, which is not read")
    return records.new_record(c, made.kind, {key: given[key] for key in keys})


def special_method(c: Capture, owner: Value, name: str) -> Invariant | None:
    """One of the user's own."""
    is_object = records.is_record(owner) or isinstance(owner, Invariant)
    if not is_object or type_of(owner).__module__ == "builtins":
        return None
    method = inherited(c, owner, name)
    return method if isinstance(method, Invariant) and type_of(method) is FunctionType else None


def repeatably(
    c: Capture,
    function: Invariant | Closure,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    oldest: NewObject | None = None,
) -> Value:
    """A call that the source does not spell out. It may change `oldest`, and all that is newer."""
    frame, node = c.frame, ast.Constant(None)
    with c.repeatable(oldest):
        frame.starts[node] = len(frame.operands)
        result = c.inline_call(c, function, args, kwargs, node)
        frame.operands.pop()
    return result
