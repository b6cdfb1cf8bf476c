"""A CPU kernel runs a range of its blocks, each of which is a task for one thread."""

from fusejit.ir.index import Var, product
from fusejit.ir.simplify import unflatten
from fusejit.lower.hardware import Hardware
from fusejit.lower.kernel_ir import Body, For, Let
from fusejit.schedule.nest import BLOCK_AXES


def task_bounds(hardware: Hardware) -> tuple[Var, Var]:
    """The two ends of the range, which the kernel is given."""
    count = product(block.stop for block in hardware.variables(BLOCK_AXES).values())
    return Var("first_task", count), Var("last_task", count + 1)


def loop_over_tasks(body: Body, hardware: Hardware, first: Var, last: Var) -> Body:
    """Blocks are numbered with x varying fastest."""
    blocks = list(hardware.variables(BLOCK_AXES).values())[::-1]
    task = Var("task", first.stop)
    lets = map(Let, blocks, unflatten(task.index, (block.stop for block in blocks)))
    return (For(task, first.index, last.index, (*lets, *body)),)
