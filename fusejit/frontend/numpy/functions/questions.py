"""Questions about shapes and types, which need no values."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusejit.frontend.numpy.array import RecordedScalar
from fusejit.frontend.numpy.dispatch import records
from fusejit.frontend.numpy.functions.operands import is_recorded, peek
from fusejit.frontend.numpy.nesting import map_leaves
from fusejit.frontend.tape.forms import Shape
from fusejit.frontend.tape.session import Session


@records(np.shape, creates=True)
def shape_of(session: Session, a: Any) -> Shape:
    return tuple(a.shape) if is_recorded(a) else np.shape(_dummies(a))


@records(np.ndim, creates=True)
def rank_of(session: Session, a: Any) -> int:
    return int(a.ndim) if is_recorded(a) else np.ndim(_dummies(a))


@records(np.size, creates=True)
def size_of(session: Session, a: Any, axis: Any = None) -> int:
    shape = shape_of(session, a)
    return math.prod(shape) if axis is None else shape[normalize_axis_index(axis, len(shape))]


def _dummies(value: Any) -> Any:
    """The same shapes and dtypes, with nothing to compute."""

    def dummy(leaf: Any) -> Any:
        if not is_recorded(leaf):
            return peek(leaf)
        zero = np.zeros((), leaf.dtype)
        return zero[()] if type(leaf) is RecordedScalar else np.broadcast_to(zero, leaf.shape)

    return map_leaves(value, dummy)


def _ask(question: Any, session: Session, *args: Any, **kwargs: Any) -> Any:
    return question(*_dummies(args), **_dummies(kwargs))


for _question in (
    *(np.result_type, np.can_cast, np.common_type, np.issubdtype),
    *(np.isscalar, np.iterable, np.iscomplexobj, np.isrealobj),
):
    records(_question, creates=True)(partial(_ask, _question))
