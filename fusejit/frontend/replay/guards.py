"""Turns each load from outside the call into a test that a later call would load the same."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from fusejit.frontend.code.packages import is_installed
from fusejit.frontend.numpy.nesting import retupled
from fusejit.frontend.replay.addresses import guard_addresses
from fusejit.frontend.replay.source import Source, as_tuple
from fusejit.frontend.replay.values import (
    ABSENT,
    REAL_TYPES,
    fingerprint,
    is_constant_type,
    is_value,
    namespace_of,
)
from fusejit.frontend.replay.varying import Followed, Ledger
from fusejit.frontend.tape.memory import HOST

# How an object was first reached, so that two calls can be compared.
Path = object


def item_of(container: Any, key: Any) -> Any:
    """A dict's own entry, or `ABSENT`."""
    return dict.get(container, key, ABSENT)


def member_of(cls: type, name: str) -> Any:
    """A class's own member, or `ABSENT`."""
    return vars(cls).get(name, ABSENT)


def globals_of(function: Any) -> Any:
    return function.__globals__


class Guards:
    """Each object that has been loaded has a variable, which holds its counterpart in a replay.

    A number is followed if its path is in `varying`, or had another value among `earlier` ones.
    """

    def __init__(
        self, ledger: Ledger, earlier: Mapping[Path, object], varying: Collection[Path]
    ) -> None:
        self._ledger, self._source = ledger, ledger.source
        self._earlier, self._varying = earlier, varying
        self.numbers: dict[Path, object] = {}
        self.followed: set[Path] = set()
        # By identity: each object, with its variable and its path.
        self._known: dict[int, tuple[Any, str, Path]] = {}
        # By identity: each tuple that was rebuilt around followed numbers, and the true one.
        self.tuples: dict[int, tuple[Any, Any]] = {}
        self._loads: dict[str, tuple[Any, Any]] = {}
        self._mutables: list[Any] = []

    def enter(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """The function, and the values of its arguments."""
        source, (callee, positional, keywords) = self._source, Source.PARAMETERS
        source.require(f"len({positional}) == {len(args)}")
        source.require(
            f"[*{keywords}] == {source.constant([*kwargs])}" if kwargs else f"not {keywords}"
        )
        values = [self._test(function, callee, callee)]
        values += [self._test(value, f"{positional}[{at}]", at) for at, value in enumerate(args)]
        for name, value in kwargs.items():
            values.append(self._test(value, f"{keywords}[{source.constant(name)}]", (name,)))
        return values

    def admit(self, namespace: dict[str, Any]) -> None:
        """Note a module's globals, which no load leads to."""
        if id(namespace) not in self._known:
            self._known[id(namespace)] = namespace, self._source.constant(namespace), id(namespace)

    def variable(self, value: Any) -> str | None:
        """What a replay calls an object from outside."""
        if id(value) in self._known:
            return self._known[id(value)][1]
        return self._source.constant(value) if is_value(value) or _is_constant(value) else None

    def name(self, value: Any) -> str:
        """An expression for an object from outside, or for a key made of such."""
        if type(value) is tuple and id(value) not in self._known:
            return as_tuple(map(self.name, value))
        return self.variable(value) or self._source.refuse("it uses an object that has no guard")

    def load(self, value: Any, reader: Callable[..., Any], operands: Sequence[Any]) -> Any:
        """What the function should get for `value`, which `reader(*operands)` gave."""
        expression = self._expression(value, reader, operands)
        if expression not in self._loads:
            if reader is globals_of:
                self.admit(value)
            path = (reader, *map(self._path, operands))
            loaded = self._test(value, expression, path, reader is namespace_of)
            self._loads[expression] = value, loaded
        before, loaded = self._loads[expression]
        if before is value or _is_same(before, value):
            return loaded
        self._source.refuse("another thread changed what it read")
        return value

    def finish(self) -> None:
        """Test what holds between objects: that two are not one, and where arrays lie."""
        source, alike = self._source, defaultdict(list)
        for value in self._mutables:
            code = value.__code__ if type(value) is FunctionType else None
            alike[type(value), id(code)].append(self.name(value))
        for names in alike.values():
            if len(names) > 4:
                source.require(f"len({{*map(id, {as_tuple(names)})}}) == {len(names)}")
            else:
                for a, b in itertools.combinations(names, 2):
                    source.require(f"{a} is not {b}")
        arrays = [value for value in self._mutables if HOST.holds(value)]
        guard_addresses(source, list(map(self.name, arrays)), arrays)

    def clear(self) -> None:
        for table in (self._known, self._loads, self._mutables):
            table.clear()

    def _path(self, value: Any) -> Path:
        if id(value) in self._known:
            return self._known[id(value)][2]
        if type(value) is tuple:
            return tuple(map(self._path, value))
        return value if is_value(value) else id(value)

    def _expression(self, value: Any, reader: Callable[..., Any], operands: Sequence[Any]) -> str:
        """The commonest loads are spelt out, which is faster than a call."""
        source, (owner, *keys) = self._source, map(self.name, operands)
        if reader is member_of or (reader is item_of and type(operands[0]) is dict):
            table = f"{owner}.__dict__" if reader is member_of else owner
            return f"{keys[0]} not in {table}" if value is ABSENT else f"{table}[{keys[0]}]"
        if reader is list.__getitem__ and type(operands[0]) is list:
            return f"{owner}[{keys[0]}]"
        if reader is getattr and operands[1].startswith("__") and operands[1].isidentifier():
            return f"{owner}.{operands[1]}"
        if reader is globals_of:
            return f"{owner}.__globals__"
        if reader is namespace_of and type(type(operands[0]).__getattribute__) is not FunctionType:
            return f"{owner}.__dict__"
        return source.call(reader, owner, *keys)

    def _test(self, value: Any, expression: str, path: Path, is_namespace: bool = False) -> Any:
        source, kind = self._source, type(value)
        if value is ABSENT and " not in " in expression:
            source.require(expression)
            return value
        if is_value(value):
            return self._test_value(value, expression, path)
        if known := self.variable(value):
            source.require(f"{expression} is {known}")
            return value
        name = source.fetch(expression)
        self._known[id(value)] = value, name, path
        if is_namespace:
            return value
        source.require(f"type({name}) is {source.constant(kind)}")
        if issubclass(kind, tuple):
            return self._test_items(value, name, path)
        if kind is slice:
            source.require(f"repr({name}) == {source.constant(repr(value))}")
            if not all(map(self.variable, (value.start, value.stop, value.step))):
                source.refuse("it uses a slice of objects")
            return value
        self._mutables.append(value)
        if HOST.holds(value):
            for part in ("shape", "strides", "dtype"):
                source.require(f"{name}.{part} == {source.constant(getattr(value, part))}")
            source.require(f"{name}.flags.writeable is {value.flags.writeable}")
        elif kind is np.ndarray:
            source.require(f"{name}.dtype == {source.constant(value.dtype)}")
        return value

    def _test_value(self, value: Any, expression: str, path: Path) -> Any:
        source = self._source
        if type(value) in REAL_TYPES:
            mark = self.numbers[path] = fingerprint(value)
            if path in self._varying or self._earlier.get(path, mark) != mark:
                self.followed.add(path)
                return self._ledger.note(value, expression, is_late=False)
        source.require(source.equals(source.fetch(expression), value))
        return value

    def _test_items(self, value: Any, name: str, path: Path) -> Any:
        source, items = self._source, []
        plain = name if type(value) is tuple else source.fetch(source.call(_items_of, name))
        source.require(f"len({plain}) == {tuple.__len__(value)}")
        for at, item in enumerate(_items_of(value)):
            if source.refusal:
                return value
            items.append(self._test(item, f"{plain}[{at}]", (path, at)))
        if not any(type(item) is Followed or id(item) in self.tuples for item in items):
            return value
        rebuilt = retupled(value, items)
        self._known[id(rebuilt)] = rebuilt, name, path
        self.tuples[id(rebuilt)] = rebuilt, value
        return rebuilt


def _items_of(value: Any) -> Any:
    return tuple.__getitem__(value, slice(None))


def _is_constant(value: Any) -> bool:
    if type(value) is FunctionType:
        # A library's function may be known by its identity. The user's may be made anew.
        return is_installed(value.__code__.co_filename) and "<" not in value.__code__.co_qualname
    return is_constant_type(type(value))


def _is_same(first: Any, second: Any) -> bool:
    """Some loads make their result anew: a length, or a tuple of a container's items."""
    if type(first) is type(second) is tuple:
        return len(first) == len(second) and all(map(operator.is_, first, second))
    return is_value(first) and fingerprint(first) == fingerprint(second)
