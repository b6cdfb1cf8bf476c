"""Writes the tests that a call can reach just what a recorded one could."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable
from types import FunctionType
from typing import Any

import numpy as np

from fusejit.frontend.replay.reach import Reach
from fusejit.frontend.replay.slots import Attribute, Kind, Node, Slot
from fusejit.frontend.replay.source import Source
from fusejit.frontend.replay.state import State


class Guards:
    """Fetches each object of `reach` into a variable, and tests it.

    The numbers in `varying` are tested only for their type. `addresses` tests where arrays lie.
    """

    def __init__(
        self, source: Source, reach: Reach, before: State, varying: Collection[Node]
    ) -> None:
        self._source = source
        self._before = before
        self._varying = varying
        self._names: dict[Node, str] = {}
        for root, parameter in zip(reach.roots, Source.PARAMETERS, strict=True):
            self._test(root, parameter)
        for slot, node in reach.slots.items():
            if node.kind is Kind.CONSTANT:
                source.require(f"{self.place(slot)} is {source.constant(node.value)}")
            elif node in self._names:
                source.require(f"{self.place(slot)} is {self._names[node]}")
            elif node.kind is not Kind.OPAQUE:
                self._test(node, source.fetch(self.place(slot)))
        for slot in reach.vacant:
            source.require(f"{source.constant(slot.key)} not in {self.name(slot.owner)}")
        self._require_distinct(reach.shared.values())

    def name(self, node: Node) -> str:
        """The variable or constant that holds the object."""
        if node.kind is Kind.CONSTANT:
            return self._source.constant(node.value)
        return self._names[node]

    def place(self, slot: Slot) -> str:
        """An expression that reads the slot."""
        if isinstance(slot, Attribute):
            return f"{self.name(slot.owner)}.{slot.key}"
        return f"{self.name(slot.owner)}[{self._source.constant(slot.key)}]"

    def _test(self, node: Node, name: str) -> None:
        self._names[node] = name
        source = self._source
        if node.kind is Kind.CONSTANT:
            source.require(f"{name} is {source.constant(node.value)}")
        elif node.kind is Kind.VALUE and node not in self._varying:
            source.require(equals(source, name, node.value))
        elif node.kind is not Kind.NAMESPACE:
            source.require(f"type({name}) is {source.constant(type(node.value))}")
        before = self._before.contents.get(node, node.value)
        if node.kind is Kind.ARRAY:
            for part in ("shape", "strides", "dtype"):
                source.require(f"{name}.{part} == {source.constant(getattr(before, part))}")
            source.require(f"{name}.flags.writeable is {before.flags.writeable}")
        elif node.kind is Kind.SEQUENCE:
            source.require(f"len({name}) == {len(before)}")
        elif node.kind is Kind.MAPPING and all(type(key) is str for key in before):
            source.require(
                f"[*{name}] == {source.constant([*before])}" if before else f"not {name}"
            )
        elif node.kind is Kind.MAPPING:
            # The keys 1, 1.0 and True are equal, but give different results in arithmetic.
            source.require(f"repr([*{name}]) == {source.constant(repr([*before]))}")

    def _require_distinct(self, nodes: Iterable[Node]) -> None:
        """Objects that were two must not be one now. Those that differ in type cannot be."""
        alike: dict[object, list[str]] = defaultdict(list)
        for node in nodes:
            if node.kind is not Kind.CONSTANT:
                code = node.value.__code__ if type(node.value) is FunctionType else None
                alike[type(node.value), id(code)].append(self._names[node])
        for names in alike.values():
            if len(names) > 4:
                self._source.require(f"len({{*map(id, ({', '.join(names)}))}}) == {len(names)}")
            else:
                for a, b in itertools.combinations(names, 2):
                    self._source.require(f"{a} is not {b}")


def equals(source: Source, name: str, value: Any) -> str:
    """A test that the variable `name` holds a value which no program can tell from `value`."""
    expected = source.constant(value)
    same_type = f"type({name}) is {source.constant(type(value))}"
    # Equality misses the sign of a zero, in either part of a complex number, and any NaN.
    is_inexact = isinstance(value, float | np.floating)
    if isinstance(value, complex | np.complexfloating) or (is_inexact and not abs(value) > 0):
        same_value = f"repr({name}) == {source.constant(repr(value))}"
    else:
        same_value = f"{name} == {expected}"
    return f"{name} is {expected} or {same_type} and {same_value}"
