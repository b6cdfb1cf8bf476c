"""Presents each whole expression of a kernel to Numba as one call.

Numba spends about a millisecond on every operation that it sees, and sees an intrinsic as one.
After `translate`, an expression is a tree of intrinsics, so the tree is made a single one:
`t = add(load(x, i), t)` becomes `t = evaluate(7, x, i, t)`. Numba is left with variables,
control flow and `cuda.*`.
"""

import ast
import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing import Signature

from fusejit.codegen.dialect import call_at, constant_at, dotted_name
from fusejit.immutable import immutable

# As for `numba.extending.intrinsic`: from a typing context and the arguments' types, to a
# signature and a function `(context, builder, signature, arguments)` that emits the code.
Definition = Callable[..., Any]

# Python passes more than 30 through a list, in which Numba would lose the expression's number.
_MOST_ARGUMENTS = 24

_serials = itertools.count()
_CONSTANT_TYPES = {bool: types.boolean, float: types.float64, complex: types.complex128}


@immutable
class _Typed:
    """`emit` takes a target context, a builder and the values of the expression's inputs."""

    type: Any
    emit: Callable[[Any, ir.IRBuilder, Sequence[ir.Value]], ir.Value]


class _Call(Signature):  # type: ignore[misc]
    typed: _Typed


@immutable
class _ValueOf:
    _numba_type_: Any


class Evaluator(types.Callable, types.Opaque):  # type: ignore[misc]
    """The Numba type of one kernel's function `evaluate`."""

    NAME = "<evaluate>"

    def __init__(self, forms: Mapping[str, Any]) -> None:
        super().__init__(f"evaluate{next(_serials)}")
        self._forms = forms
        self._expressions: list[tuple[ast.expr, list[ast.expr]]] = []
        self._calls: dict[tuple[Any, ...], _Call] = {}

    def take_over(self, function: ast.FunctionDef) -> None:
        """Replaces the function's expressions with calls of this object."""
        pending = list(function.body)
        while pending:
            match statement := pending.pop():
                case ast.Assign() | ast.Expr() | ast.Return(ast.expr()):
                    statement.value = self._call(statement.value)  # type: ignore[arg-type]
                case ast.If() | ast.While():
                    statement.test = self._call(statement.test)
                    pending += [*statement.body, *statement.orelse]
                case ast.For(iter=ast.Call() as loop):
                    loop.args = [self._call(bound) for bound in loop.args]
                    pending += statement.body

    def forget(self) -> None:
        """Numba keeps every type that it has met, so this one lets go of the kernel."""
        self._expressions.clear()
        self._calls.clear()

    def _call(self, node: ast.expr) -> ast.expr:
        if _is_input(node, self._forms):
            return node
        inputs: dict[str, ast.expr] = {}
        pending = [node]
        while pending:
            part = pending.pop()
            if _is_input(part, self._forms):
                inputs[_label(part)] = part
            else:
                pending += (p for p in ast.iter_child_nodes(part) if isinstance(p, ast.expr))
        arguments = _grouped(list(inputs.values()))
        self._expressions.append((node, arguments))
        number = constant_at(len(self._expressions) - 1, node)
        return call_at(self.NAME, [number, *arguments], node)

    def as_global(self) -> dict[str, object]:
        return {self.NAME: _ValueOf(self)}

    def get_call_type(self, typing: Any, arguments: Sequence[Any], keywords: Any) -> _Call:
        number, *inputs = arguments
        key = (number, *map(types.unliteral, inputs))
        if key not in self._calls:
            node, groups = self._expressions[number.literal_value]
            places = _ungrouped(groups, [_input(at, key[at]) for at in range(1, len(key))])
            typed = _Typer(self._forms, places).visit(node)
            call = self._calls[key] = _Call(
                types.unliteral(typed.type), (types.int64, *key[1:]), None
            )
            call.typed = typed
        return self._calls[key]

    def get_call_signatures(self) -> tuple[tuple[()], bool]:
        return (), True

    def get_impl_key(self, signature: Any) -> type:
        return Evaluator


def install_evaluator(context: Any, opaque_model: type) -> None:
    """Teaches a target context to lower calls of any `Evaluator`."""

    def lower(context: Any, builder: ir.IRBuilder, call: _Call, values: Any) -> ir.Value:
        return call.typed.emit(context, builder, values)

    context.data_model_manager.register(Evaluator, opaque_model)
    context.insert_func_defn([(lower, Evaluator, (types.VarArg(types.Any),))])


def _is_input(node: ast.expr, forms: Mapping[str, Any]) -> bool:
    """Whether it is Numba's to evaluate: a variable, or anything of `cuda`."""
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Attribute)
    return isinstance(node, ast.Attribute) or (isinstance(node, ast.Name) and node.id not in forms)


def _label(node: ast.expr) -> str:
    return dotted_name(node.func if isinstance(node, ast.Call) else node)


def _input(position: int, kind: Any) -> _Typed:
    return _Typed(kind, lambda context, builder, values: values[position])


def _grouped(nodes: list[ast.expr]) -> list[ast.expr]:
    while len(nodes) > _MOST_ARGUMENTS:
        starts = range(0, len(nodes), _MOST_ARGUMENTS)
        nodes = [ast.Tuple(nodes[at : at + _MOST_ARGUMENTS], ast.Load()) for at in starts]
    return nodes


def _ungrouped(nodes: list[ast.expr], values: list[_Typed]) -> dict[str, _Typed]:
    inputs: dict[str, _Typed] = {}
    for node, value in zip(nodes, values, strict=True):
        if isinstance(node, ast.Tuple):
            inputs |= _ungrouped(node.elts, [_item(value, at) for at in range(len(node.elts))])
        else:
            inputs[_label(node)] = value
    return inputs


def _item(group: _Typed, at: int) -> _Typed:
    def emit(context: Any, builder: ir.IRBuilder, values: Sequence[ir.Value]) -> ir.Value:
        return builder.extract_value(group.emit(context, builder, values), at)

    return _Typed(types.unliteral(group.type[at]), emit)


def _constant(value: Any) -> _Typed:
    kind = types.IntegerLiteral(value) if type(value) is int else _CONSTANT_TYPES[type(value)]
    plain = types.unliteral(kind)
    return _Typed(
        kind, lambda context, builder, _: context.get_constant_generic(builder, plain, value)
    )


def _converted(typed: _Typed, kind: Any) -> _Typed:
    source = types.unliteral(typed.type)
    if source == types.unliteral(kind):
        return typed

    def emit(context: Any, builder: ir.IRBuilder, values: Sequence[ir.Value]) -> ir.Value:
        return context.cast(builder, typed.emit(context, builder, values), source, kind)

    return _Typed(kind, emit)


@cache
def _resolve(definition: Definition, arguments: tuple[Any, ...]) -> Any:
    return definition(None, *arguments)


class _Typer:
    def __init__(self, forms: Mapping[str, Any], inputs: Mapping[str, _Typed]) -> None:
        self._forms, self._inputs = forms, inputs

    def visit(self, node: ast.expr) -> _Typed:
        if _is_input(node, self._forms):
            return self._inputs[_label(node)]
        match node:
            case ast.Name(name):
                return _constant(self._forms[name])
            case ast.Call(ast.Name(name), arguments):
                return self._apply(name, [self.visit(argument) for argument in arguments])
            case ast.IfExp(test, then, otherwise):
                return _choice(self.visit(test), self.visit(then), self.visit(otherwise))
            case ast.Tuple(items):
                return _tuple([self.visit(item) for item in items])
        return _constant(ast.literal_eval(node))

    def _apply(self, name: str, operands: list[_Typed]) -> _Typed:
        kinds = tuple(operand.type for operand in operands)
        resolved = _resolve(self._forms[name], kinds)
        if resolved is None:
            raise TypeError(f"a kernel calls {name}{kinds}, which takes no such types")
        signature, generate = resolved
        operands = list(map(_converted, operands, signature.args))

        def emit(context: Any, builder: ir.IRBuilder, values: Sequence[ir.Value]) -> ir.Value:
            arguments = [operand.emit(context, builder, values) for operand in operands]
            result = generate(context, builder, signature, arguments)
            return context.get_dummy_value() if result is None else result

        return _Typed(signature.return_type, emit)


def _choice(test: _Typed, *sides: _Typed) -> _Typed:
    """Only the chosen side runs, since the other's loads may be out of bounds."""
    kinds = [types.unliteral(side.type) for side in sides]
    if kinds[0] != kinds[1]:
        raise TypeError(f"a kernel chooses between a {kinds[0]} and a {kinds[1]}")
    test = _converted(test, types.boolean)

    def emit(context: Any, builder: ir.IRBuilder, values: Sequence[ir.Value]) -> ir.Value:
        *starts, end = (builder.append_basic_block(name) for name in ("then", "else", "chosen"))
        builder.cbranch(test.emit(context, builder, values), *starts)
        outcomes = []
        for start, side in zip(starts, sides, strict=True):
            builder.position_at_end(start)
            outcomes.append((side.emit(context, builder, values), builder.block))
            builder.branch(end)
        builder.position_at_end(end)
        chosen = builder.phi(outcomes[0][0].type)
        for outcome in outcomes:
            chosen.add_incoming(*outcome)
        return chosen

    return _Typed(kinds[0], emit)


def _tuple(items: list[_Typed]) -> _Typed:
    kind = types.BaseTuple.from_types([types.unliteral(item.type) for item in items])

    def emit(context: Any, builder: ir.IRBuilder, values: Sequence[ir.Value]) -> ir.Value:
        return context.make_tuple(builder, kind, [i.emit(context, builder, values) for i in items])

    return _Typed(kind, emit)
