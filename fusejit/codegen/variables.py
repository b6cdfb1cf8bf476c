"""A function's variables, as LLVM values."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from llvmlite import ir

from fusejit.codegen.dialect import dotted_name


class Typed(NamedTuple):
    """`dtype` is NumPy's for the CPU, and Numba's for a GPU."""

    llvm: ir.Value
    dtype: Any


class Variables:
    """Most reads have one assignment that can reach them, and are given its value.

    The others go through the stack, from which LLVM lifts them. Sparing the rest that round trip
    halves the instructions to build, print and parse.
    """

    def __init__(self, builder: ir.IRBuilder) -> None:
        self._builder = builder
        self._entry = ir.IRBuilder(builder.function.entry_basic_block)
        self._known: dict[str, Typed] = {}
        self._assignments: dict[str, list[tuple[ir.Block, Typed]]] = {}
        self._slots: dict[str, ir.Value] = {}

    def write(self, name: str, value: Typed) -> None:
        earlier = self._assignments.setdefault(name, [])
        if earlier and (dtype := earlier[0][1].dtype) != value.dtype:
            raise TypeError(f"a kernel's {name} is both a {dtype} and a {value.dtype}")
        earlier.append((self._builder.block, value))
        self._known[name] = value

    def read(self, name: str) -> Typed:
        if name in self._known:
            return self._known[name]
        _, first = self._assignments[name][0]
        if name not in self._slots:
            self._entry.position_at_start(self._entry.block)
            self._slots[name] = self._entry.alloca(first.llvm.type)
        return Typed(self._builder.load(self._slots[name]), first.dtype)

    def branch(self) -> dict[str, Typed]:
        """What is known now, to be given to `resume` where control comes from here."""
        return dict(self._known)

    def resume(self, known: dict[str, Typed], skipped: Iterable[ast.stmt] = ()) -> None:
        """Starts a block, which is reached with or without running the `skipped` statements."""
        self._known = dict(known)
        for statement in nested(skipped):
            match statement:
                case (
                    ast.Assign([ast.Name(name)])
                    | ast.AnnAssign(ast.Name(name))
                    | ast.AugAssign(ast.Name(name))
                    | ast.For(ast.Name(name))
                ):
                    self._known.pop(name, None)
                case ast.Assign([ast.Tuple(items)]):
                    for item in items:
                        self._known.pop(dotted_name(item), None)

    def finish(self) -> None:
        """Stores what some read needs. No load follows an assignment within one block."""
        for name, slot in self._slots.items():
            for block, value in self._assignments[name]:
                self._builder.position_before(block.terminator)
                self._builder.store(value.llvm, slot)


def nested(body: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        if isinstance(statement, ast.For | ast.While | ast.If):
            yield from nested(statement.body)
            yield from nested(statement.orelse)
