"""A fusing JIT for NumPy code. Only the names in `__all__` and `fusejit.testing` are public."""

import importlib
from types import ModuleType

from fusejit.driver.decorator import fuse
from fusejit.errors import FusejitError, KernelError, NotFusible, ScheduleError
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


def __getattr__(name: str) -> ModuleType:
    # It needs Hypothesis, so it is imported only when asked for.
    if name == "testing":
        return importlib.import_module("fusejit.testing")
    raise AttributeError(f"module 'fusejit' has no attribute {name!r}")
