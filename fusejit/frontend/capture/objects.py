"""Attributes and items of the user's objects, modules, dicts and lists."""

from __future__ import annotations

import ast
import enum
from collections import namedtuple
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace

import numpy as np

from fusejit.frontend.capture import arrays, instances, logs, records, sequences, steps, views
from fusejit.frontend.capture.arithmetic import require
from fusejit.frontend.capture.choices import resolved
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import as_index, component
from fusejit.frontend.capture.integers import fixed, is_fixable
from fusejit.frontend.capture.values import (
    TABLES,
    Array,
    Closure,
    Drift,
    Invariant,
    Key,
    Lazy,
    Location,
    NewObject,
    Range,
    Refusal,
    Selected,
    Value,
    bound_method,
    identity,
    inside,
    is_array,
    is_number,
    named_method,
    parts_of,
    type_of,
)
from fusejit.frontend.capture.variables import kept, load_name, read
from fusejit.frontend.python.script import UNBOUND

_TUPLE_FIELD = type(vars(namedtuple("Pair", "first"))["first"])
_PLAIN_OWNERS = (object, tuple, SimpleNamespace)
_DTYPE_FACTS = ("itemsize", "kind", "type", "name", "char")
_LIMITS = ("eps", "epsneg", "tiny", "smallest_normal", "resolution", "min", "max", "bits")
_RANGE_PARTS = ("start", "stop", "step")
_HAS_METHODS = (list, *TABLES, str, tuple, np.ufunc, *steps.STREAMS)
_INDEXERS = {id(getattr(np, name)): name for name in ("r_", "c_", "s_")}


def get_attribute(c: Capture, node: ast.expr, owner: Value, name: str) -> Value:
    owner = resolved(c, owner)
    kind = type_of(owner)
    if is_array(owner):
        return arrays.attribute(c, owner, name)
    if is_number(owner) and name in ("real", "imag"):
        return component(c, name, owner)
    if isinstance(owner, np.dtype) and name in _DTYPE_FACTS:
        return getattr(owner, name)
    if isinstance(owner, slice | Range) and name in _RANGE_PARTS:
        return parts_of(owner)[_RANGE_PARTS.index(name)]
    if is_number(owner) or kind in _HAS_METHODS or steps.is_random_generator(owner):
        if not callable(
            getattr(float if is_number(owner) and name == "conjugate" else kind, name, None)
        ):
            raise Refusal(f"it reads the attribute {name!r}")
        return named_method(name, owner)
    if name == "_replace" and instances.is_named_tuple(kind):
        return named_method(name, owner)
    if kind in (np.finfo, np.iinfo) and isinstance(owner, Invariant) and name in _LIMITS:
        return c.guards.load(f"{{}}.{name}", owner)
    if isinstance(owner, ModuleType):
        found = _module_attribute(c, owner, name)
    elif isinstance(owner, type):
        found = _class_attribute(c, owner, name)
    elif isinstance(owner, Invariant | NewObject):
        found = _instance_attribute(c, node, owner, name)
    else:
        found = UNBOUND
    if found is UNBOUND:
        raise Refusal(f"it reads the attribute {name!r}")
    return found


def method_of(c: Capture, node: ast.expr, owner: Value, name: str) -> Value:
    """An attribute that is about to be called."""
    is_of_array = isinstance(owner, Lazy) and callable(getattr(np.ndarray, name, None))
    if is_of_array or steps.is_sparse_dot(owner, name) or logs.is_logging_method(owner, name):
        return named_method(name, owner)
    return get_attribute(c, node, owner, name)


def method_of_super(c: Capture, name: str) -> Value:
    """`super().name`."""
    code = c.frame.script.code
    if "__class__" not in code.co_freevars or not code.co_argcount or c.frame.scope:
        raise Refusal("it calls super outside a method")
    own, after = resolved(c, load_name(c, code.co_varnames[0])), load_name(c, "__class__")
    if not isinstance(own, Invariant | NewObject) or not isinstance(after, type):
        raise Refusal("it calls super in a method of a class")
    found = c.guards.load("class_attribute({}, {}, {})", _class_of(c, own), name, after)
    if type_of(found) is not FunctionType:
        raise Refusal(f"it calls {name} of a base class, which is not read")
    return _bound(c, found, own, None)


def attribute_by_name(c: Capture, owner: Value, name: Value) -> Value:
    """For `getattr` and `hasattr`. It is `UNBOUND` if the object surely has none."""
    owner, name = resolved(c, owner), fixed(c, name)
    if type(name) is not str or not (isinstance(owner, Invariant) or records.is_record(owner)):
        raise Refusal("it looks up an attribute by name")
    inherited = instances.inherited(c, owner, name)
    is_plain = type_of(inherited) is not property and not is_number(owner)
    found = _instance_attribute(c, ast.Constant(None), owner, name) if is_plain else UNBOUND
    may_be_there = (inherited, instances.inherited(c, owner, "__getattr__"))
    if found is UNBOUND and any(each is not UNBOUND for each in may_be_there):
        raise Refusal(f"it reads the attribute {name!r}")
    return found


def _module_attribute(c: Capture, module: ModuleType, name: str) -> Value:
    if module.__name__ in ("numpy", "scipy"):
        # They import their subpackages on demand.
        return c.guards.load("getattr({}, {})", module, name)
    return read(c, Location(c.guards.load("{}.__dict__", module), name))


def _class_attribute(c: Capture, kind: type, name: str) -> Value:
    if isinstance(kind, enum.EnumType):
        return c.guards.load("{}.__members__.get({}, UNBOUND)", kind, name)
    if hasattr(type(kind), name):
        return UNBOUND
    found = c.guards.load("class_attribute({}, {})", kind, name)
    return found if type_of(found) is FunctionType else _bound(c, found, None, kind)


def _instance_attribute(
    c: Capture, node: ast.expr, owner: Invariant | NewObject, name: str
) -> Value:
    _require_plain(c, owner, "__getattribute__")
    inherited = instances.inherited(c, owner, name)
    kind = type_of(inherited)
    if kind is property:
        getter = c.guards.load("{}.fget", inherited)
        if type_of(getter) is not FunctionType or not isinstance(getter, Invariant):
            return UNBOUND
        return c.inline_call(c, getter, [owner], {}, node)
    is_field = kind is MemberDescriptorType or kind is _TUPLE_FIELD
    if isinstance(owner, NewObject) and (is_field or not hasattr(kind, "__set__")):
        own = records.entries_of(c, owner).get(name, UNBOUND)
        return _bound(c, inherited, owner, None) if own is UNBOUND and not is_field else own
    if isinstance(owner, NewObject):
        return UNBOUND
    if kind is MemberDescriptorType:
        return read(c, Location(owner, name))
    if kind is _TUPLE_FIELD:
        return c.guards.load("getattr({}, {})", owner, name)
    if hasattr(kind, "__set__") or hasattr(kind, "__delete__"):
        return UNBOUND
    if (
        type(owner.value).__dictoffset__
        and (own := read(c, _in_dict(c, owner, name))) is not UNBOUND
    ):
        return own
    return _bound(c, inherited, owner, None)


def _bound(c: Capture, found: Value, instance: Value, owner: type | None) -> Value:
    kind = type_of(found)
    if kind is staticmethod:
        return c.guards.load("{}.__func__", found)
    if kind is classmethod:
        receiver = owner or _class_of(c, instance)
        return bound_method(c.guards.load("{}.__func__", found), receiver)
    if kind is FunctionType:
        return bound_method(found, instance)
    return UNBOUND if hasattr(kind, "__get__") else found


def _class_of(c: Capture, owner: Invariant | NewObject) -> Value:
    return owner.kind if isinstance(owner, NewObject) else c.guards.load("type({})", owner)


def _require_plain(c: Capture, owner: Invariant | NewObject, method: str) -> None:
    kind = type_of(owner)
    plain = next(
        (each for each in _PLAIN_OWNERS if getattr(kind, method) is getattr(each, method)), None
    )
    if plain is None:
        raise Refusal(f"the class {kind.__name__} has its own {method}")
    require(c, c.guards.derive(f"{{}}.{method} is {{}}.{method}", _class_of(c, owner), plain))


def _in_dict(c: Capture, owner: Invariant, name: str) -> Location:
    table = c.guards.load("{}.__dict__", owner)
    if type_of(table) is not dict:
        raise Refusal(f"it uses the attribute {name!r}")
    return Location(table, name)


def set_attribute(c: Capture, owner: Value, name: str, value: Value) -> None:
    owner = resolved(c, owner)
    if type(owner) is ModuleType and owner.__name__ not in ("numpy", "scipy"):
        return c.write(Location(c.guards.load("{}.__dict__", owner), name), kept(value))
    # A library's object may be given to a step, which would not see a store that waits.
    is_users = type_of(owner) is SimpleNamespace or not c.guards.is_library(type_of(owner))
    if isinstance(owner, Invariant | NewObject) and is_users:
        _require_plain(c, owner, "__setattr__")
        kind, own = type_of(instances.inherited(c, owner, name)), type_of(owner)
        is_slot = kind is MemberDescriptorType and hasattr(own, "__slots__")
        is_in_dict = not hasattr(kind, "__set__") and own.__dictoffset__
        if isinstance(owner, NewObject) and (is_slot or is_in_dict) and not issubclass(own, tuple):
            return records.set_entry(c, owner, name, value)
        if isinstance(owner, Invariant) and (is_slot or is_in_dict):
            location = Location(owner, name) if is_slot else _in_dict(c, owner, name)
            return c.write(location, kept(value))
    raise Refusal(f"it assigns the attribute {name!r}")


def get_item(c: Capture, owner: Value, key: Value) -> Value:
    owner = resolved(c, owner)
    if is_array(owner):
        return arrays.get_item(c, owner, key)
    if type_of(owner) in TABLES:
        if (found := records.entry(c, owner, key)) is UNBOUND:
            raise Refusal("it raises KeyError")
        return found
    if isinstance(owner, Invariant) and (name := _INDEXERS.get(id(owner.value))):
        c.guards.assume(f"{{}} is np.{name}", owner)
        return key if name == "s_" else arrays.call(c, owner.value, [key], {})
    if method := instances.special_method(c, owner, "__getitem__"):
        return instances.repeatably(c, method, (owner, key), {})
    if (found := _recent_item(c, owner, key)) is not None:
        return found
    return sequences.subscript(c, owner, key)


def _recent_item(c: Capture, history: Value, index: Value) -> Value:
    """Python reads `history[-2]` of a list that the loop appends numbers to. Else None."""
    is_list = isinstance(history, Invariant) and type(history.value) is list
    if not (is_list and type(index) is int and index < -1):
        return None
    if (history, "items") in c.findings.written or is_fixable(sequences.length(c, history)):
        return None
    if not is_number(last := read(c, Location(history, Key.LAST))):
        return None
    c.findings.frozen.add((history, "items"))
    return steps.question(c, "{1}[{0}]", index, history, type_of(last)(1))


def set_item(c: Capture, owner: Value, key: Value, value: Value) -> None:
    owner = resolved(c, owner)
    if is_array(owner):
        return arrays.set_item(c, owner, key, value)
    if type_of(owner) in TABLES:
        return _set_entry(c, owner, key, value)
    if type_of(owner) is not list:
        raise Refusal(f"it assigns an item of an object of type {type_of(owner).__name__}")
    count = fixed(c, sequences.length(c, owner))
    index, value = views.position(c, fixed(c, as_index(c, key)), count), kept(value)
    if isinstance(owner, NewObject):
        items = sequences.items(c, owner)
        if identity(items[index]) != identity(value):
            records.replace_contents(c, owner, (*items[:index], value, *items[index + 1 :]))
    elif not is_array(value) or read(c, Location(owner, index)) is not value:
        _will_change(c, owner, "items")
        c.write(Location(owner, index), value)
    return None


def _set_entry(c: Capture, table: Invariant | NewObject, key: Value, value: Value) -> None:
    if isinstance(table, NewObject):
        return records.set_entry(c, table, records.as_key(c, key), value)
    is_fixed = all(
        is_fixable(part, Drift.STABLE) for part in inside(key, c.values) if type(part) is not tuple
    )
    if is_fixed and c.at_entry(location := records.in_dict(c, table, key)) is not UNBOUND:
        return c.write(location, kept(value))
    # The order of a dict's keys can be seen, so Python adds each at once.
    is_read = any(at.owner is table for at in (*c.initial, *c.values))
    if is_read or (table, "keys") in c.findings.frozen:
        raise Refusal("it adds a key to a dict that it reads")
    if not all(is_number(v) or type_of(v) in (str, tuple) for v in inside(key, c.values)):
        raise Refusal("it looks up a key that is not made of strings and numbers")
    if any(map(_is_remade, inside(kept(value), c.values))):
        raise Refusal("it puts a list or a view in a dict")
    c.findings.written.add((table, "steps"))
    return steps.effect(c, "{}[{}] = {}", table, key, kept(value))


def append(c: Capture, owner: Value, value: Value) -> None:
    value = kept(value)
    if isinstance(owner, NewObject):
        return records.replace_contents(c, owner, (*sequences.items(c, owner), value))
    # Python is given a new object for a list or a view, so the region must be done with it.
    remade = {part for part in inside(value, c.values) if _is_remade(part)}
    if any(_is_remade(other) and other in remade for other in _beside_argument(c)):
        raise Refusal("it appends a list or a view that it goes on using")
    _will_change(c, owner, "length")
    steps.effect(c, "{}.append({})", owner, value)
    c.write(Location(owner, Key.LAST), UNBOUND if remade else value)
    length = Location(owner, Key.LENGTH)
    return c.write(length, sequences.advanced(c, read(c, length), 1))


def _is_remade(value: Value) -> bool:
    is_view = isinstance(value, Array) and value.is_owner is not True
    return is_view or isinstance(value, NewObject | Selected | Closure)


def _beside_argument(c: Capture) -> list[Value]:
    """All that can still be reached, but for the operand that was evaluated last."""
    operands = c.frame.operands
    c.frame.operands = operands[:-1] + [(node, None) for node, _ in operands[-1:]]
    found = list(c.reachable())
    c.frame.operands = operands
    return found


def _will_change(c: Capture, owner: Invariant, part: str) -> None:
    """Appends happen at once and other stores at the exit, so a list may have only one kind."""
    other = "items" if part == "length" else "length"
    if (owner, part) in c.findings.frozen or (owner, other) in c.findings.written:
        raise Refusal("it changes a list in a way that compiled code does not follow")
    c.findings.written.add((owner, part))
