"""How much arithmetic and memory traffic one statement is, which estimates turn into seconds."""

import math
from functools import lru_cache
from typing import NamedTuple

from fusejit.frontend.tape import operations, scans, stencils, sums, tables
from fusejit.frontend.tape.forms import Form, common_shape
from fusejit.frontend.tape.operations import Operation
from fusejit.frontend.tape.trace import Access, Statement
from fusejit.ir.expr import Const
from fusejit.scalars import cost

_COPIES_IN_A_LOOKUP = 8


class Workload(NamedTuple):
    """A kernel makes `adds` additions at each of the `points`. NumPy starts its innermost loop
    `rows` times, or 0 for one flat loop. `sizes` has the bytes of each access, the target first.
    """

    operation: Operation
    points: int
    adds: int
    rows: int
    sizes: tuple[int, ...]
    transposes: bool


def workload_of(statement: Statement) -> Workload:
    operation, _, target, operands, _ = statement
    forms = [operand.form for operand in operands if type(operand) is Access]
    ends_in_literal = bool(operands) and type(operands[-1]) is Const
    return _workload(operation, ends_in_literal, target.form, *forms)


@lru_cache(maxsize=1024)
def _workload(operation: Operation, ends_in_literal: bool, *forms: Form) -> Workload:
    points, adds = _points(operation, forms), _adds(operation, ends_in_literal)
    if type(operation) is operations.Take and forms[1].size > forms[0].size:
        # No more of the source is read than is taken.
        forms = (forms[0], forms[0], *forms[2:])
    rows = 0 if isinstance(operation, sums.Contraction) else _rows(forms)
    return Workload(operation, points, adds, rows, tuple(map(bytes_of, forms)), _transposes(*forms))


def bytes_of(form: Form) -> int:
    return min(form.size * form.dtype.itemsize, form.span[1] - form.span[0])


def _points(operation: Operation, forms: tuple[Form, ...]) -> int:
    if isinstance(operation, sums.Contraction):
        return math.prod(common_shape(form.shape for form in forms[1:]))
    if type(operation) is operations.Take:
        # The rest of a row is only copied.
        lookups = math.prod(common_shape(form.shape for form in forms[2:]))
        return max(lookups, forms[0].size // _COPIES_IN_A_LOOKUP)
    return max(form.size for form in forms)


def _adds(operation: Operation, ends_in_literal: bool) -> int:
    match operation:
        case operations.Elementwise(op, arg_dtypes):
            return cost("sqrt" if op == "power" and ends_in_literal else op, arg_dtypes[-1])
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


def _rows(forms: tuple[Form, ...]) -> int:
    whole = max(forms, key=lambda form: form.size)
    is_flat = all(
        form.size <= 1
        or (form.size == whole.size and (form.is_c_contiguous or form.is_f_contiguous))
        for form in forms
    )
    return 0 if is_flat else whole.size // whole.long_axes[_fastest(whole, with_repeats=True)][0]


def _transposes(target: Form, *sources: Form) -> bool:
    alike = (form for form in sources if form.shape == target.shape)
    return len(target.long_axes) > 1 and any(_fastest(f) != _fastest(target) for f in alike)


def _fastest(form: Form, with_repeats: bool = False) -> int:
    """Among its long axes. One along which it repeats has a stride of 0."""
    strides = [abs(step) if step or with_repeats else math.inf for _, step in form.long_axes]
    return strides.index(min(strides))
