"""Turns a kernel into calls of intrinsics.

Numba would widen 32-bit indices and small integers, test the signs in each division, and fuse
multiplies with adds. So every operator becomes a call of an intrinsic that does just what the
kernel means. Their names have dots, so that none can be a variable's.
"""

import ast

from fusejit.codegen.cuda.shared_memory import SharedLayout
from fusejit.codegen.dialect import (
    Allocation,
    KernelRewriter,
    as_allocation,
    call_at,
    constant_at,
    dotted_name,
    name_at,
)
from fusejit.emit.code import KernelCode, Scratch
from fusejit.ir.program import VECTOR_BYTES, Array
from fusejit.scalars import operator_as_call
from fusejit.scalars.dtypes import storage_dtype, type_name

_LOADS = ("pointer.load", "load_vector", "load_span")


class Translator(KernelRewriter):
    """`for_numba` has the source of each hardware index and allocation, by its new name."""

    def __init__(self, kernel: KernelCode, shared: SharedLayout) -> None:
        self._shared = shared
        self._constant = {
            parameter.name
            for parameter in kernel.parameters
            if isinstance(parameter.value, Array | Scratch) and not parameter.written
        }
        self.for_numba: dict[str, str] = {}

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        name = dotted_name(node)
        self.for_numba[name] = name
        return name_at(name, node)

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
        if self.in_index and name in ("min", "max"):
            return _fold(f"index.{name}", node.args, node)
        return self._marked(node)

    def visit_For(self, node: ast.For) -> ast.stmt:
        if not (isinstance(node.iter, ast.Call) and dotted_name(node.iter.func) == "unroll"):
            node.iter = self.index(node.iter)
        node.body = self.statements(node.body)
        return node

    def _marked(self, node: ast.Call) -> ast.expr:
        """Loads of what the kernel never writes have forms of their own."""
        if dotted_name(node.func) in _LOADS and dotted_name(node.args[0]) in self._constant:
            node.func = name_at(f"constant.{dotted_name(node.func)}", node)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return self._marked(call_at("pointer.load", [node.value, self.index(node.slice)], node))

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        if array := as_allocation(node):
            node.value = self._pointer_to(array, node)
            return node
        (target,), node.value = node.targets, self.visit(node.value)
        if not isinstance(target, ast.Subscript):
            return node
        store = call_at("pointer.store", [target.value, self.index(target.slice), node.value], node)
        return ast.copy_location(ast.Expr(store), node)

    def _pointer_to(self, array: Allocation, place: ast.AST) -> ast.expr:
        size, offset = max(array.size, 1), 0
        if array.memory == "shared" and self._shared.dynamic_bytes:
            # Every shared array of size zero starts where the dynamic block does.
            size, offset = 0, self._shared.offsets[array.name] // array.dtype.itemsize
        kind, name = type_name(storage_dtype(array.dtype)), f"array.{array.name}"
        self.for_numba[name] = f"cuda.{array.memory}.array({size}, types.{kind}, {VECTOR_BYTES})"
        return call_at("pointer.into", [name_at(name, place), constant_at(offset, place)], place)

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
