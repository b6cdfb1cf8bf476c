"""Last touches for the reader: tests use named coordinates, and definitions sit by their uses."""

import dataclasses
from functools import partial

from fusejit.ir.index import Index, Var
from fusejit.ir.ranges import holds
from fusejit.lower.kernel_ir import (
    Body,
    For,
    If,
    Let,
    Statement,
    bodies,
    map_bodies,
    own_variables,
    statements,
    substitute,
    transform,
)


def drop_aliases(body: Body) -> Body:
    """A variable that only stands for another has served its purpose, which was a tighter range."""
    result: list[Statement] = []
    aliases: dict[Var, Index] = {}
    for statement in body:
        for renamed in substitute((statement,), aliases) if aliases else (statement,):
            if isinstance(renamed, Let) and isinstance(renamed.value.atom, Var):
                aliases[renamed.var] = renamed.value
            else:
                result.append(map_bodies(renamed, drop_aliases))
    return tuple(result)


def name_tested_coordinates(body: Body, lets: tuple[Let, ...] = ()) -> Body:
    """`8 * ib + it < n` becomes `i < n`. Nothing may simplify the result, or it would vanish."""
    result: list[Statement] = []
    for statement in body:
        if isinstance(statement, Let):
            lets += (statement,)
        statement = map_bodies(statement, partial(name_tested_coordinates, lets=lets))
        if isinstance(statement, If):
            used = _used(statement.then)
            conditions = tuple(_by_name(c, lets, used) for c in statement.conditions)
            statement = dataclasses.replace(statement, conditions=conditions)
        result.append(statement)
    return tuple(result)


def _by_name(condition: Index, lets: tuple[Let, ...], used: set[Var]) -> Index:
    if (-condition).atom:
        # This picks the first thread, whatever coordinate that thread also stands for.
        return condition
    named = [
        rest + let.var.index * sign
        for let in reversed(lets)
        if let.value.variables == condition.variables
        for sign in (1, -1)
        if not (rest := condition - let.value * sign).variables
    ]
    # Several stages' coordinates can fit. One that the branch uses reads best.
    return min(
        named, key=lambda c: (used.isdisjoint(c.variables), abs(c.constant)), default=condition
    )


def stride_thread_loops(body: Body) -> Body:
    """A loop of passes over a thread-bound axis becomes `for i in range(thread, extent, step)`."""

    def change(loop: Statement) -> Body:
        match loop:
            case For(count, body=(Let(var, value), *lets, If(tests, then, ())), mode="serial"):
                step, first = value.separate(count)
                guard = var.stop - var - 1
                inner = (*lets, *((If(rest, then),) if (rest := _without(tests, guard)) else then))
                simple = all(isinstance(let, Let) for let in lets) and count not in _used(inner)
                is_pass = count.name.endswith("_pass") and step.is_constant and step.constant > 0
                # Only the guard may end the loop: one more pass would have to fail it.
                beyond = first + step * count.stop - var.stop
                if simple and is_pass and guard in tests and holds(beyond, exact=True):
                    return (For(var, first, var.stop, inner, step=step.constant),)
        return (loop,)

    return transform(body, change)


def _without(tests: tuple[Index, ...], test: Index) -> tuple[Index, ...]:
    return tuple(other for other in tests if other is not test)


def _used(body: Body) -> set[Var]:
    return {v for s in statements(body) for v in own_variables(s)}


def settle_definitions(body: Body) -> Body:
    """Drop unused definitions and empty statements, and put the rest before their first use."""
    return _settle(body)[0]


def _settle(body: Body) -> tuple[Body, set[Var]]:
    """The tidied body, and the variables that it uses but does not define."""
    pending: dict[Var, Let] = {}
    result: list[Statement] = []
    free: set[Var] = set()
    defined: set[Var] = set()

    def need(variables: set[Var] | frozenset[Var]) -> None:
        for var in sorted(variables, key=lambda var: var.serial):
            if let := pending.pop(var, None):
                need(let.value.variables)
                result.append(let)
                defined.add(var)
            elif var not in defined:
                free.add(var)

    for statement in body:
        if isinstance(statement, Let):
            if statement.var not in defined:
                pending[statement.var] = statement
            continue
        used = set(own_variables(statement))

        def settle_inner(inner: Body, used: set[Var] = used) -> Body:
            settled, inner_free = _settle(inner)
            used |= inner_free
            return settled

        statement = map_bodies(statement, settle_inner)
        if isinstance(statement, For | If) and not any(bodies(statement)):
            continue
        need(used - {statement.var} if isinstance(statement, For) else used)
        result.append(statement)
    return tuple(result), free
