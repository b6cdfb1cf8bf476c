"""Turns a kernel into the function that one thread runs.

The function takes the kernel's arguments, its shared arrays and the hardware indices. If the
kernel has barriers or shuffles, it is a generator that yields at each of them.
"""

import ast
import math
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

from fusejit.checker.intrinsics import region_of
from fusejit.codegen.dialect import (
    Allocation,
    KernelRewriter,
    as_allocation,
    call_at,
    code_of,
    constant_at,
    dotted_name,
    name_at,
    parse_kernel,
    shared_arrays,
)
from fusejit.runtime import counters

_HARDWARE_INDICES = [
    f"cuda.{register}.{axis}"
    for register in ("gridDim", "blockDim", "blockIdx", "threadIdx")
    for axis in "xyz"
]


@dataclass(frozen=True)
class ThreadCode:
    code: CodeType
    shared: list[Allocation]
    constants: dict[str, Any]


@lru_cache(maxsize=256)
def instrument(source: str, index_bits: int, largest: int) -> ThreadCode:
    """`largest` bounds the magnitude of every index that the kernel is given."""
    function = parse_kernel(source)
    shared = shared_arrays(function)
    rewriter = _Instrumenter(index_bits, largest)
    function.body = rewriter.statements(function.body)
    for name in [*(array.name for array in shared), *_HARDWARE_INDICES]:
        function.args.args.append(ast.copy_location(ast.arg(name), function))
    counters.compiles.add()
    return ThreadCode(code_of(function), shared, rewriter.constants)


class _Instrumenter(KernelRewriter):
    """Checks for overflow only the operations whose magnitude it cannot bound."""

    def __init__(self, index_bits: int, largest: int) -> None:
        self._index_bits, self._largest = index_bits, largest
        self._magnitudes: dict[str | ast.expr, float] = {}
        self.constants: dict[str, Any] = {}

    def _magnitude(self, node: ast.expr) -> float:
        match node:
            case ast.Name(name):
                return self._magnitudes.get(name, self._largest)
            case ast.Constant(int(value)):
                return abs(value)
            case _ if node in self._magnitudes:
                return self._magnitudes[node]
            case ast.Call(ast.Name("clamp_index"), [_, extent]):
                return self._magnitude(extent)
        parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        return max(map(self._magnitude, parts), default=0)

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        name = dotted_name(target)
        self._magnitudes[name] = max(self._magnitudes.get(name, 0), self._magnitude(value))

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.Assign:
        name = dotted_name(node.target)
        if name in self._magnitudes and node.value and _mentions(node.value, name):
            self._magnitudes[name] = math.inf
        statement = super().visit_AnnAssign(node)
        self._assign(node.target, statement.value)
        return statement

    def visit_For(self, node: ast.For) -> ast.stmt:
        node.iter = self.index(node.iter)
        self._assign(node.target, node.iter)
        node.body = self.statements(node.body)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        node.left, node.right = self.visit(node.left), self.visit(node.right)
        if not self.in_index:
            return node
        if isinstance(node.op, ast.FloorDiv | ast.Mod):
            name = "<remainder>" if isinstance(node.op, ast.Mod) else "<quotient>"
            return call_at(name, [node.left, node.right], node)
        left, right = self._magnitude(node.left), self._magnitude(node.right)
        magnitude = left * right if isinstance(node.op, ast.Mult) else left + right
        self._magnitudes[node] = magnitude
        if magnitude < 2 ** (self._index_bits - 1):
            return node
        return call_at("<fitting>", [node, constant_at(self._index_bits, node)], node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return name_at(dotted_name(node), node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        allocation = as_allocation(node)
        if allocation is None:
            return self.generic_visit(node)
        if allocation.memory == "shared":
            return ast.copy_location(ast.Pass(), node)
        name = f"<region {allocation.name}>"
        self.constants[name] = region_of(allocation)
        node.value = call_at("<local>", [name_at(name, node)], node)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        super().visit_Call(node)
        match dotted_name(node.func):
            case "cuda.syncthreads":
                request: ast.expr = constant_at(node.lineno, node)
            case "shuffle_xor":
                place = [constant_at(node.lineno, node), constant_at(node.col_offset, node)]
                request = ast.copy_location(ast.Tuple([*place, *node.args], ast.Load()), node)
            case _:
                return node
        return ast.copy_location(ast.Yield(request), node)


def _mentions(node: ast.expr, name: str) -> bool:
    return any(isinstance(part, ast.Name) and part.id == name for part in ast.walk(node))
