"""Tells LLVM what planning knows about a kernel's innermost loops.

The points of a loop that stores only to the caller's arrays are independent, even where it
reads and writes one array. LLVM would test that at run time, and too coarsely for a sweep.
Loops over borders are short, and vectorising them takes most of the compile time.
LLVM interleaves only small loops, where others wait as long for latencies or for the cache.
"""

import ast
from collections.abc import Iterator, Sequence

from llvmlite import ir

from fusejit.codegen.dialect import dotted_name
from fusejit.codegen.quick_builder import Written
from fusejit.codegen.variables import nested
from fusejit.emit.code import KernelCode
from fusejit.ir.index import Index, Var
from fusejit.ir.program import Array
from fusejit.lower.peeling import SIDE
from fusejit.scalars.table import OPS

_INTERLEAVED = 4
# In adds. A math function is one long chain, and several must overlap to fill the pipelines.
_LEAST_CHAIN, _MOST_INTERLEAVED_COST = 15, 400
# So many rows evict each other from the cache, unless each line is used up at once.
_MANY_READS, _MOST_INTERLEAVED_READS = 12, 40


class _Distinct(ir.MDValue):  # type: ignore[misc]
    def __init__(self, module: ir.Module) -> None:
        super().__init__(module, (), str(len(module.metadata)))

    def descr(self, text: list[str]) -> None:
        text.append("distinct ")
        super().descr(text)

    __hash__ = object.__hash__


def attach_hints(
    kernel: KernelCode, function: ir.Function, latches: Sequence[tuple[ast.For, ir.Instruction]]
) -> None:
    module = function.module
    accesses = _Distinct(module)
    for instruction in (each for block in function.blocks for each in block.instructions):
        if isinstance(instruction, Written) and instruction.is_access:
            instruction.set_metadata("llvm.access.group", accesses)
    borders = {inner for loop, _ in latches if _is_over_sides(loop) for inner in nested([loop])}
    for loop, latch in latches:
        # Vector loops are interleaved already. Unrolling those of unknown length only adds code.
        hints: list[list[object]] = [["llvm.loop.unroll.runtime.disable"]]
        if loop in borders:
            hints = [["llvm.loop.isvectorized", ir.IntType(32)(1)], ["llvm.loop.unroll.disable"]]
        elif _is_independent(loop, kernel):
            hints.append(["llvm.loop.parallel_accesses", accesses])
        if loop not in borders and _gains_from_interleaving(loop, kernel):
            hints.append(["llvm.loop.interleave.count", ir.IntType(32)(_INTERLEAVED)])
        properties = [module.add_metadata(hint) for hint in hints]
        identity = _Distinct(module)
        identity.operands = (identity, *properties)
        latch.set_metadata("llvm.loop", identity)


def intricate_indices(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """The rows of rings and the ends of interiors, where they are defined around inner loops.

    LLVM's strength reduction tries every way to regroup their terms. That is up to five sixths
    of the time that a wide window takes to compile, and gains nothing.
    """
    if any(isinstance(statement, ast.For) for statement in nested(body)):
        for statement in body:
            if isinstance(statement, ast.For | ast.If):
                yield from intricate_indices(statement.body)
                yield from intricate_indices(statement.orelse)
            elif isinstance(statement, ast.AnnAssign) and _is_intricate(statement.value):
                yield statement


def _is_intricate(index: ast.expr | None) -> bool:
    match index:
        case ast.Call(ast.Name("min" | "max"), operands):
            return any(isinstance(operand, ast.Call) for operand in operands)
        case ast.BinOp(_, ast.Mod(), ast.Constant()):
            return True
        case ast.BinOp(left, _, right):
            return _is_intricate(left) or _is_intricate(right)
    return False


def _is_independent(loop: ast.For, kernel: KernelCode) -> bool:
    assert isinstance(loop.iter, ast.Call)
    if any(isinstance(inner, ast.For) for inner in nested(loop.body)):
        return False
    values = {parameter.name: parameter.value for parameter in kernel.parameters}
    is_over_steps = isinstance(values.get(dotted_name(loop.iter.args[0])), Var | Index)
    return not is_over_steps and all(isinstance(values[name], Array) for name in _stored(loop))


def _gains_from_interleaving(loop: ast.For, kernel: KernelCode) -> bool:
    if any(isinstance(inner, ast.For) for inner in nested(loop.body)):
        return False
    arrays = {each.name for each in kernel.parameters if isinstance(each.value, Array)}
    nodes = [node for statement in loop.body for node in ast.walk(statement)]
    called = (dotted_name(node.func) for node in nodes if isinstance(node, ast.Call))
    costs = [OPS[name].cost for name in called if name in OPS]
    reads = sum(isinstance(n, ast.Subscript) and dotted_name(n.value) in arrays for n in nodes)
    is_small = sum(costs) + len(nodes) // 4 <= _MOST_INTERLEAVED_COST
    has_chain = max(costs, default=0) >= _LEAST_CHAIN
    has_rows = _MANY_READS <= reads <= _MOST_INTERLEAVED_READS
    return is_small and (has_chain or has_rows) and not _is_strided(loop)


def _is_strided(loop: ast.For) -> bool:
    """Whether an index is a multiple of the counter. Interleaving slows such a loop."""
    moving = {dotted_name(loop.target)}

    def moves(node: ast.AST) -> bool:
        return any(isinstance(each, ast.Name) and each.id in moving for each in ast.walk(node))

    for statement in nested(loop.body):
        if isinstance(statement, ast.AnnAssign) and statement.value and moves(statement.value):
            moving.add(dotted_name(statement.target))
            terms = ast.walk(statement.value)
            if any(isinstance(t, ast.BinOp) and type(t.op) is ast.Mult and moves(t) for t in terms):
                return True
    return False


def _stored(loop: ast.For) -> Iterator[str]:
    for statement in nested(loop.body):
        match statement:
            case ast.Assign([ast.Subscript(pointer)]) | ast.AugAssign(ast.Subscript(pointer)):
                yield dotted_name(pointer)


def _is_over_sides(loop: ast.For) -> bool:
    return dotted_name(loop.target).rstrip("0123456789") == SIDE
