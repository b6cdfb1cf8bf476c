"""A fusing JIT for NumPy code. Only the names in `__all__` and `fusejit.testing` are public."""

from fusejit.errors import FusejitError, KernelError, NotFusible, ScheduleError

__version__ = "0.1.0"

__all__ = ["FusejitError", "KernelError", "NotFusible", "ScheduleError"]
