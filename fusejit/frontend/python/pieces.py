"""Compiles parts of a function on their own, over cells that hold the function's variables."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType, ModuleType
from typing import Any

from fusejit.frontend.code.packages import is_library_object
from fusejit.frontend.code.solvers import SOLVER_NAMES, is_solver
from fusejit.frontend.code.source import recompile
from fusejit.frontend.python.script import SCOPES, Script, is_comprehension

# How a piece ends, if not by running out (None) or by returning (the value in a tuple).
BREAK, CONTINUE = "break", "continue"

_SIGNAL, _RESULT = ".signal", ".result"
# A call is written twice, with its hook and without. Calls around so many others are written once.
_MOST_DOUBLINGS = 3


class Builder:
    """Makes a changed copy of some of a function's syntax. The original is shared, and is kept.

    `replacements` gives nodes to stand for others. Each call that may reach one of the user's
    functions gets a `new_hook`. While that `is_on`, the function goes through its `callee` first.
    """

    def __init__(
        self, script: Script, names: Mapping[str, Any], new_hook: Callable[[], Any] | None
    ) -> None:
        self.replacements: dict[ast.AST, Any] = {}
        self.hooks: list[Any] = []
        self._script, self._names, self._new_hook = script, names, new_hook
        # How deeply hooked calls nest in what has just been copied.
        self._depth = 0
        self._objects: dict[str, Any] = {}

    def constant(self, value: object) -> ast.expr:
        """Any object, as a constant of the code, so that it needs no name in the user's scope."""
        placeholder = f"\0{id(value)}"
        self._objects[placeholder] = value
        return ast.Constant(placeholder)

    def call(self, function: Callable[..., Any], *args: ast.expr) -> ast.Call:
        return ast.Call(self.constant(function), list(args), [])

    def attribute(self, owner: object, name: str) -> ast.expr:
        return ast.Attribute(self.constant(owner), name, ast.Load())

    def closure(self, variables: Sequence[str]) -> ast.expr:
        """A function whose closure has the cells of these variables."""
        return ast.Lambda(parameters([]), ast.Tuple(list(map(name, variables)), ast.Load()))

    def passing_on(self, signal: ast.expr) -> ast.stmt:
        """In a piece: ends it as `signal` says that an inner one ended."""
        test = ast.NamedExpr(ast.Name(_SIGNAL, ast.Store()), signal)
        return ast.If(test, [ast.Return(name(_SIGNAL))], [])

    def copied(self, node: Any, signals: bool = False, in_loop: bool = False) -> Any:
        """With `signals`, a jump out of the node ends a piece with its signal."""
        if type(node) is list:
            return [self.copied(item, signals, in_loop) for item in node]
        if not isinstance(node, ast.AST):
            return node
        if node in self.replacements:
            return ast.copy_location(self.replacements[node], node)
        if isinstance(node, SCOPES) or (not node._attributes and not node._fields):
            return node
        made: Any = ast.AST.__new__(type(node))
        parts, is_loop = vars(made), isinstance(node, ast.For | ast.While)
        beside, self._depth = self._depth, 0
        for field, value in vars(node).items():
            if type(value) is list or isinstance(value, ast.AST):
                value = self.copied(value, signals, in_loop or (is_loop and field == "body"))
            parts[field] = value
        changed = self._changed(made, signals, in_loop)
        self._depth = max(self._depth, beside)
        return made if changed is made else ast.copy_location(changed, node)

    def _changed(self, node: ast.AST, signals: bool, in_loop: bool) -> ast.AST:
        script = self._script
        match node:
            case ast.Call(ast.Name("super"), [], []) if (
                "__class__" in script.variables and script.code.co_argcount
            ):
                node.args = [name("__class__"), name(script.code.co_varnames[0])]
            case ast.Call(function) if self._new_hook and self._may_be_users(function):
                return self._hooked(node, self._new_hook())
            case ast.Global() | ast.Nonlocal():
                return ast.Pass()
            case ast.AnnAssign(ast.Name() as target, _, value) if signals:
                return ast.Assign([target], value) if value else ast.Pass()
            case ast.Return(value) if signals:
                return ast.Return(ast.Tuple([value or ast.Constant(None)], ast.Load()))
            case ast.Break() | ast.Continue() if signals and not in_loop:
                return ast.Return(ast.Constant(BREAK if isinstance(node, ast.Break) else CONTINUE))
        return node

    def _hooked(self, call: ast.Call, hook: Any) -> ast.expr:
        self.hooks.append(hook)
        self._depth += 1
        function = ast.Call(self.attribute(hook, "callee"), [call.func], [])
        hooked = ast.Call(ast.copy_location(function, call.func), call.args, call.keywords)
        if self._depth > _MOST_DOUBLINGS:
            return hooked
        return ast.IfExp(self.attribute(hook, "is_on"), ast.copy_location(hooked, call), call)

    def _may_be_users(self, function: ast.expr) -> bool:
        """A wrong guess costs only speed."""
        root = function
        while isinstance(root, ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name) or root.id in self._script.variables:
            return True
        found = self._names.get(root.id, getattr(builtins, root.id, None))
        if is_solver(found) or getattr(function, "attr", "") in SOLVER_NAMES:
            return True
        is_called = root is function or isinstance(found, ModuleType)
        return not (is_called and is_library_object(found, self._names))

    def piece(self, body: list[Any], at: ast.AST, names: Sequence[str] = ()) -> CodeType:
        """A function of `names`, whose closure has the cells of all variables."""
        return self.compiled(parameters(names), body, at, self._script.variables)

    def compiled(
        self, arguments: ast.arguments, body: list[Any], at: ast.AST, free: Sequence[str]
    ) -> CodeType:
        script = self._script
        declared: list[Any] = [ast.Global(sorted(script.globals))] if script.globals else []
        definition = ast.FunctionDef("", arguments, declared + body, [])
        ast.fix_missing_locations(ast.copy_location(definition, at))
        originals = {_place(code): code for code in _nested(script.code)}
        return _linked(recompile(script.code, definition, free), self._objects, originals)


def name(variable: str) -> ast.Name:
    return ast.Name(variable, ast.Load())


def returning(signal: ast.expr) -> ast.stmt:
    """Returns the value in a signal, if it has one, and otherwise binds no name."""
    return ast.For(ast.Name(_RESULT, ast.Store()), signal, [ast.Return(name(_RESULT))], [])


def parameters(names: Sequence[str]) -> ast.arguments:
    return ast.arguments([], [ast.arg(each) for each in names], None, [], [], None, [])


def _linked(
    code: CodeType, objects: Mapping[str, Any], originals: Mapping[Any, CodeType]
) -> CodeType:
    """Puts in the objects, and gives nested functions the code that they have always had."""

    def linked(constant: Any) -> Any:
        if type(constant) is CodeType:
            return originals.get(_place(constant)) or _linked(constant, objects, originals)
        return objects.get(constant, constant) if type(constant) is str else constant

    return code.replace(co_consts=tuple(map(linked, code.co_consts)))


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _nested(constant) if is_comprehension(constant) else [constant]


def _place(code: CodeType) -> Any:
    return code.co_name, code.co_freevars, frozenset(code.co_positions())
