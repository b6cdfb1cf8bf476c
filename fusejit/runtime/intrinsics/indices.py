"""Index arithmetic for the compilers: one width, no overflow, and unsigned division."""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types

from fusejit.ir.expr import DType
from fusejit.scalars.compiled import numba_type

_Emitter = Callable[..., ir.Value]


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


def _comparison(operator: str) -> _Emitter:
    return lambda builder, a, b: builder.icmp_signed(operator, a, b)


# Names with a dot are those that `translate` gives to operators.
_ARITHMETIC: dict[str, _Emitter] = {
    "index.Add": lambda builder, a, b: builder.add(a, b, flags=["nsw"]),
    "index.Sub": lambda builder, a, b: builder.sub(a, b, flags=["nsw"]),
    "index.Mult": lambda builder, a, b: builder.mul(a, b, flags=["nsw"]),
    "index.FloorDiv": ir.IRBuilder.udiv,
    "index.Mod": ir.IRBuilder.urem,
    "index.BitXor": ir.IRBuilder.xor,
    "index.BitAnd": ir.IRBuilder.and_,
    "index.LShift": ir.IRBuilder.shl,
    "index.RShift": ir.IRBuilder.ashr,
    "index.min": _least,
    "index.max": _greatest,
    "wrap": _wrap,
    "floor_div": _floor_div,
    "floor_mod": _floor_mod,
}
_COMPARISONS = {"Lt": "<", "LtE": "<=", "Gt": ">", "GtE": ">=", "Eq": "==", "NotEq": "!="}


def _unary(result: Any, operand: Any, emit: _Emitter) -> Callable[..., Any]:
    def definition(typing: Any, a: Any) -> Any:
        return result(operand), lambda context, builder, signature, args: emit(builder, *args)

    return definition


def _binary(result: Any, operand: Any, emit: _Emitter) -> Callable[..., Any]:
    def definition(typing: Any, a: Any, b: Any) -> Any:
        signature = result(operand, operand)
        return signature, lambda context, builder, signature, args: emit(builder, *args)

    return definition


def _clamp_index(index: Any) -> Callable[..., Any]:
    def clamp_index(typing: Any, value: Any, extent: Any) -> Any:
        unsigned = value == types.uint64

        def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
            wide, stop = args
            last = builder.sub(stop, stop.type(1))
            outside = _if_negative(builder, wide, last if unsigned else stop.type(0), last)
            clamped = builder.select(builder.icmp_unsigned("<", wide, stop), wide, outside)
            return context.cast(builder, clamped, types.int64, index)

        return index(types.uint64 if unsigned else types.int64, types.int64), emit

    return clamp_index


def _opaque_zero(index: Any) -> Callable[..., Any]:
    def opaque_zero(typing: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
            word = ir.IntType(32)
            zero = builder.asm(ir.FunctionType(word, [word]), "", "=r,0", [word(0)], True)
            return context.cast(builder, zero, types.int32, index)

        return index(), emit

    return opaque_zero


@cache
def index_forms(index_type: DType) -> dict[str, Any]:
    index, boolean = numba_type(index_type), types.boolean
    return {
        **{name: _binary(index, index, emit) for name, emit in _ARITHMETIC.items()},
        **{
            f"index.{name}": _binary(boolean, index, _comparison(operator))
            for name, operator in _COMPARISONS.items()
        },
        "index.And": _binary(boolean, boolean, ir.IRBuilder.and_),
        "index.Or": _binary(boolean, boolean, ir.IRBuilder.or_),
        "index.Not": _unary(boolean, boolean, ir.IRBuilder.not_),
        "index.USub": _unary(index, index, ir.IRBuilder.neg),
        "index.of": _unary(index, index, lambda builder, a: a),
        "clamp_index": _clamp_index(index),
        "opaque_zero": _opaque_zero(index),
    }
