"""A sweep is a loop in which each column needs only its own past, so one launch can run it."""

from fusejit.graph.sweeps import Sweep
from fusejit.lower.kernel_ir import Body, For


def sweep_steps(body: Body, sweep: Sweep) -> Body:
    """Each thread or task repeats its work for a range of steps."""
    return (For(sweep.counter, sweep.first.index, sweep.last.index, body),)
