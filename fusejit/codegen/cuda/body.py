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
                case ast.For():
                    self._for(statement)
                case ast.If():
                    self._if(statement)
                case _:
                    assert isinstance(statement, ast.Pass), ast.unparse(statement)

    def _assign(self, target: ast.expr, value: Typed) -> None:
        if isinstance(target, ast.Tuple):
            for at, item in enumerate(target.elts):
                part = self._builder.extract_value(value.llvm, at)
                self._assign(item, Typed(part, value.dtype[at]))
        else:
            self._variables.write(dotted_name(target), _plain(value))

    def _for(self, loop: ast.For) -> None:
        builder, variables = self._builder, self._variables
        assert isinstance(loop.iter, ast.Call)
        bounds = [self._index(self._value(bound)).llvm for bound in loop.iter.args]
        word = bounds[0].type
        start, stop, step, *_ = *[word(0)] * (len(bounds) == 1), *bounds, word(1)
        before, known = builder.block, variables.branch()
        body, done = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(builder.icmp_signed("<", start, stop), body, done)

        builder.position_at_end(body)
        variables.resume(known, [loop])
        counter = builder.phi(word)
        self._assign(loop.target, Typed(counter, self._index_type))
        self._statements(loop.body)
        following = builder.add(counter, step, flags=["nsw"])
        counter.add_incoming(start, before)
        counter.add_incoming(following, builder.block)
        builder.cbranch(builder.icmp_signed("<", following, stop), body, done)

        builder.position_at_end(done)
        variables.resume(known, [loop])

    def _if(self, choice: ast.If) -> None:
        builder, test = self._builder, self._test(choice.test)
        known = self._variables.branch()
        then, otherwise, done = (builder.append_basic_block() for _ in range(3))
        builder.cbranch(test, then, otherwise)
        for block, body in ((then, choice.body), (otherwise, choice.orelse)):
            builder.position_at_end(block)
            self._variables.resume(known)
            self._statements(body)
            builder.branch(done)
        builder.position_at_end(done)
        self._variables.resume(known, [choice])

    def _value(self, node: ast.expr) -> Typed:
        match node:
            case ast.Name(name):
                is_form = name in self._forms
                return self._constant(self._forms[name]) if is_form else self._variables.read(name)
            case ast.Call(function, arguments):
                return self._apply(dotted_name(function), [*map(self._value, arguments)])
            case ast.IfExp():
                return self._choice(node)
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

    def _choice(self, node: ast.IfExp) -> Typed:
        """Only the chosen side runs, since the other's loads may be out of bounds."""
        builder, test = self._builder, self._test(node.test)
        *starts, end = (builder.append_basic_block() for _ in range(3))
        builder.cbranch(test, *starts)
        outcomes = []
        for start, side in zip(starts, (node.body, node.orelse), strict=True):
            builder.position_at_end(start)
            outcomes.append((_plain(self._value(side)), builder.block))
            builder.branch(end)
        builder.position_at_end(end)
        (first, _), (second, _) = outcomes
        if first.dtype != second.dtype:
            raise TypeError(f"a kernel chooses between a {first.dtype} and a {second.dtype}")
        chosen = builder.phi(first.llvm.type)
        for value, block in outcomes:
            chosen.add_incoming(value.llvm, block)
        return Typed(chosen, first.dtype)


def _plain(value: Typed) -> Typed:
    return Typed(value.llvm, types.unliteral(value.dtype))
