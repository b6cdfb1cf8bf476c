"""What a segment would take in NumPy, in kernels and to compile, from its trace alone.

The figures are seconds on a server of today, and are right to a factor of two or three. No clock
is read, so the choices that follow from them are the same in every run.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from fusejit import processor
from fusejit.frontend.tape import operations, scans, stencils, sums, tables
from fusejit.frontend.tape.exactness import is_exact
from fusejit.frontend.tape.placement import place
from fusejit.frontend.tape.prices import SHORT_FORMULA, price_of
from fusejit.frontend.tape.segment import Key
from fusejit.frontend.tape.trace import Role, Statement, Trace, statements
from fusejit.frontend.tape.workloads import Workload, bytes_of, workload_of
from fusejit.ir.expr import Const, DType
from fusejit.ir.line import Line
from fusejit.ir.ranges import LEAST_SIZE

# One call of NumPy's, by the kind of operation, and one run of a segment's kernels.
_CALL, _SLOW_CALL, _LAUNCH = 6e-7, 3e-6, 3e-6
_CALLS = {operations.Unset: 2e-7, operations.Copy: 3e-7, operations.Elementwise: _CALL}
_CALLS |= {operations.Extension: 7e-6, sums.Contraction: 1e-6}
# Moving a byte, where the arrays are at most so large.
_BYTE = ((1 << 17, 1.2e-11), (1 << 20, 1.7e-11), (1 << 23, 2.5e-11), (math.inf, 5e-11))
# The arithmetic of one addition, and NumPy's cost for each run along the fastest axis.
_NUMPY_ADD, _KERNEL_ADD, _NUMPY_ROW = 6e-11, 2.5e-11, 7e-9
# NumPy's own loops for these are slower, in additions.
_SLOW_IN_NUMPY = {"where": 20, "sin": 100, "cos": 100, "hypot": 250, "power": 50}
_SLOW_IN_NUMPY |= {"remainder": 100, "floor_divide": 100}
# So many times slower than their count of additions: long complex formulas, math functions that
# NumPy has no vectors for, and a row of a reduction that has no fast loop.
_COMPLEX_FORMULA, _SLOW_ROW = 6, 3
_MATH_FUNCTION = 1 if processor.has_vector_math() else 4
_LEAST_MATH_ADDS, _VECTORS_OF_FLOAT32 = 18, {"exp", "log", "sin", "cos"}
# SciPy's work on each element: for each tap of a rank, and for any extremum or binary erosion.
_RANKED_TAP, _CHOICE_AMONG_TAPS = 200, 70
_TRANSPOSED_BYTE = 6
_FAULT_BYTE, _LEAST_MAPPED = 7e-11, 1 << 17
# A filter that NumPy evaluates pads and converts its whole input, as SciPy does not.
_FILTER_DETOUR = 0.7
# With this share of the time in one of these, there is nothing to fuse. On a large array a kernel
# still gains a quarter by its threads, and another if a large result's memory is used again.
_SINGLE_SHARE, _LEAST_SHARED_BYTES = 0.9, 1 << 23
_WELL_SERVED = (operations.Elementwise, operations.Reduction, operations.Copy, sums.Contraction)

# Finding the plan of other sizes: any segment, and each statement.
_LOOKUP, _LOOKUP_STATEMENT = 7e-4, 1.5e-4


class Estimate(NamedTuple):
    """`price` is that of its plan, and `lookup` that of finding one that other sizes left.

    `detour` is how much longer `Segment.evaluate` takes than the libraries' own code.
    Segments of one `family` are likely to share a plan, if their arrays are about as large.
    `magnitude` is the bit length of the most bytes in one. `identity` stands for the trace.
    """

    numpy: float
    kernels: float
    price: float
    lookup: float
    is_exact: bool
    family: int
    identity: int
    detour: float
    magnitude: int

    @property
    def saving(self) -> float:
        return self.numpy - self.kernels


@lru_cache(maxsize=256)
def estimate(key: Key) -> Estimate:
    trace = key.trace
    found = [(s, workload_of(s), math.prod(trips)) for s, trips in statements(trace.parts)]
    largest = max(max(work.sizes) for _, work, _ in found)
    byte = _byte_seconds(largest)
    times = [(_numpy_seconds(w, byte) + _faults(trace, s, w)) * s.share * n for s, w, n in found]
    numpy = sum(times)
    kernels = _LAUNCH + byte * _kernel_bytes(trace, found)
    kernels += _KERNEL_ADD * sum(work.points * work.adds * runs for _, work, runs in found)
    longest, work, runs = found[times.index(max(times))]
    if runs == 1 and max(times) > _SINGLE_SHARE * numpy and _is_well_served(longest, work):
        is_shared = largest >= _LEAST_SHARED_BYTES and not _is_numpys_best(work.operation)
        gains = is_shared * (1 + (work.sizes[0] >= _LEAST_SHARED_BYTES))
        kernels = _LAUNCH + numpy * (1 - gains / 4)
    listed, workloads, _ = zip(*found, strict=True)
    lookup = _LOOKUP + _LOOKUP_STATEMENT * len(listed)
    price, family = price_of(trace, listed, workloads), _family(trace, listed)
    pairs = zip(listed, times, strict=True)
    detour = _FILTER_DETOUR * sum(t for s, t in pairs if isinstance(s.operation, stencils.Stencil))
    all_exact = all(map(is_exact, {each.operation for each in listed}))
    return Estimate(
        numpy, kernels, price, lookup, all_exact, family, hash(trace), detour, largest.bit_length()
    )


def shares_of_lines(*keys: Key) -> dict[Line | None, float]:
    """Each line's part of the time that NumPy would take over some segments."""
    seconds: dict[Line | None, float] = defaultdict(float)
    for each, trips in (found for key in keys for found in statements(key.trace.parts)):
        work = workload_of(each)
        byte = _byte_seconds(max(work.sizes))
        seconds[each.line] += _numpy_seconds(work, byte) * each.share * math.prod(trips)
    total = sum(seconds.values())
    return {line: own / total for line, own in seconds.items()}


def _faults(trace: Trace, statement: Statement, work: Workload) -> float:
    """The C library hands a large temporary's pages back, and the next has to be given new ones."""
    size = work.sizes[0]
    is_fresh = trace.slots[statement.target.slot].role is Role.TEMPORARY and size >= _LEAST_MAPPED
    return _FAULT_BYTE * size * (is_fresh and work.operation is not operations.UNSET)


def _byte_seconds(largest: int) -> float:
    return next(seconds for most, seconds in _BYTE if largest <= most)


def _numpy_seconds(work: Workload, byte: float) -> float:
    seconds, adds, rows = _CALLS.get(type(work.operation), _SLOW_CALL), 1, work.rows
    traffic = sum(work.sizes) * (_TRANSPOSED_BYTE if work.transposes else 1)
    match work.operation:
        case operations.Elementwise(_, (*_, dtype)) if dtype.kind == "c":
            adds = work.adds * (_COMPLEX_FORMULA if work.adds > SHORT_FORMULA else 1)
        case operations.Elementwise(op, (*_, dtype)):
            adds = _real_adds(op, dtype, work.adds)
        case operations.Reduction(kind="min" | "max" | "any" | "all"):
            rows *= _SLOW_ROW
        case operations.Unset():
            return seconds
        case operations.Reduction(kind="moments"):
            traffic *= 5
        case stencils.Rank(taps):
            adds = _RANKED_TAP * len(taps)
        case stencils.Fold(join=join) if join != "add":
            adds = _CHOICE_AMONG_TAPS + 2 * work.adds
        case stencils.Stencil() | tables.Search() | tables.Polynomial():
            adds = 4 * work.adds
        case scans.Scan() | sums.Histogram() | operations.Take():
            adds = 30
    return seconds + byte * traffic + _NUMPY_ADD * adds * work.points + _NUMPY_ROW * rows


def _real_adds(op: str, dtype: DType, in_kernel: int) -> int:
    if dtype.itemsize == 4 and op in _VECTORS_OF_FLOAT32:
        return in_kernel
    is_math = dtype.kind == "f" and in_kernel >= _LEAST_MATH_ADDS
    return max(_SLOW_IN_NUMPY.get(op, 0), in_kernel * (_MATH_FUNCTION if is_math else 1))


def _is_well_served(statement: Statement, work: Workload) -> bool:
    """Whether NumPy does it in one pass, along long rows."""
    operation = work.operation
    is_one_pass = (
        isinstance(operation, _WELL_SERVED) and getattr(operation, "kind", "") != "moments"
    )
    has_long_rows = work.rows * 4 * LEAST_SIZE <= work.points
    is_slow = getattr(operation, "op", "") in _SLOW_IN_NUMPY.keys() - {"power"} or work.transposes
    if isinstance(operation, sums.Contraction):
        is_short = statement.target.form.size * LEAST_SIZE >= work.points
        is_slow = is_short or operation.dtype.kind not in "fc" or len(statement.operands) != 2
    return is_one_pass and has_long_rows and not is_slow


def _is_numpys_best(operation: operations.Operation) -> bool:
    """BLAS has threads of its own, and NumPy's power is twice as fast as a kernel's."""
    return isinstance(operation, sums.Contraction) or getattr(operation, "op", "") == "power"


def _kernel_bytes(trace: Trace, found: Sequence[tuple[Statement, Workload, int]]) -> float:
    """On each trip, an array that is no temporary is read at most once and written at most once."""
    touched: Counter[tuple[int, int, bool]] = Counter()
    for statement, work, runs in found:
        for at, access in enumerate(statement.accesses):
            if trace.slots[access.slot].role is not Role.TEMPORARY:
                touched[access.slot, runs, at == 0] += work.sizes[at]
    return sum(
        runs * min(count, bytes_of(trace.slots[slot].form))
        for (slot, runs, _), count in touched.items()
    )


def _family(trace: Trace, found: Sequence[Statement]) -> int:
    """A short axis is part of a plan, and so are a literal and where a view starts."""
    slots = [
        (slot.role, slot.form.dtype, *[min(extent, LEAST_SIZE) for extent in slot.form.shape])
        for slot in trace.slots
    ]
    steps = [
        (each.operation, each.line, *[o for o in each.operands if isinstance(o, Const)])
        for each in found
    ]
    views = dict.fromkeys(access[:3] for each in found for access in each.accesses if access.offset)
    placements = filter(None, (place(trace.slots[at].form, form, by) for at, form, by in views))
    starts = [min(start, LEAST_SIZE) for each in placements for start in each.starts]
    return hash((*slots, *steps, *starts))
