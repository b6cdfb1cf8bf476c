"""Records a reduction into bins, which every scatter is made of."""

from __future__ import annotations

from typing import Any

from fusejit.frontend.numpy.array import Unrecordable, new_array
from fusejit.frontend.numpy.functions.operands import as_array, readable
from fusejit.frontend.numpy.functions.views import broadcast_to
from fusejit.frontend.tape.forms import dense
from fusejit.frontend.tape.session import Session
from fusejit.frontend.tape.sums import Histogram
from fusejit.ir.expr import DType

# So few bins cost next to nothing. More must each get some values, or NumPy is faster.
_FEW_BINS = 4096
_VALUES_PER_BIN = 2
# Each task keeps totals of its own.
_MOST_BINS = 1 << 18
# On a GPU every bin looks at every value.
_MOST_DEVICE_BINS = 1024


def require_few_bins(session: Session, bins: int, values: int) -> None:
    most = _MOST_DEVICE_BINS if session.memory.is_device else _MOST_BINS
    if not (bins and values):
        raise Unrecordable("there is no kernel for an empty scatter")
    if bins > min(most, max(_FEW_BINS, values // _VALUES_PER_BIN)):
        raise Unrecordable("there is no kernel for a scatter into so many elements")


def binned(session: Session, kind: str, index: Any, values: Any, bins: int, dtype: DType) -> Any:
    """For each bin, the reduction of the values whose index is that bin. They broadcast to it."""
    values = as_array(session, values)
    if values.ndim:
        values = broadcast_to(session, values, index.shape)
    operands = [readable(session, index), readable(session, values)]
    return new_array(session, Histogram(kind, dtype), dense((bins,), dtype), operands)
