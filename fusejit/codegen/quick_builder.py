"""llvmlite's builder, with the commonest instructions written as text at once.

Its own instructions are objects that take longer to make and to print than LLVM takes to parse.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

_CONDITIONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_EQUALITIES = {"==": "eq", "!=": "ne"}
_BIT = ir.IntType(1)


class Written(ir.Value):  # type: ignore[misc]
    """An instruction. One that `is_access` is a load or a store."""

    is_access = False

    def __init__(self, kind: ir.Type, name: str, text: str) -> None:
        self.type, self._name, self._text = kind, name, text

    @property
    def function_type(self) -> ir.Type:
        """llvmlite asks this of a pointer that is called."""
        return self.type.pointee

    def get_reference(self) -> str:
        return self._name

    def set_metadata(self, name: str, node: ir.MDValue) -> None:
        self._text += f", !{name} {node.get_reference()}"

    def __str__(self) -> str:
        return self._text


def _binary(op: str) -> Callable[..., Written]:
    def method(
        self: "QuickBuilder", a: Any, b: Any, name: str = "", flags: Sequence[str] = ()
    ) -> Written:
        return self.write(a.type, f"{op} {' '.join(flags)} {_typed(a)}, {b.get_reference()}")

    return method


def _cast(op: str) -> Callable[..., ir.Value]:
    def method(self: "QuickBuilder", value: Any, kind: ir.Type) -> ir.Value:
        return value if value.type == kind else self.write(kind, f"{op} {_typed(value)} to {kind}")

    return method


def _comparison(sign: str) -> Callable[..., Written]:
    def method(self: "QuickBuilder", symbol: str, a: Any, b: Any) -> Written:
        condition = _EQUALITIES.get(symbol) or sign + _CONDITIONS[symbol]
        kind = ir.VectorType(_BIT, a.type.count) if type(a.type) is ir.VectorType else _BIT
        return self.write(kind, f"icmp {condition} {_typed(a)}, {b.get_reference()}")

    return method


def _typed(value: Any) -> str:
    return f"{value.type} {value.get_reference()}"


def _place(pointer: Any, align: int) -> str:
    return f"{_typed(pointer)}, align {align}" if align else _typed(pointer)


class QuickBuilder(ir.IRBuilder):  # type: ignore[misc]
    add, sub, mul, and_, or_ = map(_binary, ("add", "sub", "mul", "and", "or"))
    fadd, fsub, fmul, fdiv = map(_binary, ("fadd", "fsub", "fmul", "fdiv"))
    bitcast, inttoptr, fpext, fptrunc = map(_cast, ("bitcast", "inttoptr", "fpext", "fptrunc"))
    icmp_signed, icmp_unsigned = map(_comparison, "su")

    def write(self, kind: ir.Type, text: str) -> Written:
        counts = self._block.parent.__dict__
        counts["written"] = number = counts.get("written", 0) + 1
        self._insert(written := Written(kind, f"%w{number}", f"%w{number} = {text}"))
        return written

    def select(self, condition: Any, a: Any, b: Any) -> Written:
        return self.write(a.type, f"select {_typed(condition)}, {_typed(a)}, {_typed(b)}")

    def gep(self, pointer: Any, indices: Sequence[Any], inbounds: bool = False) -> ir.Value:
        if len(indices) > 1:
            return super().gep(pointer, indices, inbounds)
        operands = f"{pointer.type.pointee}, {_typed(pointer)}, {_typed(indices[0])}"
        return self.write(pointer.type, f"getelementptr {'inbounds ' * inbounds}{operands}")

    def load(self, pointer: Any, align: int = 0) -> Written:
        kind = pointer.type.pointee
        written = self.write(kind, f"load {kind}, {_place(pointer, align)}")
        written.is_access = True
        return written

    def store(self, value: Any, pointer: Any, align: int = 0) -> Written:
        written = Written(None, "", f"store {_typed(value)}, {_place(pointer, align)}")
        self._insert(written)
        written.is_access = True
        return written
