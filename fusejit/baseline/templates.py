"""The syntax of each kind of piece: a part of a statement that Python runs as a small function.

A piece's operands are named by their positions, and what else it is given is ".given0" and so on.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence

from fusejit.frontend.python.cursors import DESCRIBED, Cursor, described
from fusejit.frontend.python.pieces import BREAK, Builder, name
from fusejit.frontend.python.script import Statement

# The signal of a loop that has no trip left, and so goes on to its `else`.
EXHAUSTED = object()


def simple(builder: Builder, statement: Statement) -> list[ast.stmt]:
    node = statement.node
    if isinstance(node, ast.AugAssign) and node.target in builder.replacements:
        # The target has been read already.
        old = builder.replacements.pop(node.target)
        update = ast.AugAssign(ast.Name(old.id, ast.Store()), node.op, builder.copied(node.value))
        return [update, ast.Assign([builder.copied(node.target)], old)]
    return [builder.copied(node, signals=True)]


def test(builder: Builder, statement: Statement) -> list[ast.stmt]:
    return [
        ast.Return(
            ast.IfExp(builder.copied(statement.node.test), ast.Constant(True), ast.Constant(False))
        )
    ]


def comprehension(builder: Builder, statement: Statement, at: Sequence[int]) -> list[ast.stmt]:
    """It is given its first iterable."""
    node = statement.nodes[at[0]]
    builder.replacements[node.generators[0].iter] = name(".given0")  # type: ignore[attr-defined]
    return [ast.Return(builder.copied(node))]


def cursor(builder: Builder, statement: Statement) -> list[ast.stmt]:
    """Evaluates what a `for` loop goes through."""

    def describing(node: ast.expr) -> ast.expr:
        match node:
            case ast.Call(ast.Name(called) | ast.Attribute(_, called)) if (
                called in DESCRIBED and node not in builder.replacements
            ):
                made = builder.call(
                    described, builder.copied(node.func), *map(describing, node.args)
                )
                made.keywords = builder.copied(node.keywords)
                return ast.copy_location(made, node)
        found: ast.expr = builder.copied(node)
        return found

    return [ast.Return(builder.call(Cursor, describing(statement.node.iter)))]


def target(builder: Builder, loop: Statement) -> list[ast.stmt]:
    return [ast.Assign([builder.copied(loop.node.target)], name(".given0"))]


def stores(builder: Builder, statement: Statement, targets: Sequence[int]) -> list[ast.stmt]:
    """The assignments that an exit left undone."""
    return [
        ast.Assign([builder.copied(statement.nodes[at])], name(f".given{n}"))
        for n, at in enumerate(targets)
    ]


def guarded(builder: Builder, statement: Statement) -> list[ast.stmt]:
    """A `try` or a `with` around a call."""
    first, *others = statement.node.body
    builder.replacements |= dict.fromkeys(others, ast.Pass())
    builder.replacements[first] = builder.passing_on(ast.Call(name(".given0"), [], []))
    return [builder.copied(statement.node, signals=True)]


def trips(builder: Builder, loop: Statement, sites: Mapping[Statement, object]) -> list[ast.stmt]:
    """It is given the items, and what runs an inner loop unless that one's site `is_plain`."""
    for inner in loop.script.statements:
        nearest = next((each for each in ancestors(inner) if each.is_loop), None)
        if inner.is_loop and nearest is loop and not inner.orelse:
            is_plain = builder.attribute(sites[inner], "is_plain")
            handed = ast.Call(name(".given1"), [builder.constant(inner)], [])
            builder.replacements[inner.node] = ast.If(
                is_plain, [builder.copied(inner.node, True)], [builder.passing_on(handed)]
            )
    body = builder.copied(loop.node.body, signals=True, in_loop=True)
    if isinstance(loop.node, ast.For):
        variable = builder.copied(loop.node.target)
    else:
        variable, condition = ast.Name(".trip", ast.Store()), builder.copied(loop.node.test)
        body.insert(0, ast.If(condition, [ast.Pass()], [ast.Return(builder.constant(EXHAUSTED))]))
    repeating = ast.For(variable, name(".given0"), body, [ast.Return()])
    return [repeating, ast.Return(ast.Constant(BREAK))]


def call(builder: Builder, statement: Statement) -> list[ast.stmt]:
    """Made from a piece, the call has the user's line in a traceback. So has `raising`."""
    return [ast.Return(ast.Call(name(".given0"), [], []))]


def raising(builder: Builder, statement: Statement) -> list[ast.stmt]:
    return [ast.Raise(name(".given0"))]


def ancestors(statement: Statement) -> Iterator[Statement]:
    """The statements that hold it, from the innermost."""
    while statement.parent is not None:
        yield (statement := statement.parent)
