"""Hypothesis's settings for these tests."""

from hypothesis import HealthCheck, settings

UNHURRIED = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))


def seeded(examples):
    """The same examples on every run."""
    return settings(UNHURRIED, max_examples=examples, derandomize=True)
