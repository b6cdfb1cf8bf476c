"""The compiled form of `transpose_square`."""

from llvmlite import ir

from fusejit.codegen.indices import element_address
from fusejit.lower.transposing import SQUARE

# A pointer, the offset of a square's first element, and the stride between its rows.
Square = tuple[ir.Value, ...]


def transpose_square(builder: ir.IRBuilder, target: Square, source: Square) -> None:
    rows = [builder.load(address, align=1) for address in _rows(builder, *source)]
    # Each perfect shuffle rotates the bits of (row, column) by one place.
    for _ in range(SQUARE.bit_length() - 1):
        pairs = zip(rows[: SQUARE // 2], rows[SQUARE // 2 :], strict=True)
        rows = [builder.shuffle_vector(a, b, _mask(half)) for a, b in pairs for half in (0, 1)]
    for row, address in zip(rows, _rows(builder, *target), strict=True):
        builder.store(row, address, align=1)


def _rows(
    builder: ir.IRBuilder, pointer: ir.Value, offset: ir.Value, stride: ir.Value
) -> list[ir.Value]:
    vector = ir.VectorType(pointer.type.pointee, SQUARE)
    starts = (builder.add(offset, builder.mul(stride, stride.type(k))) for k in range(SQUARE))
    addresses = (element_address(builder, pointer, start) for start in starts)
    return [builder.bitcast(address, vector.as_pointer()) for address in addresses]


def _mask(half: int) -> ir.Constant:
    """Interleaves the first or second halves of two vectors."""
    lanes = [half * SQUARE // 2 + lane // 2 + lane % 2 * SQUARE for lane in range(SQUARE)]
    return ir.Constant(ir.VectorType(ir.IntType(32), SQUARE), lanes)
