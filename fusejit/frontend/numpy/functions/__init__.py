"""The handlers that record NumPy's functions. Importing this package registers them all."""

from fusejit.frontend.numpy.functions import (  # noqa: F401
    borrowed,
    composite,
    contractions,
    conversions,
    convolutions,
    creation,
    elementwise,
    histograms,
    indexing,
    joining,
    lookups,
    operators,
    padding,
    questions,
    reductions,
    scans,
    scatters,
    statistics,
    views,
)
