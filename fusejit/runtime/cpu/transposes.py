"""The compiled form of `transpose_square`."""

from typing import Any

from llvmlite import ir
from numba import types

from fusejit.lower.transposing import SQUARE
from fusejit.runtime.intrinsics.pointers import element_address


def transpose_square(typing: Any, target: Any, _: Any, __: Any, source: Any, *___: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        vector = ir.VectorType(context.get_data_type(source.dtype), SQUARE)

        def rows_of(pointer: ir.Value, offset: ir.Value, stride: ir.Value) -> list[ir.Value]:
            starts = (
                builder.add(offset, builder.mul(stride, stride.type(k))) for k in range(SQUARE)
            )
            addresses = (element_address(builder, pointer, start) for start in starts)
            return [builder.bitcast(address, vector.as_pointer()) for address in addresses]

        rows = [builder.load(address, align=1) for address in rows_of(*args[3:])]
        # Each perfect shuffle rotates the bits of (row, column) by one place.
        for _ in range(SQUARE.bit_length() - 1):
            pairs = zip(rows[: SQUARE // 2], rows[SQUARE // 2 :], strict=True)
            rows = [builder.shuffle_vector(a, b, _mask(half)) for a, b in pairs for half in (0, 1)]
        for row, address in zip(rows, rows_of(*args[:3]), strict=True):
            builder.store(row, address, align=1)

    index = types.int64
    return types.none(target, index, index, source, index, index), emit


def _mask(half: int) -> ir.Constant:
    """Interleaves the first or second halves of two vectors."""
    lanes = [half * SQUARE // 2 + lane // 2 + lane % 2 * SQUARE for lane in range(SQUARE)]
    return ir.Constant(ir.VectorType(ir.IntType(32), SQUARE), lanes)
