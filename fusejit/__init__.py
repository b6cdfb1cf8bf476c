"""A fusing JIT for NumPy code. Only the names in `__all__` and `fusejit.testing` are public."""

import importlib
from typing import TYPE_CHECKING

from fusejit.collector import without_collections as _without_collections
from fusejit.errors import FusejitError, KernelError, NotFusible, ScheduleError

with _without_collections():
    from fusejit.driver.decorator import fuse

if TYPE_CHECKING:
    from fusejit.explain.plan import Kernel, Plan
    from fusejit.frontend.numpy.windows import gather, shift
    from fusejit.lower.buffers import Buffer
    from fusejit.runtime.counters import stats

__version__ = "0.1.0"

__all__ = [
    "Buffer",
    "FusejitError",
    "Kernel",
    "KernelError",
    "NotFusible",
    "Plan",
    "ScheduleError",
    "fuse",
    "gather",
    "shift",
    "stats",
]

# These are imported when first asked for, so that a program pays only for what it uses.
_HOMES = {
    "Buffer": "fusejit.lower.buffers",
    "Kernel": "fusejit.explain.plan",
    "Plan": "fusejit.explain.plan",
    "gather": "fusejit.frontend.numpy.windows",
    "shift": "fusejit.frontend.numpy.windows",
    "stats": "fusejit.runtime.counters",
}


def __getattr__(name: str) -> object:
    if name == "testing":
        return importlib.import_module("fusejit.testing")
    if name not in _HOMES:
        raise AttributeError(f"module 'fusejit' has no attribute {name!r}")
    return globals().setdefault(name, getattr(importlib.import_module(_HOMES[name]), name))


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
