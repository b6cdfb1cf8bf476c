"""`scipy.signal`'s direct convolutions in two dimensions. They sum in the result's dtype."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import signal

from fusejit.frontend.numpy.array import Unrecordable
from fusejit.frontend.numpy.dispatch import UNUSUAL_ARGUMENTS, records
from fusejit.frontend.numpy.functions.neighbours import (
    MOST_WINDOW_TAPS,
    TOO_WIDE,
    WIDEST_WINDOW,
    stencil,
    taps_of,
    window_products,
)
from fusejit.frontend.numpy.functions.operands import as_array, kernel_dtype, python_value
from fusejit.frontend.numpy.functions.padding import extended
from fusejit.frontend.tape.session import Session
from fusejit.frontend.tape.stencils import WeightedSum

_PAD_MODES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def _filtered(
    is_convolution: bool,
    session: Session,
    in1: Any,
    in2: Any,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: Any = 0,
) -> Any:
    image, weights = as_array(session, in1), as_array(session, in2)
    dtype, window = kernel_dtype(np.result_type(image.dtype, weights.dtype)), weights.shape
    fill = python_value(session, fillvalue)
    is_plain = (image.ndim, weights.ndim) == (2, 2) and weights.size and dtype.char not in "?e"
    if not is_plain or boundary not in _PAD_MODES or mode not in ("full", "same", "valid"):
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    if np.ndim(fill) or np.iscomplexobj(fill):
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    if max(window) > WIDEST_WINDOW or any(map(np.greater, window, image.shape)):
        raise Unrecordable(TOO_WIDE)
    margins = [{"valid": 0, "same": n - 1, "full": 2 * n - 2}[mode] for n in window]
    before = [(both + is_convolution) // 2 for both in margins]
    room = tuple(extent + both for extent, both in zip(image.shape, margins, strict=True))
    image = image.astype(dtype, copy=False)
    source = extended(session, image, room, before, _PAD_MODES[boundary], "C", dtype.type(fill))
    weights = (weights if is_convolution else weights.conj()).astype(dtype, copy=False)
    if weights.size > MOST_WINDOW_TAPS:
        return window_products(session, source, weights[::-1, ::-1] if is_convolution else weights)
    taps = taps_of(np.ones(window))
    operation = WeightedSum(taps[::-1] if is_convolution else taps, "")
    shape = tuple(extent - n + 1 for extent, n in zip(room, window, strict=True))
    return stencil(session, operation, source, shape, [*python_value(session, weights).flat, 0])


records(signal.convolve2d)(partial(_filtered, True))
records(signal.correlate2d)(partial(_filtered, False))
