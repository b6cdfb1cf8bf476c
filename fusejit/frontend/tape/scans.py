"""Running totals. A scan becomes a loop along its axis, so its terms keep NumPy's order."""

from collections.abc import Iterator, Sequence
from typing import Any

from fusejit.frontend.tape.operations import COPY, UNSET, Elementwise, Operation
from fusejit.frontend.tape.trace import Access, Part, Repetition, Statement, Trace
from fusejit.immutable import immutable


@immutable(eq=False)
class Scan(Operation):
    """`accumulate` of the ufunc of `step`, along an `axis` of two or more elements."""

    step: Elementwise
    axis: int

    def evaluate(self, out: Any, *operands: Any) -> None:
        self.step.function.accumulate(operands[0], self.axis, out.dtype, out)  # type: ignore[attr-defined]


def with_scans_as_loops(trace: Trace) -> Trace:
    return trace._replace(parts=tuple(_expanded(trace.parts, 0)))


def _expanded(parts: Sequence[Part], depth: int) -> Iterator[Part]:
    for part in parts:
        if isinstance(part, Repetition):
            yield Repetition(part.trips, tuple(_expanded(part.body, depth + 1)))
        elif isinstance(part.operation, Scan):
            yield from _loop(part, part.operation, depth)
        else:
            yield part


def _loop(statement: Statement, scan: Scan, depth: int) -> Iterator[Part]:
    line, totals, (terms,) = statement.line, statement.target, statement.operands
    assert isinstance(terms, Access)

    def layer(whole: Access, first: int, moves: bool = True) -> Access:
        form, stride = whole.form, whole.form.strides[scan.axis]
        across = form.permuted([axis for axis in range(len(form.shape)) if axis != scan.axis])
        steps = (*whole.steps, (depth, stride)) if moves and stride else whole.steps
        return Access(whole.slot, across, whole.offset + first * stride, None, steps)

    yield Statement(UNSET, line, totals, ())
    yield Statement(COPY, line, layer(totals, 0, moves=False), (layer(terms, 0, moves=False),))
    step = Statement(scan.step, line, layer(totals, 1), (layer(totals, 0), layer(terms, 1)))
    yield Repetition(totals.form.shape[scan.axis] - 1, (step,))
