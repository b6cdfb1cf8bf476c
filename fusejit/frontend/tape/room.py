"""Arrays that NumPy could not allocate, though a kernel may never need to."""

import dis
import sys
from types import FrameType

import numpy as np

from fusejit.frontend.tape.forms import Form

# Smaller arrays are taken to fit.
LEAST_DOUBTFUL_ELEMENTS = 1 << 27
_CATCHERS = {"MemoryError", "Exception", "BaseException"}


def shortage(form: Form) -> MemoryError | None:
    """NumPy's error, if it has no room for such an array. Untouched pages cost nothing."""
    try:
        np.empty(form.shape, form.dtype)
    except MemoryError as error:
        # Its frames would keep the operands alive, and kernels would then have to store them.
        return error.with_traceback(None)
    return None


def expects_shortage(outermost: int) -> bool:
    """Whether a frame, up to the one whose identity is `outermost`, may be about to catch it."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and id(frame) != outermost:
        code, offset = frame.f_code, frame.f_lasti
        is_ours = frame.f_globals.get("__name__", "").startswith("fusejit.")
        if not is_ours and not _CATCHERS.isdisjoint(code.co_names):
            handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
            if any(entry.start <= offset < entry.end for entry in handlers):
                return True
        frame = frame.f_back
    return False
