"""What a segment takes to plan and compile, in seconds, from its trace alone.

The figures are fitted to 273 segments of 194 programs, each planned with empty caches on two
cores. Of those that take over 0.2 s, seven in ten are within 40% of their price.
"""

import math
from collections.abc import Sequence

from fusejit.frontend.tape import operations, scans, stencils, sums, tables
from fusejit.frontend.tape.forms import Form, common_shape
from fusejit.frontend.tape.trace import Repetition, Role, Statement, Trace
from fusejit.frontend.tape.workloads import Workload

# Any segment, and each further thing in it.
_PLAN, _STATEMENT, _VIEW, _SHAPE, _LOOP = 0.02, 5.4e-4, 3e-3, 5e-3, 0.1
_PARTIAL_WRITE, _RESULT, _NARROW_STATEMENT, _UNROLLED_TERM = 0.013, 8e-3, 2.5e-3, 1.6e-3
_FORMULA, _FORMULA_ADD, _TAP, _COMPARISON = 7e-3, 3.4e-4, 5e-3, 2.4e-3
# For each that differs from the others, and for each that there is.
_DISTINCT = {operations.Reduction: 0.012, operations.Extension: 9e-3, sums.Contraction: 0.026}
_DISTINCT |= {sums.Histogram: 0.037}
_EVERY = {operations.Take: 0.022, operations.Concatenation: 0.025, scans.Scan: 0.07}
_EVERY |= {tables.Polynomial: 0.025, tables.Search: 0.025}
_ROLL = 0.018
# An axis of at most this length is unrolled, and a formula of more additions is long.
_MOST_UNROLLED, SHORT_FORMULA = 16, 8
# Beyond the first count of terms, some of a sum's axes are loops, and the second are left.
_MOST_UNROLLED_TERMS, _TERMS_WITHIN_LOOPS = 256, 64
_FREE_PAIRS_OF_CHANNELS = 10


def price_of(trace: Trace, found: Sequence[Statement], workloads: Sequence[Workload]) -> float:
    pairs = list(zip(found, workloads, strict=True))
    # Statements that a helper repeats on like arrays are likely to share their kernels.
    distinct = {(s.operation, s.line, *[a.form for a in s.accesses]): (s, w) for s, w in pairs}
    passes = {s.operation: s for s in found if _is_shared_pass(s)}
    return (
        _structure(trace, found)
        + sum(_every(*pair) for pair in pairs)
        + sum(_once(*pair) for pair in distinct.values())
        + sum(map(_taps, passes.values()))
    )


def _structure(trace: Trace, found: Sequence[Statement]) -> float:
    def is_part(slot: int, form: Form) -> bool:
        return form is not trace.slots[slot].form

    accesses = {access[:3] for each in found for access in each.accesses}
    writes = {each.target[:3] for each in found}
    return (
        _PLAN
        + _LOOP * sum(type(part) is Repetition for part in trace.parts)
        + _VIEW * sum(is_part(slot, form) for slot, form, _ in accesses)
        + _PARTIAL_WRITE * sum(is_part(slot, form) for slot, form, _ in writes)
        + _RESULT * sum(trace.slots[at].role is not Role.TEMPORARY for at in {w[0] for w in writes})
        + _SHAPE * (len({each.target.form.shape for each in found}) - 1)
    )


def _every(statement: Statement, work: Workload) -> float:
    operation, shape = statement.operation, statement.target.form.shape
    price = _STATEMENT + _NARROW_STATEMENT * (len(shape) > 1 and 1 < min(shape) <= _MOST_UNROLLED)
    match operation:
        case operations.Elementwise():
            return price + _FORMULA * (work.adds > SHORT_FORMULA)
        case stencils.Rank():
            return price + _COMPARISON * work.adds
        case stencils.Stencil() if not _is_shared_pass(statement):
            return price + _taps(statement)
    return price + _EVERY.get(type(operation), 0)


def _taps(statement: Statement) -> float:
    """Interleaved channels are unrolled, and LLVM compares each one's loads with every other's."""
    assert isinstance(statement.operation, stencils.Stencil)
    *_, last = statement.target.form.shape
    pairs = last**2 if last <= _MOST_UNROLLED else 1
    return _TAP * len(statement.operation.taps) * max(pairs / _FREE_PAIRS_OF_CHANNELS, 1)


def _once(statement: Statement, work: Workload) -> float:
    price = _DISTINCT.get(type(statement.operation), 0)
    match statement.operation:
        case operations.Elementwise():
            return _FORMULA_ADD * work.adds * (work.adds > SHORT_FORMULA)
        case operations.Extension("wrap"):
            return price + _ROLL
        case operations.Reduction() | sums.Contraction():
            shape = common_shape(access.form.shape for access in statement.accesses[1:])
            terms = math.prod(extent for extent in shape if extent <= _MOST_UNROLLED)
            is_unrolled = 1 < terms < math.prod(shape)
            terms = terms if terms <= _MOST_UNROLLED_TERMS else _TERMS_WITHIN_LOOPS
            return price + _UNROLLED_TERM * terms * is_unrolled
    return price


def _is_shared_pass(statement: Statement) -> bool:
    """A separable filter of an image has a kernel to itself, which serves each use of it."""
    operation = statement.operation
    if not isinstance(operation, stencils.WeightedSum | stencils.Fold):
        return False
    is_along_a_line = sum(map(any, zip(*operation.taps, strict=True))) <= 1
    is_image = sum(extent > _MOST_UNROLLED for extent in statement.target.form.shape) <= 2
    return is_along_a_line and is_image and getattr(operation, "join", "") != "add"
