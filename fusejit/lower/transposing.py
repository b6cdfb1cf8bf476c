"""On the CPU, two unrolled loops that transpose a square become shuffles of whole rows."""

from fusejit.ir.expr import Expr
from fusejit.ir.index import ONE, ZERO, Index, Var, as_index
from fusejit.ir.simplify import substitute
from fusejit.lower.definitions import Definitions
from fusejit.lower.kernel_ir import Body, For, Let, Read, Statement, Store, transform

SQUARE = 8


def transpose_squares(body: Body) -> Body:
    return transform(body, lambda statement: (_as_transpose(statement) or statement,))


def _as_transpose(outer: Statement) -> Store | None:
    """The store's two targets begin rows 0 and 1 of the square, and so do its two values."""
    inner = _only_statement(outer)
    match outer, inner, inner and _only_statement(inner):
        case (
            For(row, body=outside),
            For(column, body=inside),
            Store((Read() as target,), (Read() as source,)),
        ):
            definitions = Definitions().with_lets(outside + inside)
            to, at = (definitions.expand(node.address) for node in (target, source))
            is_crossed = to.slope(column) is ONE and at.slope(row) is ONE
            down, across = to.slope(row), at.slope(column)
            is_copy = target.storage.memory == "local" and source.storage.memory == "array"
            if is_copy and is_crossed and down and across and source.dtype.kind in "iuf":
                corner = {row: ZERO, column: ZERO}
                rows = _rows(target, to, down, corner), _rows(source, at, across, corner)
                return Store(*rows, "transpose")
    return None


def _only_statement(loop: Statement) -> Statement | None:
    """What an unrolled loop along one side of a square does, apart from its definitions."""
    if not (isinstance(loop, For) and loop.mode == "unroll"):
        return None
    if loop.start is not ZERO or loop.stop is not as_index(SQUARE):
        return None
    *lets, last = loop.body
    return last if all(isinstance(let, Let) for let in lets) else None


def _rows(node: Read, address: Index, stride: Index, corner: dict[Var, Index]) -> tuple[Expr, ...]:
    first = substitute(address, corner)
    return Read(node.storage, first, ()), Read(node.storage, first + stride, ())
