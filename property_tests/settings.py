"""Hypothesis's settings, the sizes of samples, and the garbage collector's thresholds."""

import contextlib
import gc
import os

from hypothesis import HealthCheck, settings


def unhurried(examples, **more):
    """No deadline and no health checks, since one example may have to compile."""
    checks = list(HealthCheck)
    return settings(
        max_examples=examples, deadline=None, database=None, suppress_health_check=checks, **more
    )


def sample_size(usual, thorough):
    """`make test-slow` asks for the larger samples."""
    return thorough if os.environ.get("FUSEJIT_THOROUGH_TESTS") else usual


def seeded(examples, thorough=None, **more):
    """The same examples on every run."""
    return unhurried(sample_size(examples, thorough or examples), derandomize=True, **more)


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
