"""Finds the syntax tree of a running function, and compiles a changed one in its place.

Source is trusted only if it compiles to the very code that is running, since a file may have been
edited since it was imported.
"""

from __future__ import annotations
import __future__

import ast
import copy
import linecache
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

from fusejit.collector import without_collections

Definition = ast.FunctionDef | ast.Lambda

_FUTURE_FLAGS = __future__.annotations.compiler_flag
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# The fields in which Python mangles a private name. It leaves a call's keywords alone.
_NAME_FIELDS: dict[type, str] = {
    ast.Name: "id",
    ast.Attribute: "attr",
    ast.arg: "arg",
    ast.FunctionDef: "name",
    ast.AsyncFunctionDef: "name",
    ast.ExceptHandler: "name",
    ast.alias: "asname",
    ast.MatchAs: "name",
    ast.MatchStar: "name",
    ast.MatchMapping: "rest",
}
# Warning filters belong to the process, so two threads must not swap them at once.
_filters = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_filters._at_fork_reinit)  # type: ignore[attr-defined]


def definition_of(code: CodeType) -> Definition | None:
    """The `def` or `lambda` that compiles to `code`, with private names mangled.

    The tree is shared, so copy whatever you change.
    """
    return _definition(code, code.co_filename)


def recompile(code: CodeType, definition: Definition, free: Sequence[str] = ()) -> CodeType:
    """Compile `definition` as if it stood where `code` does.

    The result's free variables are those of `code` and those in `free`, used or not, in the order
    of its own `co_freevars`. Decorators, defaults and annotations are the function's, not the
    code's, and are left out.
    """
    given = definition.args
    parameters = ast.arguments(
        [_bare(each) for each in given.posonlyargs],
        [_bare(each) for each in given.args],
        given.vararg and _bare(given.vararg),
        [_bare(each) for each in given.kwonlyargs],
        [None] * len(given.kwonlyargs),
        given.kwarg and _bare(given.kwarg),
        [],
    )
    body: list[ast.stmt]
    if isinstance(definition, ast.Lambda):
        body = [ast.copy_location(ast.Return(definition.body), definition.body)]
    else:
        body = list(definition.body)
    at: Any = {"lineno": code.co_firstlineno, "col_offset": 0}
    names = list(dict.fromkeys([*code.co_freevars, *free]))
    if names:
        body.insert(0, ast.Nonlocal(names, **at))
    # A function that is declared global has its own name for a qualified one.
    name = code.co_qualname + " " * (code.co_qualname in names)
    inner = _function(name, parameters, body, at)
    cells = ast.arguments([], [ast.arg(name, **at) for name in names], None, [], [], None, [])
    outer = _function("cells", cells, [ast.Global([name], **at), inner], at)
    module = _compile(ast.Module([outer], []), code.co_filename, code.co_flags & _FUTURE_FLAGS)
    _, _, compiled, *_ = _codes_in(module)
    return compiled.replace(co_name=code.co_name, co_qualname=code.co_qualname)


@lru_cache(maxsize=4096)
@without_collections()
def _definition(code: CodeType, file: str) -> Definition | None:
    lines = linecache.getlines(file)
    if found := _search(code, lines):
        return found
    # The module may have been edited and reloaded since its lines were read.
    linecache.checkcache(file)
    fresh = linecache.getlines(file)
    return None if fresh is lines else _search(code, fresh)


def _search(code: CodeType, lines: list[str]) -> Definition | None:
    try:
        return _parse("".join(lines), code.co_filename).definition(code) if lines else None
    except (SyntaxError, ValueError, RecursionError):
        return None


class _File:
    """A file or a notebook cell. Its statements are compiled as they are asked for."""

    def __init__(self, text: str, name: str) -> None:
        self._name = name
        self._statements = _compile(text, name, ast.PyCF_ONLY_AST).body
        self._imports = list(_imports_among(self._statements))
        self._compiled: dict[tuple[ast.stmt, bool, int], list[CodeType]] = {}

    def definition(self, code: CodeType) -> Definition | None:
        line = code.co_firstlineno
        for statement in self._statements:
            is_around = _first_line(statement) <= line <= (statement.end_lineno or line)
            if is_around and self._compiles_to(statement, code):
                return _pick(statement, code)
        return None

    def _compiles_to(self, statement: ast.stmt, code: CodeType) -> bool:
        # A call's bytecode depends on the module's imports, but a notebook compiles each
        # statement alone.
        for with_imports in (True, False):
            key = statement, with_imports, code.co_flags & _FUTURE_FLAGS
            if key not in self._compiled:
                module = ast.Module([*self._imports * with_imports, statement], [])
                self._compiled[key] = list(_codes_in(_compile(module, self._name, key[2])))
            if code in self._compiled[key]:
                return True
        return False


_parse = lru_cache(maxsize=64)(_File)


def _compile(source: str | ast.Module, file: str, flags: int) -> Any:
    # The user has seen this source's warnings once.
    with _filters, warnings.catch_warnings(action="ignore"):
        flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        return compile(source, file, "exec", flags, dont_inherit=True)


def _imports_among(nodes: Sequence[ast.AST]) -> Iterator[ast.stmt]:
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            if getattr(node, "module", None) != "__future__":
                yield node
        elif not isinstance(node, (*_SCOPES, ast.expr)):
            yield from _imports_among(list(ast.iter_child_nodes(node)))


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _first_line(node: Any) -> int:
    return int(min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))))


def _pick(statement: ast.stmt, code: CodeType) -> Definition | None:
    found = list(_definitions_at(statement, code, ""))
    if not found:
        return None
    if len(found) > 1:
        # Of the lambdas on one line, the innermost that holds the most instructions.
        found.sort(key=lambda each: (_instructions_in(each[0], code), each[0].col_offset))
    definition, owner = found[-1]
    if owner and any(_is_private(name) for name in _names_in(definition)):
        definition = copy.deepcopy(definition)
        _mangle(definition, owner)
    return definition


def _definitions_at(node: Any, code: CodeType, owner: str) -> Iterator[tuple[Definition, str]]:
    """The candidates for `code`, each with the name of the class around it."""
    line = code.co_firstlineno
    if isinstance(node, ast.stmt) and not _first_line(node) <= line <= (node.end_lineno or line):
        return
    is_named = isinstance(node, Definition) and getattr(node, "name", "<lambda>") == code.co_name
    if is_named and _first_line(node) == line:
        yield node, owner
        if isinstance(node, ast.FunctionDef):
            return
    for child in ast.iter_child_nodes(node):
        yield from _definitions_at(child, code, _owner_of(child, node, owner))


def _owner_of(child: ast.AST, parent: ast.AST, owner: str) -> str:
    is_member = isinstance(parent, ast.ClassDef) and isinstance(child, ast.stmt)
    return parent.name.lstrip("_") if is_member else owner  # type: ignore[attr-defined]


def _instructions_in(definition: Any, code: CodeType) -> int:
    body = definition.body if isinstance(definition, ast.Lambda) else definition
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return sum(
        start <= (first, left) and (last, right) <= end
        for first, last, left, right in code.co_positions()
        if None not in (first, last, left, right)
    )


def _names_in(tree: ast.AST) -> Iterator[str | None]:
    for node in ast.walk(tree):
        yield from node.names if isinstance(node, ast.Global | ast.Nonlocal) else ()
        yield getattr(node, _NAME_FIELDS.get(type(node), ""), None)


def _is_private(name: str | None) -> bool:
    return name is not None and name.startswith("__") and not name.endswith("__")


def _mangle(node: ast.AST, owner: str) -> None:
    def mangled(name: Any) -> Any:
        return f"_{owner}{name}" if owner and _is_private(name) else name

    if field := _NAME_FIELDS.get(type(node)):
        setattr(node, field, mangled(getattr(node, field)))
    elif isinstance(node, ast.Global | ast.Nonlocal):
        node.names = [mangled(name) for name in node.names]
    for child in ast.iter_child_nodes(node):
        _mangle(child, _owner_of(child, node, owner))


def _bare(parameter: ast.arg) -> ast.arg:
    return ast.copy_location(ast.arg(parameter.arg), parameter)


def _function(name: str, parameters: ast.arguments, body: list[ast.stmt], at: Any) -> ast.stmt:
    node = ast.FunctionDef(name=name, args=parameters, body=body, decorator_list=[], **at)
    node.type_params = []  # type: ignore[attr-defined]
    return node
