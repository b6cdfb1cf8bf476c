"""Runs a loop with independent columns inside its kernel."""

from fusejit.graph.sweeps import Sweep
from fusejit.lower.kernel_ir import Body, For


def sweep_steps(body: Body, sweep: Sweep) -> Body:
    """Each thread or task repeats its work for a range of steps."""
    return (For(sweep.counter, sweep.first.index, sweep.last.index, body),)
