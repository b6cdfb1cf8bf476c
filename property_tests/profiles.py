"""Settings for these tests."""

import contextlib
import gc

from hypothesis import HealthCheck, settings


def unhurried(examples, **more):
    checks = list(HealthCheck)
    return settings(
        max_examples=examples, deadline=None, database=None, suppress_health_check=checks, **more
    )


def seeded(examples):
    """The same examples on every run."""
    return unhurried(examples, derandomize=True)


@contextlib.contextmanager
def fewer_collections():
    """Lowering makes many short-lived objects, and the collector would take a third of the run."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
