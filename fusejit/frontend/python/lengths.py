"""Tells long loops from short ones, before they run. A wrong guess costs only speed.

A short loop is best recorded trip by trip, since the whole call can then be replayed.
"""

from __future__ import annotations

import ast
import builtins
import dis
import functools
import math
import operator
import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from fusejit.frontend.code.packages import is_library_object
from fusejit.frontend.code.solvers import SOLVER_NAMES
from fusejit.frontend.code.source import definition_of
from fusejit.frontend.current import Transparent
from fusejit.frontend.numpy.nesting import container_base
from fusejit.frontend.python.script import LOOPS, Statement, bound_names, contents, is_comprehension

# The most trips that are recorded, if all are alike, if they may differ, and if they hold loops.
MOST_RECORDED_TRIPS, _MOST_DIFFERENT, _MOST_NESTED = 256, 32, 9
# Recording so many takes about 50 ms. A helper or a library's function counts for several.
_MOST_RECORDED_OPERATIONS, _OPERATIONS_OF_A_CALL = 2500, 30
_MOST_ITEMS, _MOST_ITEMS_OF_NESTED = 1024, 64
_MOST_FUNCTIONS = 200
# A function with more operations than this takes some 0.2 s to read. Recording it is repaid by
# one call only if its arrays have so many elements.
LONG_CODE, _ELEMENTS_FOR_LONG_CODE = 600, 1 << 18
_OPERATORS = {code for name, code in dis.opmap.items() if name.startswith("BINARY_")}
_OPERATORS |= {dis.opmap["CALL"], dis.opmap["COMPARE_OP"]}
_BACKWARD = {code for name, code in dis.opmap.items() if "BACKWARD" in name}
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_ENDLESS = 1 << 62
DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))


def plain_length(value: Any) -> int:
    """0 for anything but an array or one of Python's collections. None of the user's code runs."""
    kind = type(value)
    if kind is range:
        return max(-int((value.start - value.stop) // value.step), 0)
    if base := container_base(kind):
        return int(base.__len__(value))
    is_sized = kind in (str, bytes, *DICT_VIEWS) or (kind is np.ndarray and value.ndim)
    return len(value) if is_sized else 0


def has_loops(code: CodeType) -> bool:
    return not _BACKWARD.isdisjoint(code.co_code[::2])


def has_loops_within(code: CodeType, are_comprehensions: bool = False) -> bool:
    """Its own, or those of the code nested in it, which may be limited to comprehensions."""
    inner = (constant for constant in code.co_consts if type(constant) is CodeType)
    return has_loops(code) or any(
        has_loops_within(each) for each in inner if not are_comprehensions or is_comprehension(each)
    )


def operations_in_code(code: CodeType) -> int:
    return sum(map(code.co_code[::2].count, _OPERATORS))


def is_long_code(code: CodeType) -> bool:
    """Generated code, for instance. This is known without reading its source."""
    return len(code.co_code) > LONG_CODE and operations_in_code(code) > LONG_CODE


def most_recorded_trips(loop: Statement) -> int:
    return _most_recorded(loop.node)


@functools.lru_cache(maxsize=1024)
def _most_recorded(loop: ast.For | ast.While) -> int:
    body = [node for statement in loop.body for node in ast.walk(statement)]
    if any(isinstance(node, LOOPS) for node in body):
        return _MOST_NESTED
    affordable = max(_MOST_RECORDED_OPERATIONS // (1 + sum(map(_operations, body))), _MOST_NESTED)
    if isinstance(loop, ast.While) or any(isinstance(node, ast.If) for node in body):
        return min(_MOST_DIFFERENT, affordable)
    targets = bound_names(ast.walk(loop.target))
    is_used = any(isinstance(node, ast.Name) and node.id in targets for node in body)
    return min(_MOST_DIFFERENT if is_used else MOST_RECORDED_TRIPS, affordable)


@functools.lru_cache(maxsize=1024)
def most_recorded_items(comprehension: ast.expr) -> int:
    """Of its first iterable. Recording is given up sooner if the work for each is light."""
    clauses = sum(isinstance(node, ast.comprehension) for node in ast.walk(comprehension))
    return _MOST_ITEMS if clauses == 1 else _MOST_ITEMS_OF_NESTED


def _operations(node: ast.AST) -> int:
    match node:
        case ast.Call(ast.Attribute(ast.Name("np" | "numpy"))):
            return 2
        case ast.Call(ast.Name(name)) if hasattr(builtins, name):
            return 1
        case ast.Call():
            return _OPERATIONS_OF_A_CALL
    return isinstance(node, ast.BinOp | ast.Compare | ast.AugAssign | ast.Subscript)


def is_counted(loop: Statement) -> bool:
    """Whether a `while` loop only compares a variable that it steps by a constant."""
    match loop.node.test:
        case ast.Compare(ast.Name(counter), [_]):
            return any(_steps(statement.node, counter) for statement in loop.body)
    return False


def _steps(node: ast.stmt, counter: str) -> bool:
    match node:
        case ast.AugAssign(ast.Name(name), _, ast.Constant(int())):
            return name == counter
    return False


@functools.lru_cache(maxsize=1024)
def has_tests_or_elements(loop: Statement) -> bool:
    """On a GPU any other loop is best rolled, since it can then be launched as a CUDA graph."""
    counters = bound_names(loop.nodes)

    def is_element(key: ast.expr) -> bool:
        parts = list(ast.walk(key))
        is_moving = any(isinstance(part, ast.Name) and part.id in counters for part in parts)
        return is_moving and not any(isinstance(part, ast.Slice) for part in parts)

    return any(
        isinstance(node, ast.While | ast.If)
        or (isinstance(node, ast.Subscript) and is_element(node.slice))
        for node in (loop.node, *loop.nodes)
    )


def reaches_long_loops(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
    """Whether a call, or a function that it names, seems to be long or to go on for long."""
    while type(function) is functools.partial:
        args, kwargs = (*function.args, *args), {**function.keywords, **kwargs}
        function = function.func
    if type(function) is MethodType:
        function, args = function.__func__, (function.__self__, *args)
    if type(function) is not FunctionType:
        return False
    given = {**dict(zip(function.__code__.co_varnames, args, strict=False)), **kwargs}
    named = functions_named(function, [*words_of(function.__code__)], [*given.values()])
    sizes = (value.size for value in given.values() if type(value) is np.ndarray)
    largest = max(sizes, default=0)
    for found in (function, *named):
        # A function that is given no array may make large ones.
        is_small = largest < _ELEMENTS_FOR_LONG_CODE and (largest > 0 or found is not function)
        if is_small and is_long_code(found.__code__):
            return True
        if _branches_recursively(found.__code__):
            return True
        if "scipy" in sys.modules and not SOLVER_NAMES.isdisjoint(words_of(found.__code__)):
            return True
        if definition := has_loops_within(found.__code__) and definition_of(found.__code__):
            own = {*found.__code__.co_varnames, *found.__code__.co_cellvars}
            names = {k: v for k, v in found.__globals__.items() if k not in own} | _defaults(found)
            if _has_long_loop(definition, names | (given if found is function else {})):
                return True
    return False


def _branches_recursively(code: CodeType) -> bool:
    """Whether it or a function within it seems to call itself at two places, as merge sort does."""
    if any(_branches_recursively(each) for each in code.co_consts if type(each) is CodeType):
        return True
    if code.co_name not in (*code.co_names, *code.co_freevars):
        return False
    owner = code.co_qualname.removesuffix(code.co_name)
    loads = ("GLOBAL", "DEREF") if not owner or owner.endswith(">.") else ("ATTR", "METHOD")
    uses = (each for each in dis.get_instructions(code) if each.argval == code.co_name)
    return sum(each.opname.removeprefix("LOAD_") in loads for each in uses) > 1


def _has_long_loop(definition: ast.AST, given: dict[str, Any]) -> bool:
    names = _with_own_sequences(definition, given)
    for node in ast.walk(definition):
        if isinstance(node, ast.While):
            return True
        if isinstance(node, ast.For | ast.comprehension):
            most = _most_recorded(node) if isinstance(node, ast.For) else _MOST_DIFFERENT
            if items_in(node.iter, names) > most:
                return True
    return False


def _with_own_sequences(definition: ast.AST, names: dict[str, Any]) -> Mapping[str, Any]:
    """`names`, and for each other variable a stand-in for its short sequence, or else None.

    A list that it appends to counts as short, as it is unless another of its loops is long.
    """
    found: dict[str, Any] = {}
    known = ChainMap(names, found)
    bindings = [
        (target, node)
        for node in ast.walk(definition)
        for target in getattr(node, "targets", [getattr(node, "target", None)])
        if isinstance(target, ast.Name)
    ]
    for target, node in sorted(bindings, key=lambda pair: (pair[0].lineno, pair[0].col_offset)):
        match node:
            case ast.Assign(_, value) if found.get(target.id, ()) is not None:
                found[target.id] = _stand_in(value, known)
            case ast.For(_, ast.Name(rows)) | ast.comprehension(_, ast.Name(rows)):
                found[target.id] = (found.get(rows) or [None])[0]
            case _:
                found[target.id] = None
    return known


def _stand_in(node: ast.expr, names: Mapping[str, Any]) -> list[Any] | None:
    if (count := items_in(node, names)) > _MOST_DIFFERENT:
        return None
    return [_stand_in(node.elt, names) if isinstance(node, ast.ListComp) else None] * count


def functions_named(
    root: FunctionType, words: list[str], objects: list[Any]
) -> Iterator[FunctionType]:
    """The user's functions that some words of `root` lead to, given the objects at hand."""
    functions, seen = [root], {id(root)}
    owners: list[Any] = []
    for function in functions:
        if function is not root:
            yield function
            words = list(words_of(function.__code__))
        objects += map(contents, function.__closure__ or ())
        objects += [function.__globals__[word] for word in words if word in function.__globals__]
        objects += [_member(owner, word) for owner in owners for word in words]
        while objects and len(functions) < _MOST_FUNCTIONS:
            found = objects.pop()
            found = found.__wrapped__ if issubclass(type(found), Transparent) else found
            if type(found) is MethodType:
                objects += [found.__func__, found.__self__]
            if not issubclass(type(found), FunctionType | ModuleType | type):
                found = type(found)
            if id(found) in seen or is_library_object(found, root.__globals__):
                continue
            seen.add(id(found))
            if type(found) is FunctionType:
                functions.append(found)
            else:
                owners.append(found)
                objects += [_member(found, word) for word in (*words, "__init__", "__call__")]


def _member(owner: Any, name: str) -> Any:
    tables = map(vars, owner.__mro__ if isinstance(owner, type) else [owner])
    return next((table[name] for table in tables if name in table), None)


def words_of(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from words_of(constant) if type(constant) is CodeType else ()


def _defaults(function: FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    pairs = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    return {**dict(pairs), **(function.__kwdefaults__ or {})}


def items_in(node: ast.expr, names: Mapping[str, Any]) -> int:
    """How many items an expression gives. An unknown one is long, unless its kind seldom is."""
    match node:
        case ast.Call(ast.Name("enumerate" | "reversed"), [first, *_]):
            return items_in(first, names)
        case ast.Call(ast.Name("zip"), parts):
            return min((items_in(part, names) for part in parts), default=0)
        case ast.Call(ast.Name("range"), [_, *_] as args):
            ends = [_number(arg, names) for arg in args]
            if None in ends or 0 in ends[2:]:
                return _ENDLESS
            return len(range(*(min(max(end or 0, -_ENDLESS // 2), _ENDLESS // 2) for end in ends)))
        case ast.Tuple(items) | ast.List(items):
            return len(items)
        case ast.ListComp(_, clauses):
            return min(math.prod(items_in(clause.iter, names) for clause in clauses), _ENDLESS)
        case ast.Subscript(whole, ast.Slice(_, None | ast.UnaryOp(ast.USub()))):
            return items_in(whole, names)
        case ast.Call(ast.Attribute(ast.Name("np" | "numpy"), "arange"), [_, *_] as args):
            return items_in(ast.Call(ast.Name("range"), args, []), names)
        case ast.Call(ast.Attribute(ast.Name("np" | "numpy"), "linspace"), [_, _, count]):
            return _number(count, names) or _ENDLESS
        case ast.BinOp(left, ast.Mult() | ast.Div(), _) if _is_spaced(left):
            return items_in(left, names)
        case ast.Call(ast.Attribute(ast.Name(name), "items" | "values" | "keys")):
            return plain_length(names.get(name))
        case ast.Call(ast.Attribute(_, "items" | "values" | "keys")) | ast.Attribute(_, "shape"):
            return 0
        case ast.Name(name):
            found: Any = names.get(name)
            is_array = type(found) is np.ndarray and found.ndim
            return len(found) if is_array or type(found) in (list, tuple, dict) else _ENDLESS
    return _ENDLESS


def _is_spaced(node: ast.expr) -> bool:
    """Whether it scales an `np.arange` or the like. A list would be repeated."""
    if isinstance(node, ast.BinOp):
        return _is_spaced(node.left)
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)


def _number(node: ast.expr, names: Mapping[str, Any]) -> int | None:
    match node:
        case ast.Constant(int(value)):
            return value
        case ast.Name(name) if type(names.get(name)) is int:
            return int(names[name])
        case ast.Attribute(_, "ndim"):
            return 3
        case ast.Call(ast.Name("len"), [items]):
            return items_in(items, names)
        case ast.UnaryOp(ast.USub(), operand):
            return _number(ast.BinOp(ast.Constant(0), ast.Sub(), operand), names)
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            a, b = _number(left, names), _number(right, names)
            return None if a is None or b is None else int(_ARITHMETIC[type(op)](a, b))
    return None
