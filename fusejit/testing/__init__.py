"""Property-based testing of fused functions. Needs Hypothesis, which is the `testing` extra."""

from fusejit.testing.comparison import assert_matches_numpy
from fusejit.testing.random_programs import programs
from fusejit.testing.random_schedules import schedules

__all__ = ["assert_matches_numpy", "programs", "schedules"]
