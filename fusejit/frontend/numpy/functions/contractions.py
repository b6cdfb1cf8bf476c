"""Sums of products: `@`, `dot` and their relatives."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, Unrecordable
from fusejit.frontend.numpy.dispatch import NO_KERNEL, records
from fusejit.frontend.numpy.functions.operands import as_array, kernel_dtype, leave_constants
from fusejit.frontend.numpy.functions.reductions import HALF, SINGLE, reduced
from fusejit.frontend.numpy.functions.views import ravel
from fusejit.frontend.tape.session import Session


def _vector_product(session: Session, a: Recorded, b: Recorded) -> Any:
    if a.ndim != 1 or b.ndim != 1:
        raise Unrecordable(NO_KERNEL)
    if a.shape != b.shape:
        raise ValueError("the lengths differ")
    leave_constants(session, a, b)
    dtype = kernel_dtype(np.result_type(a.dtype, b.dtype))
    working = SINGLE if dtype == HALF else dtype
    terms = np.multiply(a, b, dtype=working)
    total = reduced(session, "any" if dtype.kind == "b" else "sum", terms, (0,), working, False)
    return total if working == dtype else total.astype(dtype)


@records(np.matmul, operator.matmul)
def matmul(session: Session, a: Any, b: Any) -> Any:
    return _vector_product(session, as_array(session, a), as_array(session, b))


@records(np.dot, np.ndarray.dot, np.inner)
def dot(session: Session, a: Any, b: Any) -> Any:
    a, b = as_array(session, a), as_array(session, b)
    return _vector_product(session, a, b) if a.ndim and b.ndim else np.multiply(a, b)


@records(np.vdot)
def vdot(session: Session, a: Any, b: Any) -> Any:
    return _vector_product(session, ravel(session, a).conj(), ravel(session, b))
