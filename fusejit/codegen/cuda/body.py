"""Writes a translated kernel's statements into the LLVM function that Numba is building.

Numba spends about a millisecond on each operation that it sees, and longer on each variable that
is assigned twice. So it sees one call, and what it is left to do is `cuda.*` and the parameters.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types

from fusejit.codegen.control_flow import ControlFlow, choose
from fusejit.codegen.dialect import dotted_name
from fusejit.codegen.variables import Typed, Variables

# As for `numba.extending.intrinsic`: from a typing context and the arguments' types, to a
# signature and a function `(context, builder, signature, arguments)` that emits the code.
Definition = Callable[..., Any]

_CONSTANT_TYPES = {bool: types.boolean, float: types.float64, complex: types.complex128}


@cache
def _resolve(definition: Definition, arguments: tuple[Any, ...]) -> Any:
    return definition(None, *arguments)


class BodyWriter:
    """Every operation is a call of one of `forms`. Values have Numba's types."""

    def __init__(
        self, context: Any, builder: ir.IRBuilder, forms: Mapping[str, Any], index_type: Any
    ) -> None:
        self._context, self._builder, self._forms = context, builder, forms
        self._index_type = index_type
        self._variables = Variables(builder)
        self._flow = ControlFlow(builder, self._variables, self._statements)

    def write(self, body: Sequence[ast.stmt], given: Mapping[str, Typed]) -> None:
        for name, value in given.items():
            self._variables.write(name, value)
        self._statements(body)
        self._builder.branch(end := self._builder.append_basic_block())
        self._variables.finish()
        self._builder.position_at_end(end)

    def _statements(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            match statement:
                case ast.Assign([target], value):
                    self._assign(target, self._value(value))
                case ast.Expr(value):
                    self._value(value)
                case ast.For(ast.Name(name), ast.Call(ast.Name("unroll"), bounds), inner):
                    for count in range(*map(ast.literal_eval, bounds)):
                        self._variables.write(name, self._index(self._constant(count)))
                        self._statements(inner)
                case ast.For(iter=ast.Call(args=bounds)):
                    self._flow.loop(statement, [self._index(self._value(each)) for each in bounds])
                case ast.If():
                    self._flow.branch(statement, self._test(statement.test))
                case _:
                    assert isinstance(statement, ast.Pass), ast.unparse(statement)

    def _assign(self, target: ast.expr, value: Typed) -> None:
        if isinstance(target, ast.Tuple):
            for at, item in enumerate(target.elts):
                part = self._builder.extract_value(value.llvm, at)
                self._assign(item, Typed(part, value.dtype[at]))
        else:
            self._variables.write(dotted_name(target), _plain(value))

    def _value(self, node: ast.expr) -> Typed:
        match node:
            case ast.Name(name):
                is_form = name in self._forms
                return self._constant(self._forms[name]) if is_form else self._variables.read(name)
            case ast.Call(function, arguments):
                return self._apply(dotted_name(function), [*map(self._value, arguments)])
            case ast.IfExp(test, then, otherwise):
                sides = lambda: _plain(self._value(then)), lambda: _plain(self._value(otherwise))
                return choose(self._builder, self._test(test), *sides)
            case ast.Tuple(items):
                values, kinds = zip(*map(_plain, map(self._value, items)), strict=True)
                kind = types.BaseTuple.from_types(kinds)
                return Typed(self._context.make_tuple(self._builder, kind, values), kind)
        return self._constant(ast.literal_eval(node))

    def _constant(self, value: Any) -> Typed:
        kind = types.IntegerLiteral(value) if type(value) is int else _CONSTANT_TYPES[type(value)]
        plain = types.unliteral(kind)
        return Typed(self._context.get_constant_generic(self._builder, plain, value), kind)

    def _apply(self, name: str, operands: list[Typed]) -> Typed:
        kinds = tuple(operand.dtype for operand in operands)
        resolved = _resolve(self._forms[name], kinds)
        if resolved is None:
            raise TypeError(f"a kernel calls {name}{kinds}, which takes no such types")
        signature, generate = resolved
        arguments = [typed.llvm for typed in map(self._converted, operands, signature.args)]
        result = generate(self._context, self._builder, signature, arguments)
        return Typed(result, signature.return_type)

    def _converted(self, value: Typed, kind: Any) -> Typed:
        source = types.unliteral(value.dtype)
        if source == types.unliteral(kind):
            return Typed(value.llvm, source)
        return Typed(self._context.cast(self._builder, value.llvm, source, kind), kind)

    def _index(self, value: Typed) -> Typed:
        return self._converted(value, self._index_type)

    def _test(self, node: ast.expr) -> ir.Value:
        return self._converted(self._value(node), types.boolean).llvm


def _plain(value: Typed) -> Typed:
    return Typed(value.llvm, types.unliteral(value.dtype))
