"""A generator's twin, which hands each run of statements between `yield`s to the interpreter."""

from __future__ import annotations

import ast
import copy
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import CodeType
from typing import Any

from fusejit.frontend.code.source import definition_of
from fusejit.frontend.python.pieces import BREAK, CONTINUE, Builder, name, returning
from fusejit.frontend.python.script import Script, Statement, own_nodes

_SIGNAL = ".signal"


def script_of_generator(code: CodeType) -> Script | None:
    """Each run is the body of an `if True:`, so that a region ends where it does."""
    definition = definition_of(code) if code.co_flags & inspect.CO_GENERATOR else None
    if not isinstance(definition, ast.FunctionDef):
        return None
    return Script(code, _with_runs(definition))


def _yields(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Yield | ast.YieldFrom) for part in own_nodes([node]))


def _with_runs(node: Any) -> Any:
    """Handlers, `finally` and `match` cases are left as they are."""
    made = copy.copy(node)
    has_else = isinstance(node, ast.If | ast.For | ast.While)
    if has_else or isinstance(node, ast.FunctionDef | ast.Try | ast.With):
        made.body = list(_runs_in(node.body))
    if has_else:
        made.orelse = list(_runs_in(node.orelse))
    return made


def _runs_in(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for yields, statements in itertools.groupby(block, _yields):
        if yields:
            yield from map(_with_runs, statements)
        else:
            run = list(statements)
            yield ast.fix_missing_locations(
                ast.copy_location(ast.If(ast.Constant(True), run, []), run[0])
            )


def hand_over_runs(
    builder: Builder,
    script: Script,
    run: Callable[[Statement, Any], Any],
    site_of: Callable[[Statement], object],
) -> None:
    """`run` is given a run and a closure, and gives a signal, until the run's site `is_plain`."""
    for statement in script.statements:
        is_outermost = statement.parent is None or _yields(statement.parent.node)
        if _yields(statement.node) or not is_outermost:
            continue
        call = builder.call(partial(run, statement), builder.closure(script.variables))
        handed: list[ast.stmt] = [ast.Assign([ast.Name(_SIGNAL, ast.Store())], call)]
        if any(statement.loops_around()):
            handed += [_jump(BREAK, ast.Break()), _jump(CONTINUE, ast.Continue())]
        is_plain = builder.attribute(site_of(statement), "is_plain")
        builder.replacements[statement.node] = ast.If(
            is_plain, builder.copied(statement.node.body), [*handed, returning(name(_SIGNAL))]
        )


def _jump(signal: str, jump: ast.stmt) -> ast.stmt:
    return ast.If(ast.Compare(name(_SIGNAL), [ast.Eq()], [ast.Constant(signal)]), [jump], [])
