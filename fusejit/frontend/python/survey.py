"""For `explain`: offers long loops to be looked at, and runs only their first trips."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable
from functools import partial
from types import CodeType

from fusejit.frontend.code.bytecode import by_code
from fusejit.frontend.python.handover import Handover, Runner, offering, with_offers
from fusejit.frontend.python.heap import active
from fusejit.frontend.python.pieces import Builder
from fusejit.frontend.python.script import Statement

# Enough to bind a loop's variables for the code after it.
_TRIPS_RUN = 2


class Survey(Handover):
    """The runner declines each loop, and may `cut` it short. `all_trips` counts those begun."""

    def __init__(self, runner: Callable[[], Runner]) -> None:
        super().__init__(runner)
        self.all_trips: Counter[Statement] = Counter()
        self.is_cut = False
        # From the outermost, each with the trips that it may still begin.
        self.cut_loops: dict[Statement, int] = {}

    def code_for(self, code: CodeType) -> CodeType:
        return _with_cuts(code)

    def cut(self, loop: Statement) -> None:
        self.cut_loops.setdefault(loop, _TRIPS_RUN)


def _cutting(builder: Builder, loop: Statement) -> ast.stmt:
    offer, place = offering(builder, loop), builder.constant(loop)
    node = offer.body[0]
    assert isinstance(node, ast.For | ast.While)
    node.body.insert(0, ast.If(builder.call(_is_spent, place), [ast.Break()], []))
    return ast.Try([offer], [], [], [ast.Expr(builder.call(_end, place))])


_with_cuts = by_code(partial(with_offers, rewritten=_cutting))


def _is_spent(loop: Statement) -> bool:
    if (heap := active()) is None:
        return False
    survey: Survey = heap.session.options.handover
    survey.all_trips[loop] += 1
    if loop not in survey.cut_loops:
        return False
    survey.cut_loops[loop] -= 1
    survey.is_cut |= (is_spent := survey.cut_loops[loop] < 0)
    return is_spent


def _end(loop: Statement) -> None:
    heap = active()
    if heap and loop in (cut_loops := heap.session.options.handover.cut_loops):
        # The work of its trips must not join that after it.
        heap.settle("it runs a compiled loop")
        del cut_loops[loop]
