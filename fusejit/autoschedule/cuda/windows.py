"""The loops of a thread's share: its rows, short axes, window and vector lanes."""

import math
from collections.abc import Sequence

from fusejit.autoschedule.fusion import Part
from fusejit.ir.ranges import evaluate
from fusejit.schedule.inlining import MOST_UNROLLED_TERMS
from fusejit.schedule.nest import Axis

# The thread's rows and lanes multiply these, and were chosen without counting a large window.
_MOST_IN_A_PASS = 9


def own_loops(
    part: Part,
    rows: Sequence[Axis],
    short: Sequence[tuple[Axis, int]],
    lanes: Sequence[Axis],
) -> list[Axis]:
    """The order of the loops inside a thread. Unrolls those of `short` and the window that fit.

    A large window keeps its slow loops outermost, so that one pass serves all the thread's rows.
    A pixel's components go inside the lanes, so that vectors can join them.
    """
    stage, profile = part.handle, part.profile
    window = [
        (stage.reduce_axes[axis], evaluate(profile.stage.reduce_axes[axis].stop))
        for axis in profile.reduce_order
    ]
    loops = [*short, *window]
    rolled = 0
    while math.prod(n for _, n in loops[rolled:]) > (
        _MOST_IN_A_PASS if rolled else MOST_UNROLLED_TERMS
    ):
        rolled += 1
    outer, inner = ([axis for axis, _ in some] for some in (loops[:rolled], loops[rolled:]))
    elements = [axis for axis in inner if not axis.reduces]
    fastest = part.axes[profile.order[-1]] if profile.order else None
    planes, pixel = [a for a in elements if a is not fastest], [a for a in elements if a is fastest]
    terms = [axis for axis in inner if axis.reduces]
    for axis in inner:
        stage.unroll(axis)
    return [*outer, *rows, *planes, *lanes, *pixel, *terms]
