"""Index arithmetic as definitions of Numba intrinsics."""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types

from fusejit.codegen import indices
from fusejit.codegen.cuda.scalars import numba_type
from fusejit.ir.expr import DType

_Emitter = Callable[..., ir.Value]
_EXTREMES = ("min", "max")


def _comparison(operator: str) -> _Emitter:
    return lambda builder, a, b: builder.icmp_signed(operator, a, b)


def _extreme(name: str) -> _Emitter:
    """As PTX, since NVVM never finishes simplifying `max(m, ~m)` where `m` is itself a `max`."""

    def emit(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        signature, bits = ir.FunctionType(a.type, [a.type] * 2), a.type.width
        constraints = "=r,r,r" if bits == 32 else "=l,l,l"
        instruction = ir.InlineAsm(signature, f"{name}.s{bits} $0, $1, $2;", constraints)
        return builder.call(instruction, [a, b], attrs=("readnone", "nounwind"))

    return emit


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
            clamped = indices.clamp(builder, args[0], args[1], unsigned)
            return context.cast(builder, clamped, types.int64, index)

        return index(types.uint64 if unsigned else types.int64, types.int64), emit

    return clamp_index


def _opaque_zero(index: Any) -> Callable[..., Any]:
    def opaque_zero(typing: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
            return context.cast(builder, indices.opaque_zero(builder), types.int32, index)

        return index(), emit

    return opaque_zero


@cache
def index_forms(index_type: DType) -> dict[str, Any]:
    """Names with a dot are those that `translate` gives to operators, `min` and `max`."""
    index, boolean = numba_type(index_type), types.boolean
    functions = {name: _binary(index, index, emit) for name, emit in indices.FUNCTIONS.items()}
    return {
        **{name: form for name, form in functions.items() if name not in _EXTREMES},
        **{f"index.{name}": _binary(index, index, _extreme(name)) for name in _EXTREMES},
        **{f"index.{name}": _binary(index, index, op) for name, op in indices.OPERATORS.items()},
        **{
            f"index.{name}": _binary(boolean, index, _comparison(operator))
            for name, operator in indices.COMPARISONS.items()
        },
        "index.And": _binary(boolean, boolean, ir.IRBuilder.and_),
        "index.Or": _binary(boolean, boolean, ir.IRBuilder.or_),
        "index.Not": _unary(boolean, boolean, ir.IRBuilder.not_),
        "index.USub": _unary(index, index, ir.IRBuilder.neg),
        "index.of": _unary(index, index, lambda builder, a: a),
        "clamp_index": _clamp_index(index),
        "opaque_zero": _opaque_zero(index),
    }
