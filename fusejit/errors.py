"""The exceptions that fusejit raises on its own account."""


class FusejitError(Exception):
    """Base of every error that comes from fusejit and not from NumPy."""


class NotFusible(FusejitError):
    """Under `strict=True`, array work would have run outside a generated kernel."""


class ScheduleError(FusejitError):
    """A schedule is illegal. Nothing has run."""


class KernelError(FusejitError):
    """The checker found a fault in a generated kernel."""
