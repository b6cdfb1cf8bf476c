"""Which variables a function may still read, so that the others need never be stored."""

from __future__ import annotations

import ast
import re
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache

from fusejit.frontend.python.script import Script, Stage, Statement

Names = frozenset[str]

_NONE: Names = frozenset()
# These can read any variable of their caller.
_INTROSPECTION = {"locals", "vars", "eval", "exec", "breakpoint", "_getframe", "currentframe"}
# These read the variables that a string names, as numexpr and pandas do.
_EVALUATION = {"evaluate", "eval", "query"}


class Liveness:
    def __init__(self, script: Script) -> None:
        self._always = script.shared | _read_by_name(script) | _read_by_super(script)
        self._before: dict[Statement, Names] = {}
        self._after: dict[Statement, Names] = {}
        # Once the statement's own expressions have been evaluated.
        self._through: dict[Statement, Names] = {}
        self._block(script.body, _NONE, _NONE, _NONE, _NONE)

    def at(
        self, statement: Statement, stage: Stage, evaluated: Container[ast.AST] = ()
    ) -> frozenset[str]:
        if stage is Stage.END:
            return self._always | self._after[statement]
        if stage is Stage.HEAD:
            return self._always | self._head(statement)
        found = self._always | self._through[statement]
        if stage is Stage.START:
            return found | _reads(_header(statement), evaluated)
        if isinstance(statement.node, ast.For):
            return found | self._before[statement.body[0]]
        targets = getattr(statement.node, "targets", None) or [statement.node.target]
        return found | self._after[statement] | _reads(targets, evaluated)

    def _head(self, loop: Statement) -> Names:
        return (self._through if isinstance(loop.node, ast.For) else self._before)[loop]

    def _block(
        self, block: Sequence[Statement], live: Names, broken: Names, again: Names, caught: Names
    ) -> Names:
        """The other sets are those live after a `break`, a `continue` and an exception."""
        for statement in reversed(block):
            self._after[statement] = live | caught
            through = caught | self._beyond(statement, live, broken, again, caught)
            self._through[statement] = through
            live = self._before[statement] = through | _reads(_header(statement))
        return live

    def _beyond(
        self, statement: Statement, live: Names, broken: Names, again: Names, caught: Names
    ) -> Names:
        node = statement.node
        if isinstance(node, ast.If):
            arms = statement.body, statement.orelse
            then, otherwise = (self._block(arm, live, broken, again, caught) for arm in arms)
            return then | otherwise
        if statement.is_loop:
            done = self._block(statement.orelse, live, broken, again, caught)
            test = _reads([node.test]) if isinstance(node, ast.While) else _NONE
            targets = [node.target] if isinstance(node, ast.For) else []
            head = self._through.get(statement, done)
            while True:
                body = self._block(statement.body, head | test, live, head | test, caught)
                grown = head | done | (body - _assigned(targets)) | _reads(targets)
                if grown == head:
                    return head
                head = grown
        if statement.body:
            # An exception may be handled or suppressed, and the handler may jump.
            others = [getattr(node, part, []) for part in ("handlers", "orelse", "finalbody")]
            caught = caught | live | _reads(n for part in others for n in part)
            # Python resumes within a `with` by entering it again.
            caught |= _reads(_header(statement))
            if any(isinstance(n, ast.Break | ast.Continue) for n in statement.nodes):
                caught |= broken | again
            return self._block(statement.body, live, broken, again, caught)
        match node:
            case ast.Return() | ast.Raise():
                return _NONE
            case ast.Break():
                return broken
            case ast.Continue():
                return again
            case ast.Assign(targets):
                return live - _assigned(targets)
            case ast.AugAssign(target) | ast.AnnAssign(target, _, ast.expr()):
                return live - _assigned([target])
            case ast.Expr():
                return live
        return live | broken | again


liveness_of = lru_cache(maxsize=256)(Liveness)


def _header(statement: Statement) -> Sequence[ast.AST]:
    match statement.node:
        case ast.If(test) | ast.While(test) | ast.For(iter=test):
            return [test]
        case ast.With(items):
            return items
        case ast.Try():
            return []
    return [statement.node]


def _reads(nodes: Iterable[ast.AST], evaluated: Container[ast.AST] = ()) -> Names:
    names, waiting = set(), list(nodes)
    while waiting:
        node = waiting.pop()
        if node in evaluated:
            continue
        if type(node) is ast.Name:
            if type(node.ctx) is not ast.Store:
                names.add(node.id)
            continue
        if type(node) is ast.AugAssign and type(node.target) is ast.Name:
            names.update(() if node.target in evaluated else [node.target.id])
        waiting += ast.iter_child_nodes(node)
    return frozenset(names)


def _assigned(targets: Iterable[ast.expr]) -> Names:
    names: set[str] = set()
    for target in targets:
        if isinstance(target, ast.Name):
            names.add(target.id)
        elif isinstance(target, ast.Tuple | ast.List):
            names |= _assigned(target.elts)
    return frozenset(names)


def _read_by_super(script: Script) -> Names:
    """`super()` reads the first parameter."""
    code = script.code
    return frozenset(code.co_varnames[: min(code.co_argcount, "__class__" in code.co_freevars)])


def _read_by_name(script: Script) -> Names:
    nodes = [node for top in script.nodes for node in ast.walk(top)]
    called = {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}
    if called & _INTROSPECTION:
        return frozenset(script.variables)
    if not called & _EVALUATION:
        return _NONE
    texts = [n.value for n in nodes if type(n) is ast.Constant and type(n.value) is str]
    mentioned = frozenset(re.findall(r"\w+", " ".join(texts))).intersection(script.variables)
    return mentioned or frozenset(script.variables)
