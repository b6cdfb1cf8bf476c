"""`np.convolve` and `np.correlate`, with a short kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, Unrecordable
from fusejit.frontend.numpy.dispatch import UNUSUAL_ARGUMENTS, records
from fusejit.frontend.numpy.functions.neighbours import stencil, taps_along
from fusejit.frontend.numpy.functions.operands import (
    as_array,
    kernel_dtype,
    python_value,
    refuse_constants,
)
from fusejit.frontend.numpy.functions.padding import extended
from fusejit.frontend.numpy.originals import library_takes
from fusejit.frontend.tape.session import Session
from fusejit.frontend.tape.stencils import WeightedSum

# For more, NumPy's call of BLAS at each element is as fast.
_MOST_TAPS = 64


@records(np.correlate)
def correlate(session: Session, a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = as_array(session, a), as_array(session, v)
    if a.size < v.size:
        raise Unrecordable("there is no kernel for weights that are longer than the data")
    return _correlated(session, a, v.conj(), mode)


@records(np.convolve)
def convolve(session: Session, a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = as_array(session, a), as_array(session, v)
    a, v = (v, a) if a.size < v.size else (a, v)
    return _correlated(session, a, v[::-1], mode)


@library_takes(0.5)
def _correlated(session: Session, a: Recorded, v: Recorded, mode: Any) -> Any:
    dtype, count = kernel_dtype(np.result_type(a.dtype, v.dtype)), v.size
    margins = {"valid": (0, 0), "same": (count // 2, count - 1), "full": (count - 1, 2 * count - 2)}
    if (a.ndim, v.ndim) != (1, 1) or mode not in margins or dtype.char in "?e" or not count:
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    if count > _MOST_TAPS:
        raise Unrecordable("there is no kernel for so many weights")
    refuse_constants(session, a, v)
    weights = python_value(session, v)
    if not np.isfinite(weights).all():
        raise Unrecordable("a weight that is not finite would spoil the padding")
    before, both = margins[mode]
    source = extended(session, a.astype(dtype, copy=False), (a.size + both,), [before], "constant")
    operation = WeightedSum(taps_along(0, 1, range(count)), "")
    return stencil(session, operation, source, (source.size - count + 1,), [*weights, 0])
