"""Methods of arrays, ufuncs, random generators, streams and Python's own types."""

from __future__ import annotations

import ast
import operator
from collections.abc import Mapping, Sequence

import numpy as np

from fusejit.frontend.capture import (
    arrays,
    draws,
    instances,
    logs,
    objects,
    operators,
    records,
    sequences,
    steps,
)
from fusejit.frontend.capture.arithmetic import tried
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import as_index, component
from fusejit.frontend.capture.integers import fixed
from fusejit.frontend.capture.values import (
    TABLES,
    Array,
    Entries,
    Lazy,
    NewObject,
    Refusal,
    Value,
    is_array,
    is_number,
    type_of,
)
from fusejit.frontend.capture.variables import kept
from fusejit.frontend.python.script import UNBOUND


def call_method(
    c: Capture, owner: Value, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    kind = type_of(owner)
    if is_array(owner):
        return arrays.call(c, getattr(np.ndarray, name), (owner, *args), kwargs)
    if logs.is_logging_method(owner, name) and args:
        return logs.skip_method(c, owner, name)
    is_product = steps.is_sparse_dot(owner, name) and not kwargs
    if is_product and len(args) == 1 and isinstance(args[0], Array | Lazy) and args[0].shape:
        return operators.operate(c, operator.matmul, owner, args[0])
    if kind is np.ufunc:
        return arrays.call(c, getattr(owner, name), args, kwargs)
    if steps.is_random_generator(owner):
        return draws.draw(c, owner, name, args, kwargs)
    if kind is str and name == "format":
        template, parts = steps.call_template(args, kwargs)
        return operators.text(c, f"{{}}.format({template})", (owner, *parts))
    is_unused = getattr(c.frame.statement.node, "value", None) is c.frame.calling
    is_output = steps.is_progress_bar(owner) or (
        kind in steps.STREAMS and name in ("write", "flush")
    )
    if is_output and is_unused and isinstance(c.frame.statement.node, ast.Expr):
        steps.require_plain(c, *args, *kwargs.values())
        template, parts = steps.call_template(list(map(kept, args)), kwargs)
        return steps.effect(c, f"getattr({{}}, {{}})({template})", owner, name, *parts)
    if name == "_replace" and instances.is_named_tuple(kind) and not args:
        return _replaced(c, owner, kwargs)
    if not kwargs:
        if isinstance(owner, NewObject) and kind is list and name in ("extend", "insert", "pop"):
            return _rearranged(c, owner, name, args)
        is_lookup = kind in TABLES and name == "setdefault" and 1 <= len(args) <= 2
        if is_lookup and (found := records.entry(c, owner, args[0])) is not UNBOUND:
            return found
        if kind is list and name == "append" and len(args) == 1:
            return objects.append(c, owner, args[0])
        if kind is list and name == "copy" and not args:
            return sequences.new_list(c, sequences.items(c, owner))
        if kind in TABLES and name in ("keys", "values", "items") and not args:
            return Entries(f"{{}}.{name}()", (owner,))
        if kind in TABLES and name == "get" and 1 <= len(args) <= 2:
            found = records.entry(c, owner, args[0])
            return (*args, None)[1] if found is UNBOUND else found
        if is_number(owner) and name == "conjugate" and not args:
            return component(c, name, owner)
    raise Refusal(f"it calls {kind.__name__}.{name}")


def _replaced(c: Capture, owner: Value, changes: Mapping[str, Value]) -> Value:
    """A named tuple with other values in some fields."""
    kind = type_of(owner)
    fields = [fixed(c, name) for name in c.guards.load("{}._fields", kind)]
    kept_fields = {name: objects.attribute_by_name(c, owner, name) for name in fields}
    return instances.construct(c, kind, (), {**kept_fields, **changes})


def _rearranged(c: Capture, owner: NewObject, name: str, args: Sequence[Value]) -> Value:
    """A method of a list that the region has made."""
    items = list(sequences.items(c, owner))
    if args:
        first = sequences.items(c, args[0]) if name == "extend" else fixed(c, as_index(c, args[0]))
        args = first, *map(kept, args[1:])
    found = tried(getattr(items, name), *args)
    records.replace_contents(c, owner, tuple(items))
    return found
