"""Reading generated kernels: which of their expressions are indices, and what they allocate.

Index arithmetic never overflows and divides only non-negative numbers. Every other expression
is data, with the meaning that it has on NumPy scalars. Both use Python's operators, so each
backend tells them apart by where they stand and rewrites them as it needs.
"""

import ast
import copy
from types import CodeType
from typing import Any

import numpy as np

from fusejit.forking import compiler_lock
from fusejit.immutable import immutable
from fusejit.ir.expr import DType

FILE_NAME = "<fusejit kernel>"

# The arguments that are indices. All other arguments of these functions are data.
_INDEX_ARGUMENTS = {
    "range": (0, 1, 2),
    "clamp_index": (1,),
    "load_vector": (1, 2),
    "store_vector": (1,),
    "load_span": (1, 2, 3),
    "store_span": (1, 3, 4),
    "shuffle_xor": (1,),
    "copy_async": (1, 3, 4),
    "transpose_square": (1, 2, 4, 5),
    "stream_store": (1, 3, 4, 5, 6),
    "prefetch": (1, 2),
    "wait_copies": (0,),
}


def parse_kernel(source: str) -> ast.FunctionDef:
    """A private copy of a kernel, whose line numbers are those of its readable text."""
    # Some releases of Python 3.11 raise a SystemError when two threads parse at once.
    with compiler_lock:
        (function,) = ast.parse(source).body
    assert isinstance(function, ast.FunctionDef)
    return function


def code_of(function: ast.FunctionDef) -> CodeType:
    module = compile(ast.Module([function], []), FILE_NAME, "exec", dont_inherit=True)
    (code,) = (constant for constant in module.co_consts if isinstance(constant, CodeType))
    return code


def dotted_name(node: ast.expr) -> str:
    """`"cuda.threadIdx.x"` for that expression, and `""` for one that is not a name."""
    if isinstance(node, ast.Attribute):
        return f"{dotted_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def name_at(name: str, place: ast.AST) -> ast.Name:
    return ast.copy_location(ast.Name(name, ast.Load()), place)


def call_at(function: str, arguments: list[ast.expr], place: ast.AST) -> ast.Call:
    return ast.copy_location(ast.Call(name_at(function, place), arguments, []), place)


def constant_at(value: Any, place: ast.AST) -> ast.Constant:
    return ast.copy_location(ast.Constant(value), place)


@immutable
class Allocation:
    """A statement `name = cuda.<memory>.array(size, dtype)`."""

    name: str
    memory: str
    size: int
    dtype: DType

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize


def as_allocation(statement: ast.stmt) -> Allocation | None:
    match statement:
        case ast.Assign(
            [ast.Name(name)],
            ast.Call(ast.Attribute(ast.Attribute(ast.Name("cuda"), memory), "array"), [size, kind]),
        ):
            dtype = np.dtype(getattr(np, dotted_name(kind)))
            return Allocation(name, memory, ast.literal_eval(size), dtype)
    return None


def shared_arrays(function: ast.FunctionDef) -> list[Allocation]:
    allocations = map(as_allocation, function.body)
    return [found for found in allocations if found and found.memory == "shared"]


class KernelRewriter(ast.NodeTransformer):
    """Visits a kernel in place, knowing through `in_index` what kind of expression it is in."""

    in_index = False

    def index(self, node: ast.expr) -> ast.expr:
        return self._visit_as(node, True)

    def _visit_as(self, node: ast.expr, is_index: bool) -> ast.expr:
        outer, self.in_index = self.in_index, is_index
        result: ast.expr = self.visit(node)
        self.in_index = outer
        return result

    def statements(self, body: list[ast.stmt]) -> list[ast.stmt]:
        return [self.visit(statement) for statement in body]

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        node.slice = self.index(node.slice)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.Assign:
        assert node.value is not None
        return ast.copy_location(ast.Assign([node.target], self.index(node.value)), node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        before = copy.deepcopy(node.target)
        before.ctx = ast.Load()
        value = ast.copy_location(ast.BinOp(before, node.op, node.value), node)
        return self.statements([ast.copy_location(ast.Assign([node.target], value), node)])[0]

    def visit_If(self, node: ast.If) -> ast.stmt:
        node.test = self.index(node.test)
        node.body, node.orelse = self.statements(node.body), self.statements(node.orelse)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        node.test = self.index(node.test)
        node.body, node.orelse = self.visit(node.body), self.visit(node.orelse)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        indices = _INDEX_ARGUMENTS.get(dotted_name(node.func))
        node.args = [
            self._visit_as(argument, self.in_index if indices is None else position in indices)
            for position, argument in enumerate(node.args)
        ]
        return node
