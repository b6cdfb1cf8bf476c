"""Index arithmetic as LLVM instructions: one width, no overflow, and unsigned division."""

from collections.abc import Callable

from llvmlite import ir

from fusejit.codegen.quick_builder import QuickBuilder

_PURE = "nounwind readnone willreturn"


def _least(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


def _greatest(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


def _if_negative(builder: ir.IRBuilder, a: ir.Value, then: ir.Value, other: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed("<", a, a.type(0)), then, other)


def _wrap(builder: ir.IRBuilder, a: ir.Value, n: ir.Value) -> ir.Value:
    lowered = builder.select(builder.icmp_signed("<", a, n), a, builder.sub(a, n))
    return _if_negative(builder, a, builder.add(a, n), lowered)


def _floor_div(builder: ir.IRBuilder, a: ir.Value, n: ir.Value) -> ir.Value:
    # For a < 0, a // n == ~(~a // n), and ~a is not negative.
    sign = builder.ashr(a, a.type(a.type.width - 1))
    return builder.xor(builder.udiv(builder.xor(a, sign), n), sign)


def _floor_mod(builder: ir.IRBuilder, a: ir.Value, n: ir.Value) -> ir.Value:
    return builder.sub(a, builder.mul(_floor_div(builder, a, n), n))


def clamp(builder: ir.IRBuilder, value: ir.Value, stop: ir.Value, unsigned: bool) -> ir.Value:
    """`clamp_index`, on 64 bits."""
    last = builder.sub(stop, stop.type(1))
    outside = _if_negative(builder, value, last if unsigned else stop.type(0), last)
    return builder.select(builder.icmp_unsigned("<", value, stop), value, outside)


def opaque_zero(builder: ir.IRBuilder) -> ir.Value:
    word = ir.IntType(32)
    return builder.asm(ir.FunctionType(word, [word]), "", "=r,0", [word(0)], True)


def opaque(builder: QuickBuilder, value: ir.Value) -> ir.Value:
    """The same number, of which the optimiser knows nothing. It costs no instruction."""
    operand = f"{value.type} {value.get_reference()}"
    return builder.write(value.type, f'call {value.type} asm "", "=r,0"({operand}) {_PURE}')


def element_address(builder: ir.IRBuilder, pointer: ir.Value, offset: ir.Value) -> ir.Value:
    return builder.gep(pointer, [offset], inbounds=True)


# Operators go by the names of their `ast` classes.
OPERATORS: dict[str, Callable[..., ir.Value]] = {
    "Add": lambda builder, a, b: builder.add(a, b, flags=["nsw"]),
    "Sub": lambda builder, a, b: builder.sub(a, b, flags=["nsw"]),
    "Mult": lambda builder, a, b: builder.mul(a, b, flags=["nsw"]),
    "FloorDiv": ir.IRBuilder.udiv,
    "Mod": ir.IRBuilder.urem,
    "BitXor": ir.IRBuilder.xor,
    "BitAnd": ir.IRBuilder.and_,
    "LShift": ir.IRBuilder.shl,
    "RShift": ir.IRBuilder.ashr,
}
COMPARISONS = {"Lt": "<", "LtE": "<=", "Gt": ">", "GtE": ">=", "Eq": "==", "NotEq": "!="}

# Each takes two operands, and `min` and `max` may take more.
FUNCTIONS: dict[str, Callable[..., ir.Value]] = {
    "min": _least,
    "max": _greatest,
    "wrap": _wrap,
    "floor_div": _floor_div,
    "floor_mod": _floor_mod,
}
