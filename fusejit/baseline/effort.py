"""Guesses how long some statements take, from their source and the sizes of their arrays.

It only decides whether they are worth capturing, which gives a better figure.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from fusejit.frontend.python.lengths import (
    LONG_CODE,
    functions_named,
    has_loops,
    items_in,
    operations_in_code,
    words_of,
)
from fusejit.frontend.python.script import LOOPS, contents, own_nodes, script_of

_SCALAR_SECONDS, _ARRAY_SECONDS, _ELEMENT_SECONDS = 8e-8, 5e-7, 6e-10
_OPERATIONS_IN_A_CALL, _TRIPS_OF_INNER_LOOPS = 3, 100
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.AugAssign)
_FIRST_ITEMS, _MOST_ITEMS = 4, 200
# These make arrays that are larger than any that they are given, taken to be at most so large.
_WIDENING = {"newaxis", "outer", "meshgrid", "mgrid", "ogrid", "indices", "kron", "einsum", "tile"}
_WIDENING |= {"zeros", "ones", "full", "empty", "arange", "linspace", "sliding_window_view"}
_WIDENING |= {"reshape", "T", "expand_dims", "atleast_2d", "repeat", "cdist", "pdist", "load"}
_WIDENING |= {"random", "rand", "randn", "normal", "standard_normal", "uniform", "integers"}
_WIDENED = 1 << 16


class Effort:
    """Of some nodes and of the functions that they name. Loops count only if `with_loops`."""

    def __init__(self, nodes: Sequence[ast.AST], with_loops: bool) -> None:
        self._inner_trips = _TRIPS_OF_INNER_LOOPS * with_loops
        self._own = _Operations.of(nodes)
        # Those of its callees.
        self._operations = 0.0
        own = list(own_nodes(nodes))
        self.names = {node.id for node in own if isinstance(node, ast.Name)}
        self._words = [*self.names, *(n.attr for n in own if isinstance(n, ast.Attribute))]
        self._whole = _used_whole(own)
        self._widens = any(map(_may_widen, own))
        self._callees: list[FunctionType] | None = None

    def seconds(self, function: FunctionType, values: dict[str, Any]) -> float:
        """`values` has what the names stand for."""
        if self._callees is None:
            self._callees = list(functions_named(function, self._words, [*values.values()]))
            met = 0
            for code in (each.__code__ for each in self._callees):
                met += (operations := operations_in_code(code))
                if met > LONG_CODE and not has_loops(code):
                    # So much source takes too long to parse.
                    self._operations += operations
                    self._widens |= not _WIDENING.isdisjoint(code.co_names)
                elif script := script_of(code):
                    self._operations += _Operations.of(script.nodes).total({}, self._inner_trips)
                    self._widens |= any(map(_may_widen, own_nodes(script.nodes)))
        arrays = [values[name] for name in self._whole if name in values]
        for callee in self._callees:
            arrays += map(callee.__globals__.get, words_of(callee.__code__))
            arrays += map(contents, callee.__closure__ or ())
        size = _largest(arrays)
        if self._widens:
            size = max(size, min(size * size or _WIDENED, _WIDENED))
        return (self._own.total(values, self._inner_trips) + self._operations) * _seconds_at(size)


def seconds_of_an_operation(values: Iterable[Any]) -> float:
    return _seconds_at(_largest(values))


def _seconds_at(size: int) -> float:
    return _ARRAY_SECONDS + _ELEMENT_SECONDS * size if size else _SCALAR_SECONDS


def _may_widen(node: ast.AST) -> bool:
    match node:
        case ast.Subscript(_, index):
            return any(type(n) is ast.Constant and n.value is None for n in ast.walk(index))
        case ast.Attribute(_, name) | ast.Name(name):
            return name in _WIDENING
    return False


def _used_whole(nodes: Sequence[ast.AST]) -> set[str]:
    """The names that are used for more than single elements."""
    subscripts = [node for node in nodes if isinstance(node, ast.Subscript)]
    picked = {
        node.value
        for node in subscripts
        if isinstance(node.slice, ast.Tuple)
        and not any(isinstance(part, ast.Slice) for part in node.slice.elts)
    }
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in picked}


class _Operations(NamedTuple):
    """Those of some nodes outside their loops, and those of a trip of each loop."""

    outside: int
    loops: list[tuple[ast.For | ast.While, Any]]

    @staticmethod
    def of(nodes: Iterable[ast.AST]) -> _Operations:
        outside, loops, waiting = 0, [], [*nodes]
        for node in waiting:
            if isinstance(node, LOOPS):
                loops.append((node, _Operations.of(ast.iter_child_nodes(node))))
            else:
                is_call = isinstance(node, ast.Call)
                outside += _OPERATIONS_IN_A_CALL if is_call else isinstance(node, _OPERATIONS)
                waiting += ast.iter_child_nodes(node)
        return _Operations(outside, loops)

    def total(self, values: Mapping[str, Any], most_trips: int) -> float:
        found = 0.0
        for loop, trip in self.loops:
            # What seems empty now may have been filled by the time that the loop starts.
            known = items_in(loop.iter, values) if isinstance(loop, ast.For) else 0
            found += min(known or most_trips, most_trips) * trip.total(values, most_trips)
        return self.outside + found


def _largest(values: Iterable[Any], depth: int = 3) -> int:
    """The size of the largest array among some values, their first items and their attributes."""
    size = 0
    for value in values:
        kind = type(value)
        if kind is np.ndarray:
            size = max(size, value.size)
        elif depth and issubclass(kind, list | tuple):
            items = list.__iter__(value) if issubclass(kind, list) else tuple.__iter__(value)
            size = max(size, _largest([*islice(items, _FIRST_ITEMS)], depth - 1))
        elif depth and (kind is dict or kind.__module__ != "builtins"):
            table = value if kind is dict else attributes_of(value)
            if 0 < len(table) < _MOST_ITEMS:
                size = max(size, _largest([*table.values()], depth - 1))
    return size


def attributes_of(value: Any) -> Mapping[str, Any]:
    """An object's `__dict__`, if it shows one. Some classes written in C have one and do not."""
    if type(value).__dictoffset__:
        with suppress(AttributeError):
            return object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    return {}
