"""The `checker` backend."""

from collections.abc import Sequence
from typing import Any

from fusejit.checker.launch import Inputs, Launch, positions
from fusejit.emit.code import Launches
from fusejit.runtime import counters
from fusejit.runtime.memory import plan_workspace
from fusejit.runtime.steps import unrolled


class CheckedExecutable:
    def __init__(self, launches: Launches) -> None:
        self._steps = launches.steps
        self._layout = plan_workspace(launches)

    def run(self, buffers: Sequence[Any], scalars: Sequence[Any]) -> None:
        inputs = Inputs(buffers, scalars, self._layout)
        for kernel, values in unrolled(self._steps):
            counters.launches.add()
            Launch(kernel, inputs, values).run(positions(kernel.grid))
