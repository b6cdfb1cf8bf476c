"""What a segment would take in NumPy, in kernels and to compile, from its trace alone.

The figures are seconds on a server of today, and are right to a factor of two or three. No clock
is read, so the choices that follow from them are the same in every run.
"""

import math
from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple

from fusejit.frontend.tape import operations, scans, stencils, sums, tables
from fusejit.frontend.tape.exactness import is_exact_trace
from fusejit.frontend.tape.forms import Form, common_shape
from fusejit.frontend.tape.segment import Key
from fusejit.frontend.tape.trace import Role, Statement, Trace, statements
from fusejit.ir.expr import Const
from fusejit.ir.line import Line
from fusejit.ir.ranges import LEAST_SIZE
from fusejit.scalars import cost

# One call of NumPy's, by the kind of operation, and one run of a segment's kernels.
_CALL, _SLOW_CALL, _LAUNCH = 6e-7, 3e-6, 3e-6
_CALLS = {operations.Unset: 2e-7, operations.Copy: 3e-7, operations.Elementwise: _CALL}
_CALLS |= {operations.Extension: 7e-6, sums.Contraction: 1e-6}
# Moving a byte, where the arrays are at most so large.
_BYTE = ((1 << 17, 1.2e-11), (1 << 20, 1.7e-11), (1 << 23, 2.5e-11), (math.inf, 5e-11))
# The arithmetic of one addition, and NumPy's cost for each run along the fastest axis.
_NUMPY_ADD, _KERNEL_ADD, _NUMPY_ROW = 6e-11, 2.5e-11, 7e-9
# NumPy's own loops for these are slower, in additions.
_SLOW_IN_NUMPY = {"where": 20, "sin": 100, "cos": 100, "hypot": 150}
_TRANSPOSED_BYTE = 6
_FAULT_BYTE, _LEAST_MAPPED = 4e-11, 1 << 17
# A filter that NumPy evaluates pads and converts its whole input, as SciPy does not.
_FILTER_DETOUR = 0.7
# With this share of the time in one of these, there is nothing to fuse. On a large array a kernel
# still gains by its threads, and by memory that is used again.
_SINGLE_SHARE, _LEAST_SHARED_BYTES = 0.9, 1 << 23
_WELL_SERVED = (operations.Elementwise, operations.Reduction, operations.Copy, sums.Contraction)

# Planning and compiling: any segment, and each further thing in it.
_PLAN, _STATEMENT, _VIEW, _SHAPE, _FORMULA_ADD = 0.028, 5e-4, 2.5e-3, 0.01, 3e-4
_PRICES = {operations.Reduction: 0.03, operations.Extension: 0.011, sums.Contraction: 0.03}
_PRICES |= {sums.Histogram: 0.05, scans.Scan: 0.025}
_PARTIAL_WRITE, _TRANSPOSE = 0.008, 0.05
# Finding the plan of other sizes: any segment, and each statement.
_LOOKUP, _LOOKUP_STATEMENT = 7e-4, 1.5e-4


class Estimate(NamedTuple):
    """`price` is that of its plan, and `lookup` that of finding one that other sizes left.

    `detour` is how much longer `Segment.evaluate` takes than the libraries' own code.
    Segments of one `family` are likely to share a plan. `identity` stands for the trace.
    """

    numpy: float
    kernels: float
    price: float
    lookup: float
    is_exact: bool
    family: int
    identity: int
    detour: float

    @property
    def saving(self) -> float:
        return self.numpy - self.kernels


@lru_cache(maxsize=256)
def estimate(key: Key) -> Estimate:
    trace = key.trace
    found = [(each, math.prod(trips)) for each, trips in statements(trace.parts)]
    largest = max(_bytes(access.form) for each, _ in found for access in each.accesses)
    byte = _byte_seconds(largest)
    times = [(_numpy_seconds(each, byte) + _faults(trace, each)) * runs for each, runs in found]
    numpy = sum(times)
    kernels = _LAUNCH + byte * _kernel_bytes(trace, found)
    kernels += _KERNEL_ADD * sum(_points(each) * _adds(each) * runs for each, runs in found)
    longest, runs = found[times.index(max(times))]
    if runs == 1 and max(times) > _SINGLE_SHARE * numpy and _is_well_served(longest):
        is_shared = largest >= _LEAST_SHARED_BYTES and not _is_numpys_best(longest)
        kernels = _LAUNCH + (numpy / 2 if is_shared else numpy)
    listed = [each for each, _ in found]
    lookup = _LOOKUP + _LOOKUP_STATEMENT * len(listed)
    price, family = _price(trace, listed), _family(trace, listed)
    pairs = zip(listed, times, strict=True)
    detour = _FILTER_DETOUR * sum(t for s, t in pairs if isinstance(s.operation, stencils.Stencil))
    is_exact = is_exact_trace(trace)
    return Estimate(numpy, kernels, price, lookup, is_exact, family, hash(trace), detour)


def shares_of_lines(*keys: Key) -> dict[Line | None, float]:
    """Each line's part of the time that NumPy would take over some segments."""
    seconds: dict[Line | None, float] = defaultdict(float)
    for each, trips in (found for key in keys for found in statements(key.trace.parts)):
        byte = _byte_seconds(max(_bytes(access.form) for access in each.accesses))
        seconds[each.line] += _numpy_seconds(each, byte) * math.prod(trips)
    total = sum(seconds.values())
    return {line: own / total for line, own in seconds.items()}


def _faults(trace: Trace, statement: Statement) -> float:
    """The C library hands a large temporary's pages back, and the next has to be given new ones."""
    size = _bytes(statement.target.form)
    is_fresh = trace.slots[statement.target.slot].role is Role.TEMPORARY and size >= _LEAST_MAPPED
    return _FAULT_BYTE * size * (is_fresh and statement.operation is not operations.UNSET)


def _byte_seconds(largest: int) -> float:
    return next(seconds for most, seconds in _BYTE if largest <= most)


def _numpy_seconds(statement: Statement, byte: float) -> float:
    operation, forms = statement.operation, [access.form for access in statement.accesses]
    seconds, points, adds = _CALLS.get(type(operation), _SLOW_CALL), _points(statement), 1
    traffic = sum(map(_bytes, forms)) * (_TRANSPOSED_BYTE if _transposes(statement) else 1)
    match operation:
        case operations.Unset():
            return seconds
        case operations.Elementwise(op):
            adds = _SLOW_IN_NUMPY.get(op) or _adds(statement)
        case operations.Reduction(kind="moments"):
            traffic *= 5
        case stencils.Stencil() | tables.Search() | tables.Polynomial():
            adds = (20 if isinstance(operation, stencils.Rank) else 4) * _adds(statement)
        case scans.Scan() | sums.Histogram() | operations.Take():
            adds = 30
    return seconds + byte * traffic + _NUMPY_ADD * adds * points + _NUMPY_ROW * _rows(statement)


def _adds(statement: Statement) -> int:
    """The arithmetic of a kernel at each point."""
    match statement.operation:
        case operations.Elementwise(op, arg_dtypes):
            is_simple_power = op == "power" and isinstance(statement.operands[1], Const)
            return cost("sqrt" if is_simple_power else op, arg_dtypes[-1])
        case stencils.Rank(taps):
            return len(taps) * len(taps).bit_length()
        case stencils.Stencil(taps):
            return 2 * len(taps)
        case tables.Polynomial(coefficients):
            return 2 * len(coefficients)
        case tables.Search(span=span):
            return 30 * span.bit_length()
        case scans.Scan() | sums.Histogram() | operations.Take():
            return 20
    return 1


def _points(statement: Statement) -> int:
    forms = [access.form for access in statement.accesses]
    if isinstance(statement.operation, sums.Contraction):
        return math.prod(common_shape(form.shape for form in forms[1:]))
    return forms[0].size if type(statement.operation) is operations.Take else _largest(forms).size


def _rows(statement: Statement) -> int:
    """How often NumPy starts its innermost loop."""
    forms = [access.form for access in statement.accesses if access.form.size > 1]
    if not forms or isinstance(statement.operation, sums.Contraction):
        return 0
    whole = _largest(forms)
    is_flat = all(f.size == whole.size and (f.is_c_contiguous or f.is_f_contiguous) for f in forms)
    return 0 if is_flat else whole.size // min(whole.long_axes, key=lambda axis: abs(axis[1]))[0]


def _transposes(statement: Statement) -> bool:
    target, *sources = (access.form for access in statement.accesses)
    alike = (form for form in sources if form.shape == target.shape)
    return len(target.long_axes) > 1 and any(_fastest(f) != _fastest(target) for f in alike)


def _fastest(form: Form) -> int:
    strides = [abs(stride) or math.inf for _, stride in form.long_axes]
    return strides.index(min(strides))


def _is_well_served(statement: Statement) -> bool:
    """Whether NumPy does it in one pass, along long rows."""
    operation = statement.operation
    is_one_pass = (
        isinstance(operation, _WELL_SERVED) and getattr(operation, "kind", "") != "moments"
    )
    has_long_rows = _rows(statement) * 4 * LEAST_SIZE <= _points(statement)
    is_slow = getattr(operation, "op", "") in _SLOW_IN_NUMPY or _transposes(statement)
    if isinstance(operation, sums.Contraction):
        is_short = statement.target.form.size * LEAST_SIZE >= _points(statement)
        is_slow = is_short or operation.dtype.kind not in "fc" or len(statement.operands) != 2
    return is_one_pass and has_long_rows and not is_slow


def _is_numpys_best(statement: Statement) -> bool:
    """BLAS has threads of its own, and NumPy's power is twice as fast as a kernel's."""
    operation = statement.operation
    return isinstance(operation, sums.Contraction) or getattr(operation, "op", "") == "power"


def _kernel_bytes(trace: Trace, found: list[tuple[Statement, int]]) -> float:
    """On each trip, an array that is no temporary is read at most once and written at most once."""
    touched: Counter[tuple[int, int, bool]] = Counter()
    for statement, runs in found:
        for place, access in enumerate(statement.accesses):
            if trace.slots[access.slot].role is not Role.TEMPORARY:
                touched[access.slot, runs, place == 0] += _bytes(access.form)
    return sum(
        runs * min(count, _bytes(trace.slots[slot].form))
        for (slot, runs, _), count in touched.items()
    )


def _price(trace: Trace, found: list[Statement]) -> float:
    def is_part(slot: int, form: Form) -> bool:
        return form is not trace.slots[slot].form

    accesses = {access[:3] for each in found for access in each.accesses}
    writes = {each.target[:3] for each in found}
    formulas = {
        each.operation: adds
        for each in found
        if (adds := _adds(each)) > LEAST_SIZE or isinstance(each.operation, stencils.Stencil)
    }
    return (
        _PLAN
        + sum(_STATEMENT + _PRICES.get(type(each.operation), 0) for each in found)
        + _VIEW * sum(is_part(slot, form) for slot, form, _ in accesses)
        + _PARTIAL_WRITE * sum(is_part(slot, form) for slot, form, _ in writes)
        + _SHAPE * (len({form.shape for _, form, _ in writes}) - 1)
        + _FORMULA_ADD * sum(formulas.values())
        + _VIEW * sum(len(each.taps) for each in formulas if isinstance(each, stencils.Stencil))
        + _TRANSPOSE * any(map(_transposes, found))
    )


def _family(trace: Trace, found: list[Statement]) -> int:
    """A short axis is part of a plan, and so is a literal."""
    slots = [
        (slot.role, slot.form.dtype, *[min(extent, LEAST_SIZE) for extent in slot.form.shape])
        for slot in trace.slots
    ]
    steps = [
        (each.operation, each.line, *[o for o in each.operands if isinstance(o, Const)])
        for each in found
    ]
    return hash((*slots, *steps))


def _largest(forms: list[Form]) -> Form:
    return max(forms, key=lambda form: form.size)


def _bytes(form: Form) -> int:
    return min(form.size * form.dtype.itemsize, form.span[1] - form.span[0])
