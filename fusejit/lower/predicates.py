"""Predicates: drop each test that is already known, and make the rest once and early."""

import dataclasses

from fusejit.ir.expr import Expr, Select, select
from fusejit.ir.index import Conditions, Index
from fusejit.ir.ranges import fails, holds
from fusejit.ir.rewrite import rewrite, walk
from fusejit.lower.kernel_ir import Body, For, If, Let, Statement, Store, map_bodies, map_store


def simplify_predicates(body: Body) -> Body:
    return _prune(_lift(body), ())


def _lift(body: Body) -> Body:
    lets: list[Statement] = []
    rest: list[Statement] = []
    for statement in body:
        if isinstance(statement, Let):
            lets.append(statement)
            continue
        lifted = _flatten(_lift_from_loop(map_bodies(statement, _lift)))
        if rest and (joined := _join(rest[-1], lifted)):
            rest[-1] = joined
        else:
            rest.append(lifted)
    return (*lets, *rest)


def _under(conditions: Conditions, body: Body) -> Body:
    return (If(conditions, body),) if conditions else body


def _flatten(statement: Statement) -> Statement:
    match statement:
        case If(outer, (If(inner, then, ()),), ()):
            return If(outer + inner, then)
    return statement


def _lift_from_loop(loop: Statement) -> Statement:
    if not isinstance(loop, For):
        return loop
    match loop.body:
        case (*lets, If(conditions, then, ())) if all(isinstance(let, Let) for let in lets):
            inside = {loop.var, *(let.var for let in lets if isinstance(let, Let))}
            invariant = tuple(c for c in conditions if c.variables.isdisjoint(inside))
            varying = tuple(c for c in conditions if c not in invariant)
            rest = dataclasses.replace(loop, body=(*lets, *_under(varying, then)))
            return If(invariant, (rest,)) if invariant else loop
    return loop


def _join(first: Statement, second: Statement) -> If | None:
    """Neighbours under the conditions that they share."""
    match first, second:
        case If(a, a_body, ()), If(b, b_body, ()) if shared := tuple(c for c in a if c in b):
            before = _under(tuple(c for c in a if c not in shared), a_body)
            after = _under(tuple(c for c in b if c not in shared), b_body)
            if before and after and (inner := _join(before[-1], after[0])):
                return If(shared, (*before[:-1], inner, *after[1:]))
            return If(shared, before + after)
    return None


def _prune(body: Body, facts: Conditions) -> Body:
    pruned: list[Statement] = []
    for statement in body:
        match statement:
            case If(conditions, then, otherwise):
                needed = _undecided(conditions, facts)
                if needed is None:
                    pruned += _prune(otherwise, facts)
                elif not needed:
                    pruned += _prune(then, facts)
                else:
                    pruned.append(
                        If(needed, _prune(then, facts + needed), _prune(otherwise, facts))
                    )
            case Store() if facts:
                pruned.append(_prune_selects(statement, facts))
            case _:
                pruned.append(map_bodies(statement, lambda inner: _prune(inner, facts)))
    return tuple(pruned)


def _undecided(conditions: Conditions, facts: Conditions) -> Conditions | None:
    """The conditions that `facts` leave open, or None if one of them fails."""
    if any(fails(condition, facts) for condition in conditions):
        return None
    return tightest(tuple(c for c in conditions if not holds(c, facts)))


def tightest(conditions: Conditions) -> Conditions:
    """Of conditions that differ by a constant, the one that implies the others."""
    least: dict[Index, int] = {}
    for condition in conditions:
        shape = condition - condition.constant
        least[shape] = min(condition.constant, least.get(shape, condition.constant))
    return tuple(shape + constant for shape, constant in least.items())


def _prune_selects(store: Store, facts: Conditions) -> Store:
    def decide(node: Expr) -> Expr:
        if not isinstance(node, Select):
            return node
        needed = _undecided(node.conditions, facts)
        return node.otherwise if needed is None else select(needed, node.then, node.otherwise)

    if not any(isinstance(node, Select) for node in walk(store.values)):
        return store
    return map_store(store, lambda roots: rewrite(roots, decide))
