"""Overrides the choices that a backend makes for planning."""

import contextlib
from unittest import mock

from fusejit import processor
from fusejit.backends import card_of
from fusejit.compile import plan_program
from fusejit.driver import plans
from fusejit.driver.options import Options
from fusejit.lower import pipeline, streaming


@contextlib.contextmanager
def planned_for(target, variant=0):
    """The checker also runs a CPU's kernels, and takes far less time than compiling them."""

    def plan(options, program, backend):
        card = card_of(backend)
        return plan_program(program, target, options.schedule, options.fastmath, variant, card=card)

    with (
        mock.patch.object(Options, "plan", plan),
        mock.patch.object(plans, "_is_reusable", return_value=False),
        mock.patch.object(plans, "_executables", plans._RecentlyUsed()),
    ):
        yield


@contextlib.contextmanager
def streaming_everything():
    """Plans as if there were no cache, so that rows of any length stream and prefetch."""
    with (
        mock.patch.object(pipeline, "outgrows_cache", return_value=True),
        mock.patch.object(processor, "has_fast_streaming_stores", return_value=True),
        mock.patch.object(streaming, "LEAST_RUN_BYTES", 0),
    ):
        yield
