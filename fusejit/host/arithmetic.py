"""The host IR's operations: those of the scalar table, and a few for Python's own numbers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from fusejit.host.program import DType
from fusejit.scalars.llvm import emit, llvm_type

_OVERFLOWS = {"add_fits": "sadd", "subtract_fits": "ssub", "multiply_fits": "smul"}
# The C library's `pow` is within 0.52 ulp, so it rounds correctly unless the exact result is
# about halfway between two floats. This is how near, in ulps, counts as that.
_NEAR_HALFWAY = 0.46


def constant(number: np.generic) -> ir.Constant:
    dtype = number.dtype
    if dtype.kind == "c":
        return llvm_type(dtype)([constant(number.real), constant(number.imag)])
    is_bits = dtype == np.float16
    return llvm_type(dtype)(number.view(np.uint16).item() if is_bits else number.item())


def compute(
    builder: ir.IRBuilder,
    op: str,
    args: Sequence[ir.Value],
    dtypes: Sequence[DType],
    dtype: DType,
    on_gpu: bool,
) -> ir.Value:
    """An operation named "c." and a symbol calls the C library."""
    if op in _OVERFLOWS:
        pair = getattr(builder, f"{_OVERFLOWS[op]}_with_overflow")(*args)
        return builder.not_(builder.extract_value(pair, 1))
    if op.startswith("c."):
        symbol = op[2:] + "f" * (dtype == np.float32)
        return _from_libdevice(builder, symbol, args) if on_gpu else _from_c(builder, symbol, args)
    if op == "advance":
        return builder.add(args[0], builder.mul(*args[1:]))
    if op == "trailing_ones":
        return builder.cttz(builder.not_(args[0]), ir.IntType(1)(0))
    if op == "pow_2" and on_gpu:
        return _from_libdevice(builder, "dmul_rn", [args[0]] * 2)
    if op == "pow_2":
        return _squared_as_by_pow(builder, args[0])
    return emit(builder, op, args, dtypes, dtype, on_gpu=on_gpu)


def _declared(module: ir.Module, symbol: str, args: Sequence[ir.Value]) -> ir.Function:
    kind = ir.FunctionType(args[0].type, [arg.type for arg in args])
    return module.globals.get(symbol) or ir.Function(module, kind, symbol)


def _from_libdevice(builder: ir.IRBuilder, symbol: str, args: Sequence[ir.Value]) -> ir.Value:
    return builder.call(_declared(builder.module, f"__nv_{symbol}", args), args)


def _from_c(builder: ir.IRBuilder, symbol: str, args: Sequence[ir.Value]) -> ir.Value:
    """LLVM would replace some calls by others, which round differently."""
    function = _declared(builder.module, symbol, args)
    set.update(function.attributes, ("nobuiltin", "nounwind", "readnone", "willreturn"))
    return builder.call(function, args)


def _squared_as_by_pow(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """`x * x`, unless that may differ from `pow(x, 2)`, as one result in a thousand does."""
    double, bits = x.type, ir.IntType(64)
    square = builder.fmul(x, x)
    error = builder.fma(x, x, builder.fneg(square))
    # The binade of the float just below, since the spacing halves under a power of two.
    below = builder.sub(builder.bitcast(square, bits), bits(1))
    binade = builder.bitcast(builder.and_(below, bits(0x7FF << 52)), double)
    margin = builder.fmul(binade, double(_NEAR_HALFWAY * 2.0**-52))
    size = builder.call(builder.module.declare_intrinsic("llvm.fabs", [double]), [error])
    before = builder.block
    with builder.if_then(builder.fcmp_unordered(">", size, margin), likely=False):
        careful, within = _from_c(builder, "pow", [x, double(2)]), builder.block
    result = builder.phi(double)
    result.add_incoming(square, before)
    result.add_incoming(careful, within)
    return result
