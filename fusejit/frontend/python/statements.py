"""The hooks for variables, displays, `with`, `import`, `match`, `except` and the ends of loops."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Generator
from types import CellType, GeneratorType, ModuleType
from typing import Any

import numpy as np

from fusejit.frontend.numpy.nesting import (
    container_base,
    is_bulk_of_atoms,
)
from fusejit.frontend.python.attributes import attribute, bind
from fusejit.frontend.python.calls import call, call_other
from fusejit.frontend.python.containers import contents, entry, field, set_entry, store_field
from fusejit.frontend.python.data import SELF_SUFFICIENT, Opaque, as_key
from fusejit.frontend.python.heap import active
from fusejit.frontend.python.instrument import hook
from fusejit.frontend.python.iteration import iterable, unpacked
from fusejit.frontend.python.members import has_python_method, member
from fusejit.frontend.python.overlay import field_of
from fusejit.frontend.python.subscripts import item
from fusejit.frontend.replay.values import ABSENT
from fusejit.frontend.tape.error_state import errors_matter

_CONTENTS = vars(CellType)["cell_contents"]
# `case int(n)` binds the subject itself.
_MATCHING_SELF = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


@hook
def load_global(name: str) -> Any:
    frame, heap = sys._getframe(1), active()
    for names in (frame.f_globals, frame.f_builtins):
        found = entry(heap, heap.namespace(names), name) if heap else names.get(name, ABSENT)
        if found is not ABSENT:
            return found
    raise NameError(f"name {name!r} is not defined", name=name)


@hook
def store_global(value: Any, name: str) -> None:
    names, heap = sys._getframe(1).f_globals, active()
    if heap:
        set_entry(heap, heap.namespace(names), name, value)
    else:
        names[name] = value


@hook
def delete_global(name: str) -> None:
    names, heap = sys._getframe(1).f_globals, active()
    if heap:
        heap.settle("it deletes a global")
    if names.pop(name, ABSENT) is ABSENT:
        raise NameError(f"name {name!r} is not defined", name=name)


@hook
def load_cell(cell: CellType, name: str) -> Any:
    heap = active()
    found = field(heap, cell, _CONTENTS, name) if heap else field_of(cell, _CONTENTS)
    if found is not ABSENT:
        return found
    state = "where it is not associated with a value"
    if name in sys._getframe(1).f_code.co_cellvars:
        raise UnboundLocalError(f"cannot access local variable {name!r} {state}")
    raise NameError(f"cannot access free variable {name!r} {state} in enclosing scope", name=name)


@hook
def store_cell(value: Any, cell: CellType) -> None:
    if heap := active():
        store_field(heap, cell, _CONTENTS, value)
    else:
        cell.cell_contents = value


@hook
def delete_cell(cell: CellType) -> None:
    if (heap := active()) and heap.is_outside(cell):
        heap.settle("it deletes a variable of an enclosing function")
    del cell.cell_contents


@hook
def key(value: Any) -> Any:
    """What to put in a set, or under which to store in a dict."""
    heap = active()
    if heap is None:
        return value
    try:
        return as_key(heap, value)
    except Opaque:
        # Its own `__hash__` is about to run.
        with heap.suspended("it hashes an object that has a method for that") as escape:
            return escape(value)


@hook
def keys(values: Any) -> Any:
    found = unpacked(values)
    is_plain = type(found) is tuple and is_bulk_of_atoms(found)
    return found if is_plain or active() is None else map(key, found)


@hook
def build_set(values: tuple[Any, ...]) -> set[Any]:
    return {*map(key, values)}


@hook
def build_dict(values: tuple[Any, ...]) -> dict[Any, Any]:
    return dict(zip(map(key, values[::2]), values[1::2], strict=True))


@hook
def mapping(value: Any) -> Any:
    """A dict with the same entries, for `**`."""
    heap = active()
    if heap is None or not hasattr(type(value), "keys"):
        return value
    if isinstance(value, dict) and not has_python_method(heap, type(value), "__iter__"):
        return contents(heap, value)
    return {key(name): item(value, name) for name in iterable(call(attribute(value, "keys")))}


def as_dict(values: Any) -> dict[Any, Any]:
    """`dict(values)`, of a mapping or of pairs."""
    if hasattr(type(values), "keys"):
        return dict(mapping(values))
    return {key(name): value for name, value in map(iterable, iterable(values))}


@hook
def delegate(value: Any) -> Any:
    """What to `yield from`. A generator must still get what is sent or thrown."""
    heap = active()
    return _Relay(value) if heap and type(value) is GeneratorType else iterable(value)


class _Relay(Generator[Any, Any, Any]):
    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def send(self, value: Any) -> Any:
        return call(self._generator.send, value)

    def throw(self, *error: Any) -> Any:
        return call(self._generator.throw, *error)


@hook
def manager(value: Any) -> Any:
    heap, kind = active(), type(value)
    is_one = hasattr(kind, "__enter__") and hasattr(kind, "__exit__")
    return _Manager(value) if heap and is_one else value


class _Manager:
    def __init__(self, context: Any) -> None:
        self._context = context

    def __enter__(self) -> Any:
        return self._call("__enter__")

    def __exit__(self, *error: Any) -> Any:
        return self._call("__exit__", *error)

    def _call(self, name: str, *args: Any) -> Any:
        heap, context = active(), self._context
        if heap is None or type(context) is np.errstate:
            result = getattr(type(context), name)(context, *args)
            if heap and errors_matter():
                heap.refuse("NumPy's error state calls for each operation to run by itself")
            return result
        return call(bind(heap, member(heap, type(context), name), context, type(context)), *args)


@hook
def subject(value: Any) -> Any:
    """What a sequence pattern or a mapping pattern is to look into."""
    heap, kind = active(), type(value)
    if heap is None or kind in SELF_SUFFICIENT or not hasattr(kind, "__len__"):
        return value
    if kind is tuple or (container_base(kind) and not heap.is_outside(value)):
        return value
    with heap.suspended("it matches a container against a pattern") as escape:
        value = escape(value)
    if container_base(kind):
        # The pattern will take its items without a hook.
        contents(heap, value)
    return value


@hook
def match_class(value: Any, cls: Any, names: tuple[str, ...], count: int) -> Any:
    """The attributes that a class pattern binds, or None."""
    if not isinstance(cls, type):
        raise TypeError("called match pattern must be a type")
    if not call(isinstance, value, cls):
        return None
    positional = getattr(cls, "__match_args__", None)
    is_itself = positional is None and issubclass(cls, _MATCHING_SELF)
    if count > (most := 1 if is_itself else len(positional or ())):
        patterns = f"positional sub-pattern{'s' * (most != 1)}"
        raise TypeError(f"{cls.__name__}() accepts {most} {patterns} ({count} given)")
    try:
        found = [attribute(value, name) for name in (*(positional or ())[:count], *names)]
    except AttributeError:
        return None
    return (*[value] * (is_itself and count), *found)


@hook
def import_module(level: int, parts: Any, name: str) -> Any:
    names, heap = sys._getframe(1).f_globals, active()
    args = (name, names, None, parts, level)
    if heap is None:
        return builtins.__import__(*args)
    module = None if level else sys.modules.get(name)
    if type(module) is ModuleType and all(part in vars(module) for part in parts or ()):
        modules = heap.namespace(sys.modules)
        return entry(heap, modules, name if parts else name.partition(".")[0])
    heap.namespace(names)
    return call_other(heap, builtins.__import__, args)


@hook
def import_from(module: Any, name: str) -> Any:
    try:
        return attribute(module, name)
    except AttributeError:
        found = sys.modules.get(f"{module.__name__}.{name}")
    if found is None:
        where = getattr(module, "__file__", None)
        message = f"cannot import name {name!r} from {module.__name__!r} ({where})"
        raise ImportError(message, name=module.__name__, path=where)
    return found


@hook
def caught(_: None) -> None:
    if heap := active():
        # What a handler learns, such as that a division failed, has no guard.
        heap.refuse("it catches an exception")


@hook
def safepoint(_: None) -> None:
    """The end of a trip."""
    if heap := active():
        heap.step(sys._getframe(1))
