"""Evaluates expressions in Python's order, noting each result so that an exit can hand it over."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fusejit.frontend.capture import (
    calls,
    closures,
    fixpoint,
    objects,
    operators,
    records,
    sequences,
)
from fusejit.frontend.capture.builtin_functions import add_to_sum
from fusejit.frontend.capture.choices import resolved
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.frames import is_transient
from fusejit.frontend.capture.integers import fixed, hint, is_fixable
from fusejit.frontend.capture.mathematics import negation
from fusejit.frontend.capture.paths import either
from fusejit.frontend.capture.values import (
    Generated,
    Key,
    Location,
    NewObject,
    Refusal,
    Value,
    is_number,
    type_of,
)
from fusejit.frontend.capture.variables import kept, load_name, store_name

BINARY: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.MatMult: operator.matmul,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_UNARY = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}
_CONVERSIONS = {-1: "{}", ord("s"): "str({})", ord("r"): "repr({})", ord("a"): "ascii({})"}
# A sum over more items than this is a loop.
_LONGEST_UNROLLED_SUM = 16


def evaluate(c: Capture, node: ast.expr, as_test: bool = False) -> Value:
    """`as_test` says that only the truth of the result matters."""
    if type(node) is ast.Constant:
        c.literals.add(id(node.value))
        return node.value
    frame = c.frame
    c.count_expression()
    start = frame.starts[node] = len(frame.operands)
    value = _evaluate(c, node, as_test)
    if not is_transient(value):
        del frame.operands[start:]
    frame.operands.append((node, value))
    return value


def _evaluate(c: Capture, node: ast.expr, as_test: bool) -> Value:
    match node:
        case ast.Name(name):
            return load_name(c, name)
        case ast.BinOp(left, op, right):
            a, b = evaluate(c, left), evaluate(c, right)
            if isinstance(op, ast.Mod):
                c.periods[node] = b
            return operators.operate(c, BINARY[type(op)], a, b)
        case ast.Subscript(owner, key):
            return objects.get_item(c, evaluate(c, owner), evaluate(c, key))
        case ast.Attribute(owner, name):
            return objects.get_attribute(c, node, evaluate(c, owner), name)
        case ast.Call():
            return _call(c, node)
        case ast.Tuple(items):
            return tuple(map(kept, _each(c, items)))
        case ast.List(items):
            return sequences.new_list(c, list(map(kept, _each(c, items))))
        case ast.Dict(keys, values):
            return records.new_record(c, dict, _entries(c, list(zip(keys, values, strict=True))))
        case ast.DictComp(key, value, clauses):
            return _dict_comprehension(c, key, value, clauses)
        case ast.Slice(lower, upper, step):
            return slice(*(part and evaluate(c, part) for part in (lower, upper, step)))
        case ast.UnaryOp(ast.Not(), operand):
            return negation(c, operators.truth(c, evaluate(c, operand, as_test=True)))
        case ast.UnaryOp(op, operand):
            return operators.operate(c, _UNARY[type(op)], evaluate(c, operand))
        case ast.Compare(left, ops, others):
            return _compare(c, evaluate(c, left), ops, others, as_test)
        case ast.BoolOp(op, values):
            thunks = [partial(evaluate, c, value, as_test) for value in values]
            return _short_circuit(c, isinstance(op, ast.And), thunks, as_test)
        case ast.IfExp(test, then, otherwise):
            outcome = operators.decide(c, evaluate(c, test, as_test=True))
            if type(outcome) is bool:
                return evaluate(c, then if outcome else otherwise)
            return either(
                c, outcome, lambda: kept(evaluate(c, then)), lambda: kept(evaluate(c, otherwise))
            )
        case ast.NamedExpr(target, value):
            store_name(c, target.id, found := kept(evaluate(c, value)))
            return found
        case ast.JoinedStr(pieces):
            return _joined(c, pieces)
        case ast.Lambda():
            return defined(c, node)
        case ast.ListComp():
            return sequences.new_list(c, _comprehension(c, node))
        case ast.GeneratorExp() if node in c.frame.script.consumed:
            return Generated("{}", (_comprehension(c, node),))
    raise Refusal(f"it has an expression of the kind {type(node).__name__}")


def _each(c: Capture, nodes: Sequence[ast.expr]) -> list[Value]:
    with c.holding() as found:
        for node in nodes:
            if isinstance(node, ast.Starred):
                found += sequences.items(c, evaluate(c, node.value))
            else:
                found.append(evaluate(c, node))
    return found


def defined(c: Capture, node: ast.Lambda | ast.FunctionDef) -> Value:
    """After an exit, Python evaluates all of the defaults again."""
    with c.repeatable():
        return closures.closure(c, node, _each(c, node.args.defaults))


def _call(c: Capture, node: ast.Call) -> Value:
    function: Value
    if isinstance(node.func, ast.Attribute) and _is_super(c, node.func.value):
        function = objects.method_of_super(c, node.func.attr)
        c.frame.operands.append((node.func, function))
    elif isinstance(node.func, ast.Attribute):
        # A lazy array is not stored for the sake of its `sum`.
        start = c.frame.starts[node.func] = len(c.frame.operands)
        owner = evaluate(c, node.func.value)
        function = objects.method_of(c, node.func, owner, node.func.attr)
        if not is_transient(owner):
            c.frame.operands[start:] = [(node.func, function)]
    else:
        function = evaluate(c, node.func)
    match node:
        case ast.Call(_, [ast.GeneratorExp() as terms], []) if function is sum:
            return _sum(c, terms)
    args = _each(c, node.args)
    with c.holding(*args):
        named = [(ast.Constant(k.arg) if k.arg else None, k.value) for k in node.keywords]
        kwargs = _entries(c, named, may_repeat=False)
    return calls.call(c, node, function, args, kwargs)


def _is_super(c: Capture, node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Name("super"), [], []):
            return load_name(c, "super") is super
    return False


def _entries(
    c: Capture, pairs: Sequence[tuple[ast.expr | None, ast.expr]], may_repeat: bool = True
) -> dict[Any, Value]:
    """A pair with no key is a dict to unpack."""
    found: dict[Any, Value] = {}
    with c.holding() as held:
        for key, node in pairs:
            if key is not None:
                new = {records.as_key(c, evaluate(c, key)): evaluate(c, node)}
            elif type_of(table := resolved(c, evaluate(c, node))) is dict:
                new = {name: records.entry(c, table, name) for name in records.keys_of(c, table)}
            else:
                raise Refusal("it unpacks something other than a dict")
            if not may_repeat and any(name in found or type(name) is not str for name in new):
                raise Refusal("it raises TypeError")
            found |= new
            held += new.values()
    return found


def _dict_comprehension(
    c: Capture, key: ast.expr, value: ast.expr, clauses: Sequence[ast.comprehension]
) -> Value:
    def add() -> None:
        pairs.append((records.as_key(c, evaluate(c, key)), kept(evaluate(c, value))))

    with c.repeatable(), c.holding() as pairs:
        _generate(c, clauses, add)
    return records.new_record(c, dict, dict(pairs))


def _compare(
    c: Capture, left: Value, ops: Sequence[ast.cmpop], others: Sequence[ast.expr], as_test: bool
) -> Value:
    op, is_last_search = ops[0], len(ops) == 1 and isinstance(ops[0], ast.In | ast.NotIn)
    members = _members_of(others[0]) if is_last_search and is_number(left) else None
    right = members or evaluate(c, others[0])
    if isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn):
        is_search = isinstance(op, ast.In | ast.NotIn)
        found = (
            operators.contains(c, right, left)
            if is_search
            else operators.is_identical(c, left, right)
        )
        found = negation(c, found) if isinstance(op, ast.IsNot | ast.NotIn) else found
    else:
        found = operators.operate(c, BINARY[type(op)], left, right)
    if len(ops) == 1:
        return found
    rest = partial(_compare, c, right, ops[1:], others[1:], as_test)
    with c.holding(found):
        return _short_circuit(c, True, [lambda: found, rest], as_test)


def _members_of(node: ast.expr) -> tuple[Any, ...] | None:
    """Those of a set that is written out as integers."""
    items = node.elts if isinstance(node, ast.Set) else []
    found = tuple(item.value if isinstance(item, ast.Constant) else None for item in items)
    return found if {*map(type, found)} == {int} else None


def _short_circuit(
    c: Capture, goes_on: bool, thunks: Sequence[Callable[[], Value]], as_test: bool
) -> Value:
    """The first result whose truth is not `goes_on`, or the last."""
    value = kept(thunks[0]())
    if len(thunks) == 1:
        return operators.truth(c, value) if as_test else value
    rest = partial(_short_circuit, c, goes_on, thunks[1:], as_test)
    stopped = (not goes_on) if as_test else value
    outcome = operators.decide(c, value)
    if type(outcome) is bool:
        return rest() if outcome == goes_on else stopped
    if goes_on:
        return either(c, outcome, rest, lambda: stopped)
    return either(c, outcome, lambda: stopped, rest)


def _joined(c: Capture, pieces: Sequence[ast.expr]) -> Value:
    template, parts = "", []
    for piece in pieces:
        if isinstance(piece, ast.FormattedValue):
            template += f"format({_CONVERSIONS[piece.conversion]}, {{}}), "
            parts.append(evaluate(c, piece.value))
            parts.append(
                _joined(c, piece.format_spec.values)
                if isinstance(piece.format_spec, ast.JoinedStr)
                else ""
            )
        else:
            template += "{}, "
            parts.append(evaluate(c, piece))
    return operators.text(c, f"''.join(({template}))", parts)


def _comprehension(c: Capture, node: ast.ListComp | ast.GeneratorExp) -> tuple[Value, ...]:
    with c.repeatable(), c.holding() as found:
        _generate(c, node.generators, lambda: found.append(kept(evaluate(c, node.elt))))
    return tuple(found)


def _generate(
    c: Capture,
    clauses: Sequence[ast.comprehension],
    consume: Callable[[], object],
    may_roll: bool = False,
) -> None:
    if not clauses:
        consume()
        return
    clause, frame = clauses[0], c.frame
    source = evaluate(c, clause.iter)
    start = len(frame.operands)

    def trip(position: Value) -> None:
        _bind(c, clause.target, sequences.item(c, source, position))
        _filter(c, clause.ifs, partial(_generate, c, clauses[1:], consume, may_roll), may_roll)
        del frame.operands[start:]

    count = sequences.length(c, source)
    c.guards.consult(count)
    if may_roll and not (is_fixable(count) and hint(count) <= _LONGEST_UNROLLED_SUM):
        c.settle()
        scope, place = dict(frame.scope), (frame.statement, frame.stage)

        def at_head(_: Value) -> None:
            frame.scope, (frame.statement, frame.stage) = dict(scope), place
            del frame.operands[start:]

        fixpoint.roll(c, count, at_head, trip)
    elif hint(count := fixed(c, count)) <= sequences.LONGEST_UNROLLED:
        for position in range(count):
            trip(position)
    else:
        raise Refusal("it has a long comprehension")


def _filter(
    c: Capture, tests: Sequence[ast.expr], consume: Callable[[], object], may_branch: bool
) -> None:
    if not tests:
        consume()
        return
    outcome = operators.decide(c, evaluate(c, tests[0], as_test=True))
    rest = partial(_filter, c, tests[1:], consume, may_branch)
    if type(outcome) is bool:
        return rest() if outcome else None
    if not may_branch:
        raise Refusal("a comprehension's length depends on the data")
    scope = dict(c.frame.scope)
    either(c, outcome, rest, lambda: None)
    c.frame.scope = scope


def _bind(c: Capture, target: ast.expr, value: Value) -> None:
    for leaf, part in unpacked(c, target, value):
        if not isinstance(leaf, ast.Name):
            raise Refusal("a comprehension assigns to something other than a name")
        c.frame.scope[leaf.id] = part


def _sum(c: Capture, node: ast.GeneratorExp) -> Value:
    """The total is kept in a list of the comprehension's own, so that loops carry it."""
    with c.repeatable(), c.holding(total := NewObject()):
        at = Location(total, Key.CONTENTS)
        c.values[at] = (0,)

        def add() -> None:
            term = evaluate(c, node.elt)
            c.values[at] = (add_to_sum(c, c.values[at][0], term),)

        _generate(c, node.generators, add, may_roll=True)
        return c.values[at][0]


def unpacked(c: Capture, target: ast.expr, value: Value) -> list[tuple[ast.expr, Value]]:
    """The single targets within a target, each with its part of the value."""
    if not isinstance(target, ast.Tuple | ast.List):
        return [(target, value)]
    items = list(sequences.items(c, value))
    targets = list(target.elts)
    for at, each in enumerate(targets):
        if isinstance(each, ast.Starred) and len(items) >= len(targets) - 1:
            stop = len(items) - (len(targets) - 1 - at)
            items[at:stop], targets[at] = [sequences.new_list(c, items[at:stop])], each.value
    if len(items) != len(targets):
        raise Refusal("it raises ValueError")
    with c.holding(*items):
        return [
            pair
            for each, item in zip(targets, items, strict=True)
            for pair in unpacked(c, each, item)
        ]
