"""Tells LLVM what planning knows about a kernel's innermost loops.

The points of a loop that stores only to the caller's arrays are independent, even where it
reads and writes one array. LLVM would test that at run time, and too coarsely for a sweep.
Loops over borders are short, and vectorising them takes most of the compile time.
"""

import ast
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from fusejit.emit.code import KernelCode
from fusejit.ir.index import Index, Var
from fusejit.ir.program import Array
from fusejit.lower.peeling import SIDE
from fusejit.runtime.dialect import call_at, dotted_name


class _Distinct(ir.MDValue):  # type: ignore[misc]
    def descr(self, text: list[str]) -> None:
        text.append("distinct ")
        super().descr(text)

    __hash__ = object.__hash__


class LoopHints:
    """`mark` ends loops with calls of `forms`. These note the blocks that `attach` annotates."""

    def __init__(self, kernel: KernelCode) -> None:
        values = {parameter.name: parameter.value for parameter in kernel.parameters}
        self._arrays = {name for name, value in values.items() if isinstance(value, Array)}
        self._counters = {name for name, value in values.items() if isinstance(value, Var | Index)}
        self._latches: list[tuple[ir.Block, str]] = []
        self.forms = {f"loop.{kind}": self._form(kind) for kind in ("independent", "border")}

    def _form(self, kind: str) -> Callable[..., Any]:
        def end_of_loop(typing: Any) -> Any:
            return types.none(), lambda _, builder, *__: self._latches.append((builder.block, kind))

        return end_of_loop

    def mark(self, definition: ast.FunctionDef) -> None:
        loops = [node for node in ast.walk(definition) if isinstance(node, ast.For)]
        borders = {inner for loop in loops if _is_over_sides(loop) for inner in _loops_in(loop)}
        for loop in loops:
            is_border = loop in borders or _is_over_sides(loop)
            if is_border or self._is_independent(loop):
                mark = call_at("loop.border" if is_border else "loop.independent", [], loop)
                loop.body.append(ast.copy_location(ast.Expr(mark), loop))

    def _is_independent(self, loop: ast.For) -> bool:
        assert isinstance(loop.iter, ast.Call)
        subscripts = (node for node in ast.walk(loop) if isinstance(node, ast.Subscript))
        stored = {dotted_name(s.value) for s in subscripts if isinstance(s.ctx, ast.Store)}
        is_over_steps = dotted_name(loop.iter.args[0]) in self._counters
        return not (_loops_in(loop) or is_over_steps) and stored <= self._arrays

    def attach(self, function: ir.Function) -> None:
        module = function.module

        def distinct() -> _Distinct:
            return _Distinct(module, (), str(len(module.metadata)))

        accesses = distinct()
        for instruction in (each for block in function.blocks for each in block.instructions):
            if isinstance(instruction, ir.LoadInstr | ir.StoreInstr):
                instruction.set_metadata("llvm.access.group", accesses)
        hints = {
            "independent": [["llvm.loop.parallel_accesses", accesses]],
            "border": [["llvm.loop.isvectorized", ir.IntType(32)(1)], ["llvm.loop.unroll.disable"]],
        }
        for block, kind in self._latches:
            properties = [module.add_metadata(hint) for hint in hints[kind]]
            loop = distinct()
            loop.operands = (loop, *properties)
            block.terminator.set_metadata("llvm.loop", loop)


def _loops_in(loop: ast.For) -> list[ast.For]:
    return [node for node in ast.walk(loop) if isinstance(node, ast.For) and node is not loop]


def _is_over_sides(loop: ast.For) -> bool:
    return dotted_name(loop.target).rstrip("0123456789") == SIDE
