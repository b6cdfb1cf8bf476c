"""The handlers that record NumPy's functions. Importing this package registers them all."""

from fusejit.trace.functions import (
    borrowed,
    composite,
    creation,
    elementwise,
    indexing,
    joining,
    padding,
    reductions,
    statistics,
    views,
)

__all__ = [
    "borrowed",
    "composite",
    "creation",
    "elementwise",
    "indexing",
    "joining",
    "padding",
    "reductions",
    "statistics",
    "views",
]
