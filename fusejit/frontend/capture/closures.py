"""Lambdas and nested functions that a region makes. Their calls are read in place."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from types import CodeType

from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.values import Closure, Invariant, Refusal, Value
from fusejit.frontend.capture.variables import kept, load_name, location_of
from fusejit.frontend.python.script import Script, bound_names, own_nodes, script_of


def closure(c: Capture, node: ast.Lambda | ast.FunctionDef, defaults: Sequence[Value]) -> Closure:
    frame = c.frame
    is_decorated = isinstance(node, ast.FunctionDef) and (node.decorator_list or node.returns)
    is_annotated = any(getattr(part, "annotation", None) for part in ast.walk(node.args))
    if is_decorated or is_annotated or node.args.kwonlyargs:
        raise Refusal("it defines a function with decorators, annotations or keyword-only names")
    place = _place_of(frame.script.code, node)
    if place is None or frame.closure is not None:
        raise Refusal("it defines a generator, or a function inside another that it defines")
    code = frame.script.code.co_consts[place]
    free = tuple(_captured(c, name) for name in code.co_freevars)
    parts = frame.function, place, tuple(map(kept, defaults)), free
    return Closure("closure({}, {}, {}, {})", parts, code)


def _place_of(outer: CodeType, node: ast.Lambda | ast.FunctionDef) -> int | None:
    """Where its code is among the constants of the function around it."""
    for place, code in enumerate(outer.co_consts):
        if type(code) is CodeType and code.co_firstlineno == node.lineno:
            found = (script := script_of(code)) and script.definition
            if found and (found.lineno, found.col_offset) == (node.lineno, node.col_offset):
                return place
    return None


def _captured(c: Capture, name: str) -> tuple[bool, Value]:
    """True and a variable's cell, or False and its value if its frame is only read in place."""
    frame = c.frame
    if name not in frame.scope and isinstance(cell := location_of(c, name).owner, Invariant):
        return True, cell
    if name in frame.scope or not _is_assigned_once(frame.script, name):
        raise Refusal(f"it defines a function that uses {name!r}, which may change later")
    return False, load_name(c, name)


def _is_assigned_once(script: Script, name: str) -> bool:
    everywhere = (node for top in script.nodes for node in ast.walk(top))
    if any(isinstance(node, ast.Nonlocal) and name in node.names for node in everywhere):
        return False
    is_parameter = any(
        getattr(node, "arg", None) == name for node in ast.walk(script.definition.args)
    )
    count = is_parameter + sum(name in bound_names([node]) for node in own_nodes(script.nodes))
    loops = (statement for statement in script.statements if statement.is_loop)
    return count == 1 and not any(name in bound_names(own_nodes([loop.node])) for loop in loops)
