"""Estimates of the bytes that a program moves through memory, unfused and fused."""

import math
from collections.abc import Iterable

from fusejit.emit.code import Launches
from fusejit.ir.expr import Apply, Expr
from fusejit.ir.program import Array, Loop, Stage, Step, Write
from fusejit.ir.ranges import length, volume
from fusejit.ir.rewrite import walk
from fusejit.runtime.steps import kernels


def numpy_bytes(steps: Iterable[Step]) -> int:
    """With one pass for each operation, which reads its operands and writes its result."""
    total = 0
    for step in steps:
        match step:
            case Loop(counter, body):
                total += length(counter) * numpy_bytes(body)
            case Stage():
                total += _stage_bytes(step)
            case Write(array, _, stage) if stage.shape != array.shape:
                # Assignment to part of an array is a copy of its own.
                total += 2 * array.dtype.itemsize * math.prod(map(length, stage.axes))
    return total


def fused_bytes(launches: Launches) -> int:
    """With each launch moving each of its arrays once, or as much as its work can reach."""
    return sum(
        count * array.dtype.itemsize * min(code.work, volume(array.shape))
        for code, count in kernels(launches.steps)
        for parameter in code.parameters
        if isinstance(array := parameter.value, Array)
    )


def _stage_bytes(stage: Stage) -> int:
    axes = frozenset(stage.axes + stage.reduce_axes)

    def size(value: Expr) -> int:
        return value.dtype.itemsize * math.prod(map(length, value.variables & axes))

    operations = (node for node in walk(stage.body) if isinstance(node, Apply))
    total = sum(size(value) for node in operations for value in (node, *node.args))
    return total + size(stage.body[0]) if stage.reducer else total
