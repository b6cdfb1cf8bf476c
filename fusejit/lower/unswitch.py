"""Unswitching: one test chooses between a body without boundary tests and the general one."""

from fusejit.ir.index import Var
from fusejit.lower.definitions import Definitions
from fusejit.lower.interior import find_interior
from fusejit.lower.kernel_ir import (
    Body,
    For,
    Statement,
    Unswitch,
    guarded,
    synchronises,
    transform,
    transform_in_scope,
)
from fusejit.lower.unrolling import rolled


def unswitch(body: Body, threads: frozenset[Var]) -> Body:
    def change(statement: Statement, definitions: Definitions) -> Body:
        if not isinstance(statement, Unswitch):
            return (statement,)
        # With a barrier inside, the whole block must choose alike.
        running = threads if synchronises(statement.body) else statement.threads
        interior, tests = find_interior(statement.body, definitions, running)
        return guarded(tests, interior, transform(statement.body, _roll))

    return transform_in_scope(body, change)


def _roll(statement: Statement) -> Body:
    if isinstance(statement, For) and statement.mode == "unroll":
        return (rolled(statement),)
    return (statement,)
