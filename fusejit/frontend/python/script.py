"""A function as a tree of numbered statements, which both Python and compiled code can run."""

from __future__ import annotations

import ast
import enum
import hashlib
import pickle
from collections.abc import Iterable, Iterator
from functools import cached_property
from types import CodeType
from typing import Any, NamedTuple

from fusejit.frontend.code.source import Definition, definition_of

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
LOOPS = (ast.For, ast.While)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

# `inspect`'s flags for generators and coroutines, whose bodies run after the call has returned.
_SUSPENDS = 0x20 | 0x80 | 0x100 | 0x200
# These are done with a generator expression when they return.
_CONSUMERS = {"sum", "min", "max", "any", "all", "tuple", "list", "sorted", "set", "dict"}
_MOST_SCRIPTS = 4096


class Unbound:
    """The type of what a variable, an attribute or a key has before it is assigned."""


UNBOUND = Unbound()


def contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


class Stage(enum.IntEnum):
    """How far a statement has come."""

    START = 0  # Some of its operands may have been evaluated.
    STORE = 1  # Its value is known, and some of its targets are still to be assigned.
    HEAD = 2  # A loop is between two trips.
    END = 3


class Statement:
    """Entry `index` of `block`. Handlers, `finally` and `match` cases are not taken apart."""

    def __init__(
        self, script: Script, node: Any, parent: Statement | None, block: list[Statement]
    ) -> None:
        self.script, self.node, self.parent, self.block = script, node, parent, block
        self.index, self.number = len(block), len(script.statements)
        self.is_loop = isinstance(node, LOOPS)
        block.append(self)
        script.statements.append(self)
        branches = self.is_loop or isinstance(node, ast.If)
        has_body = branches or isinstance(node, ast.Try | ast.With)
        self.body = script.block_of(node.body if has_body else (), self)
        self.orelse = script.block_of(node.orelse if branches else (), self)

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """Its syntax, in an order by which compiled code names the parts."""
        return list(ast.walk(self.node))

    @cached_property
    def positions(self) -> dict[ast.AST, int]:
        return {node: position for position, node in enumerate(self.nodes)}

    def loops_around(self) -> Iterator[Statement]:
        """From the innermost out. A loop is not around its own `else`."""
        inner = self
        while inner.parent is not None:
            if inner.parent.is_loop and inner.block is inner.parent.body:
                yield inner.parent
            inner = inner.parent


class Comprehension(NamedTuple):
    statement: Statement
    node: Any


class Script:
    """`variables` are the function's own and its free ones, in the order of a closure."""

    def __init__(self, code: CodeType, definition: Definition) -> None:
        self.code, self.definition = code, definition
        self.statements: list[Statement] = []
        if isinstance(definition, ast.Lambda):
            self.nodes: list[Any] = [ast.copy_location(ast.Return(definition.body), definition)]
        else:
            self.nodes = definition.body
        self.body = self.block_of(self.nodes, None)
        own = list(own_nodes(self.nodes))
        self.globals = {name for node in own if type(node) is ast.Global for name in node.names}
        parameters = {node.arg for node in ast.walk(definition.args) if type(node) is ast.arg}
        parameters &= {*code.co_varnames, *code.co_cellvars}
        self.locals = (parameters | bound_names(own)) - self.globals - set(code.co_freevars)
        self.variables = tuple(sorted({*self.locals, *code.co_freevars}))

    def block_of(self, nodes: Iterable[ast.stmt], parent: Statement | None) -> list[Statement]:
        block: list[Statement] = []
        for node in nodes:
            Statement(self, node, parent, block)
        return block

    @cached_property
    def comprehensions(self) -> list[Comprehension]:
        """The outermost ones in its statements' own expressions, unless they assign a variable."""
        return [
            Comprehension(statement, node)
            for statement in self.statements
            if not isinstance(statement.node, SCOPES)
            for node in _comprehensions_in(statement.node)
            if not any(isinstance(part, ast.NamedExpr) for part in ast.walk(node))
        ]

    @cached_property
    def consumed(self) -> set[ast.expr]:
        """The expressions whose iterators are run to their end where they stand."""
        return {part for top in self.nodes for node in ast.walk(top) for part in _consumed_by(node)}

    @cached_property
    def shared(self) -> frozenset[str]:
        """The variables that other functions can reach, at any time."""
        found = set(self.code.co_freevars)
        nodes = [node for top in self.nodes for node in ast.walk(top)]
        for node in nodes:
            if isinstance(node, (*SCOPES, ast.GeneratorExp)) and node not in self.consumed:
                for inner in ast.walk(node):
                    found.update(inner.names if isinstance(inner, ast.Nonlocal) else ())
                    found.add(getattr(inner, "id", ""))
        return frozenset(found.intersection(self.code.co_cellvars + self.code.co_freevars))

    @cached_property
    def digest(self) -> str:
        """Changes with any edit that could change what the function does, or its lines."""
        facts = self.definition, self.code.co_filename, self.variables
        return hashlib.sha256(pickle.dumps(facts)).hexdigest()


# Keyed by identity, since hashing a code object is slow. Each entry keeps its code alive.
_scripts: dict[int, tuple[CodeType, Script | None]] = {}


def script_of(code: CodeType) -> Script | None:
    """None for a generator, a coroutine, and code whose source cannot be trusted."""
    found = _scripts.get(id(code))
    if found is None:
        if len(_scripts) > _MOST_SCRIPTS:
            _scripts.clear()
        definition = None if code.co_flags & _SUSPENDS else definition_of(code)
        found = _scripts.setdefault(
            id(code), (code, Script(code, definition) if definition else None)
        )
    return found[1]


def is_comprehension(code: CodeType) -> bool:
    return code.co_varnames[:1] == (".0",)


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All but the bodies of nested functions and classes, and the targets of comprehensions."""
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        yield node
        for field, value in ast.iter_fields(node):
            is_inner = field == "body" and isinstance(node, SCOPES)
            if not (is_inner or (field == "target" and type(node) is ast.comprehension)):
                children = value if type(value) is list else (value,)
                waiting += [child for child in children if isinstance(child, ast.AST)]


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that these nodes themselves assign or delete."""
    names: set[str] = set()
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) | ast.MatchMapping(rest=str(name)):
                names.add(name)
            case ast.alias(module, alias):
                names.add(alias or module.partition(".")[0])
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                names.add(node.name)
            case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar() if node.name:
                names.add(node.name)
    return names


def _comprehensions_in(node: ast.AST) -> Iterator[ast.AST]:
    for part in ast.iter_child_nodes(node):
        if isinstance(part, COMPREHENSIONS):
            yield part
        elif not isinstance(part, ast.stmt | ast.Lambda):
            yield from _comprehensions_in(part)


def _consumed_by(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Call(ast.Name(name), [items, *_]) if name in _CONSUMERS:
            return [items]
        case ast.Assign([ast.Tuple()], items) | ast.Starred(items, ast.Load()):
            return [items]
    return []
