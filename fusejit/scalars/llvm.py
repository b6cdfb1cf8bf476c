"""The table's operations as LLVM instructions.

A boolean is an `i1`, a float16 is its bits in an `i16`, and a complex number is a pair.
"""

from collections.abc import Sequence
from functools import partial

from llvmlite import ir

from fusejit.ir.expr import BOOL, DType
from fusejit.scalars.dtypes import FLOAT16, FLOAT32, part_dtype, storage_dtype
from fusejit.scalars.emitter import Emitter
from fusejit.scalars.formulas.casts import cast, narrow, widen
from fusejit.scalars.formulas.value import Complex, Value
from fusejit.scalars.operation import Formula
from fusejit.scalars.table import OPS


def llvm_type(dtype: DType) -> ir.Type:
    """The type of a value. In memory, a boolean takes a byte."""
    if dtype.kind == "c":
        return ir.LiteralStructType([llvm_type(part_dtype(dtype))] * 2)
    if dtype.kind == "f" and dtype != FLOAT16:
        return ir.FloatType() if dtype == FLOAT32 else ir.DoubleType()
    return ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)


def emit(
    builder: ir.IRBuilder,
    op: str,
    args: Sequence[ir.Value],
    arg_dtypes: Sequence[DType],
    dtype: DType,
    fastmath: bool = False,
    on_gpu: bool = False,
) -> ir.Value:
    """`op` of the table, or "cast". It may leave `builder` in a new block."""
    relaxed = fastmath and op != "cast" and OPS[op].relaxed
    emitter = Emitter(builder, on_gpu, relaxed)
    return apply(emitter, _formula(op, arg_dtypes, dtype), args, arg_dtypes)


def apply(
    emitter: Emitter, formula: Formula, args: Sequence[ir.Value], dtypes: Sequence[DType]
) -> ir.Value:
    result = formula(*(_wrap(emitter, *pair) for pair in zip(args, dtypes, strict=True)))
    if isinstance(result, Value):
        return result.llvm
    pair = ir.Constant(ir.LiteralStructType([result.real.llvm.type] * 2), None)
    pair = emitter.builder.insert_value(pair, result.real.llvm, 0)
    return emitter.builder.insert_value(pair, result.imag.llvm, 1)


def _wrap(emitter: Emitter, llvm: ir.Value, dtype: DType) -> Value | Complex:
    if dtype.kind != "c":
        return Value(emitter, llvm, storage_dtype(dtype))
    parts = (emitter.builder.extract_value(llvm, position) for position in range(2))
    return Complex(*(Value(emitter, part, part_dtype(dtype)) for part in parts))


def _formula(op: str, dtypes: Sequence[DType], dtype: DType) -> Formula:
    if op == "cast" and dtypes[0] == dtype:
        return lambda x: x
    if FLOAT16 not in dtypes or (op != "cast" and OPS[op].half):
        return partial(cast, dtype=dtype) if op == "cast" else OPS[op].formula_for(dtypes)
    # NumPy computes with float16 in float32, and rounds after each operation.
    *wide_dtypes, wide_dtype = (FLOAT32 if t == FLOAT16 else t for t in (*dtypes, dtype))
    wide = _formula(op, wide_dtypes, wide_dtype)

    def through_float32(*args: Value) -> Value | Complex:
        result = wide(*(widen(x) if t == FLOAT16 else x for x, t in zip(args, dtypes, strict=True)))
        return narrow(result) if dtype == FLOAT16 else result

    return through_float32
