"""Turns a kernel into the Python function that Numba compiles, for either target.

Numba would widen 32-bit indices and small integers, test the signs in each division, and fuse
multiplies with adds. So every operator becomes a call of an intrinsic that does just what the
kernel means.
"""

import ast
from collections.abc import Mapping
from types import CodeType, FunctionType
from typing import Any

from numba import types

from fusejit.emit.code import KernelCode, Scratch
from fusejit.ir.expr import Scalar
from fusejit.ir.program import Array
from fusejit.runtime.dialect import KernelRewriter, call_at, dotted_name
from fusejit.scalars import operator_as_call
from fusejit.scalars.compiled import numba_type


class Translator(KernelRewriter):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        node.left, node.right = self.visit(node.left), self.visit(node.right)
        if not self.in_index:
            return self._data_operator(node)
        return call_at(f"index.{type(node.op).__name__}", [node.left, node.right], node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        node.operand = self.visit(node.operand)
        if not self.in_index:
            return self._data_operator(node)
        if isinstance(node.op, ast.USub) and not isinstance(node.operand, ast.Constant):
            return call_at("index.USub", [node.operand], node)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if not self.in_index:
            return self._data_operator(node)
        operands = [node.left, *node.comparators]
        tests: list[ast.expr] = [
            call_at(f"index.{type(op).__name__}", operands[at : at + 2], node)
            for at, op in enumerate(node.ops)
        ]
        return tests[0] if len(tests) == 1 else self._join(ast.BoolOp(ast.And(), tests), node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        return self._join(node, node)

    def _join(self, node: ast.BoolOp, place: ast.AST) -> ast.expr:
        """Tests that touch no memory are all made at once: branches are slow to compile."""
        if any(isinstance(part, ast.Subscript) for part in ast.walk(node)):
            return ast.copy_location(node, place)
        result, *others = node.values
        for test in others:
            result = call_at(f"index.{type(node.op).__name__}", [result, test], place)
        return result

    def visit_Call(self, node: ast.Call) -> ast.expr:
        super().visit_Call(node)
        name = dotted_name(node.func)
        if name == "range":
            node.args = [call_at("index.of", [bound], node) for bound in node.args]
        elif self.in_index and name in ("min", "max"):
            result, *others = node.args
            for other in others:
                result = call_at(f"index.{name}", [result, other], node)
            return result
        return node

    def _data_operator(self, node: ast.BinOp | ast.UnaryOp | ast.Compare) -> ast.expr:
        call = operator_as_call(node)
        for part in (call, *ast.iter_child_nodes(call)):
            ast.copy_location(part, node)
        return call


def as_function(definition: ast.FunctionDef, names: Mapping[str, Any]) -> FunctionType:
    tree = ast.fix_missing_locations(ast.Module([definition], []))
    module = compile(tree, "<fusejit kernel>", "exec", dont_inherit=True)
    (code,) = (constant for constant in module.co_consts if isinstance(constant, CodeType))
    return FunctionType(code, {"__name__": __name__, "__builtins__": __builtins__, **names})


def argument_types(kernel: KernelCode) -> tuple[Any, ...]:
    def type_of(value: object) -> Any:
        if isinstance(value, Array | Scratch):
            return types.CPointer(numba_type(value.dtype))
        return numba_type(value.dtype if isinstance(value, Scalar) else kernel.index_type)

    return tuple(type_of(parameter.value) for parameter in kernel.parameters)
