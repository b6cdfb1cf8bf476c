"""The lines of programs that keep rewriting a few arrays, and read them through named views."""

from collections.abc import Callable

import numpy as np

from fusejit.testing.random_expressions import Context, Value, combined, draw_key, moved, subscript
from fusejit.testing.random_statements import assignment, masked_update, update_in_place


def _view(c: Context, x: Value, name: str) -> str:
    forms = (subscript(draw_key(c, x)),) * 3 + ("[...]", ".T", ".reshape(-1)", "[None]")
    return f"{name} = {x}{c.choose.among(forms)}"


def _buffer(c: Context, x: Value, name: str) -> str:
    return f"{name} = {c.choose.among(('{}.copy()', '{} + 1', 'np.zeros_like({})')).format(x)}"


def _read(c: Context, x: Value, name: str) -> str:
    if c.choose.chance(1, 5):
        return f"{name} = ({x} != 1).sum({c.axis(x)}, keepdims=True)"
    return f"{name} = {combined(c, x, moved(c, x) if c.choose.chance(1, 3) else x, c.other(x))}"


def _rewrite(c: Context, x: Value, name: str) -> str:
    """A write that has one right answer whatever the values are, so that a loop may repeat it."""
    key = draw_key(c, x) if c.choose.chance(1, 2) else []
    target = Value(f"{x}{subscript(key) if key else '[...]'}", x.array[(*key, ...)])
    source = c.other(target)
    if not np.can_cast(source.array.dtype, x.array.dtype, "same_kind"):
        source = target
    forms = (
        f"{x} += 1",
        f"{target} = {source} + 1",
        f"{target} += {source}",
        f"{target} = 3",
        f"np.add({target}, {source}, out={target})",
    )
    return c.choose.among(forms)


def _loop(c: Context, x: Value, name: str) -> str:
    """Several writes in each trip. Two arrays may then change roles, as in a solver."""
    arrays = [value for value in c.values if value.array.ndim]
    lines = [
        c.choose.among((_rewrite, _rewrite, update_in_place))(c, target, name)
        for target in (x, *(c.choose.among(arrays) for _ in range(c.choose.below(3))))
    ]
    form = (x.shape, x.array.dtype)
    twins = [y for y in arrays if y is not x and (y.shape, y.array.dtype) == form]
    if twins and c.choose.chance(1, 2):
        twin = c.choose.among(twins)
        lines.append(f"{x}, {twin} = {twin}, {x}")
    return "\n    ".join([f"for _ in range({c.choose.among((2, 5, 8, 9))}):", *lines])


# How to draw each kind of line, and how often.
MUTATIONS: dict[Callable[[Context, Value, str], str], int] = {
    _read: 5,
    _view: 4,
    _buffer: 2,
    _rewrite: 5,
    assignment: 1,
    update_in_place: 1,
    masked_update: 1,
    _loop: 1,
}
