"""Turns a kernel into the Python function that numba-cuda compiles.

Numba would widen 32-bit indices and small integers, test the signs in each division, and fuse
multiplies with adds. So every operator becomes a call of an intrinsic that does just what the
kernel means. Their names have dots, so that none can be a variable's.
"""

import ast
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from numba import types

from fusejit.codegen.cuda.expressions import Evaluator
from fusejit.codegen.cuda.indices import index_forms
from fusejit.codegen.cuda.pointers import POINTER_FORMS
from fusejit.codegen.cuda.scalars import compiled_forms, numba_type
from fusejit.codegen.dialect import KernelRewriter, call_at, code_of, constant_at, dotted_name
from fusejit.emit.code import KernelCode, Scratch
from fusejit.ir.expr import Scalar
from fusejit.ir.program import Array
from fusejit.scalars import operator_as_call


class Translator(KernelRewriter):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        node.left, node.right = self.visit(node.left), self.visit(node.right)
        if not self.in_index:
            return operator_as_call(node)
        return call_at(f"index.{type(node.op).__name__}", [node.left, node.right], node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        node.operand = self.visit(node.operand)
        if not self.in_index:
            return operator_as_call(node)
        return call_at(f"index.{type(node.op).__name__}", [node.operand], node)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if not self.in_index:
            return operator_as_call(node)
        operands = [node.left, *node.comparators]
        tests: list[ast.expr] = [
            call_at(f"index.{type(op).__name__}", operands[at : at + 2], node)
            for at, op in enumerate(node.ops)
        ]
        return _fold("index.And", tests, node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        """Makes all the tests at once, unless one may be there to keep a load in bounds."""
        guards = any(isinstance(part, ast.Subscript) for part in ast.walk(node))
        *others, result = tests = [self.visit(test) for test in node.values]
        if not guards:
            return _fold(f"index.{type(node.op).__name__}", tests, node)
        settled = constant_at(isinstance(node.op, ast.Or), node)
        for test in reversed(others):
            result = ast.IfExp(test, *((settled, result) if settled.value else (result, settled)))
        return ast.copy_location(result, node)  # type: ignore[no-any-return]

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        super().visit_IfExp(node)
        if self.in_index:
            node.body, node.orelse = _as_index(node.body), _as_index(node.orelse)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        super().visit_Call(node)
        name = dotted_name(node.func)
        if name == "range":
            node.args = [_as_index(bound) for bound in node.args]
        elif self.in_index and name in ("min", "max"):
            return _fold(f"index.{name}", node.args, node)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return call_at("pointer.load", [node.value, self.index(node.slice)], node)

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        (target,), node.value = node.targets, self.visit(node.value)
        if not isinstance(target, ast.Subscript):
            return node
        store = call_at("pointer.store", [target.value, self.index(target.slice), node.value], node)
        return ast.copy_location(ast.Expr(store), node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.Assign:
        statement = super().visit_AnnAssign(node)
        statement.value = _as_index(statement.value)
        return statement


def _as_index(node: ast.expr) -> ast.expr:
    return call_at("index.of", [node], node)


def _fold(function: str, operands: list[ast.expr], place: ast.AST) -> ast.expr:
    result, *others = operands
    for other in others:
        result = call_at(function, [result, other], place)
    return result


def common_forms(kernel: KernelCode) -> dict[str, Any]:
    return {
        **compiled_forms(kernel.fastmath),
        **index_forms(kernel.index_type),
        **POINTER_FORMS,
    }


@contextmanager
def numba_function(
    translated: ast.FunctionDef, forms: Mapping[str, Any], names: Mapping[str, Any] | None = None
) -> Iterator[FunctionType]:
    """A function to compile within the block. `names` are its globals, apart from the forms."""
    evaluator = Evaluator(forms)
    evaluator.take_over(translated)
    names = {"__name__": __name__, **evaluator.as_global(), **(names or {})}
    try:
        yield FunctionType(code_of(ast.fix_missing_locations(translated)), names)
    finally:
        evaluator.forget()


def argument_types(kernel: KernelCode) -> tuple[Any, ...]:
    def type_of(value: object) -> Any:
        if isinstance(value, Array | Scratch):
            return types.CPointer(numba_type(value.dtype))
        return numba_type(value.dtype if isinstance(value, Scalar) else kernel.index_type)

    return tuple(type_of(parameter.value) for parameter in kernel.parameters)
