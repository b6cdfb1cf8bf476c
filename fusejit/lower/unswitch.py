"""Unswitching: one test chooses between a body without boundary tests and the general one."""

from itertools import groupby

from fusejit.ir.index import Var
from fusejit.lower.definitions import Definitions, transform_in_scope
from fusejit.lower.interior import find_interior
from fusejit.lower.kernel_ir import (
    Barrier,
    Body,
    Let,
    Statement,
    Unswitch,
    guarded,
    own_variables,
    statements,
    synchronises,
)
from fusejit.lower.unrolling import roll_loops


def unswitch(body: Body, threads: frozenset[Var]) -> Body:
    def change(statement: Statement, definitions: Definitions) -> Body:
        if not isinstance(statement, Unswitch):
            return (statement,)
        # With a barrier inside, the whole block must choose alike.
        running = threads if synchronises(statement.body) else statement.threads
        common, phases = _phases(statement.body)
        definitions = definitions.with_lets(common)
        result: list[Statement] = [*common]
        for phase in phases:
            interior, tests = find_interior(phase, definitions, running)
            result += guarded(tests, interior, roll_loops(phase))
        return tuple(result)

    return transform_in_scope(body, change)


def _phases(body: Body) -> tuple[list[Let], list[Body]]:
    """The stretches between barriers, so that one with no boundary test is written only once.

    Each has its own definitions, and those that several need come first.
    """
    lets = [statement for statement in body if isinstance(statement, Let)]
    others = (statement for statement in body if not isinstance(statement, Let))
    phases = [tuple(run) for _, run in groupby(others, lambda s: isinstance(s, Barrier))]
    if len(phases) < 2:
        return [], [body]
    needs = [{var for s in statements(phase) for var in own_variables(s)} for phase in phases]
    for let in reversed(lets):
        for needed in needs:
            needed |= let.value.variables if let.var in needed else set()
    common = [let for let in lets if sum(let.var in needed for needed in needs) > 1]
    own = ([let for let in lets if let.var in needed and let not in common] for needed in needs)
    return common, [(*first, *phase) for first, phase in zip(own, phases, strict=True)]
