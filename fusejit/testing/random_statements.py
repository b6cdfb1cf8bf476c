"""The statements of random programs that write, loop or branch. `name` is an unused variable."""

from collections.abc import Callable

import numpy as np

from fusejit.testing.random_expressions import (
    Context,
    Value,
    along,
    casts_exactly,
    draw_key,
    moved,
    subscript,
)


def assignment(c: Context, x: Value, name: str) -> str:
    key = draw_key(c, x)
    target = Value(f"{x}{subscript(key)}", x.array[(*key, ...)])
    source = c.other(target)
    if not casts_exactly(source, x.array.dtype):
        return f"{target} = 1"
    # NumPy copies between 1-D views in place, which is a library call where their steps differ.
    may_cross = target.array.ndim == 1 and target.array.strides != source.array.strides
    copy = ".copy()" if may_cross and np.may_share_memory(target.array, source.array) else ""
    return f"{target} {c.choose.among(('=', '+=', '=', '-='))} {source}{copy}"


def update_in_place(c: Context, x: Value, name: str) -> str:
    """Each element takes from its neighbours, whose old values must outlast the write."""
    axis = c.axis(x)
    before, middle, after = (
        f"{x}{along(axis, part)}" for part in (slice(-2), slice(1, -1), slice(2, None))
    )
    forms = (
        f"{middle} = {before} + {after}",
        f"{after} += {before}",
        f"{x}[...] = {moved(c, x)}",
        f"np.add({before}, {after}, out={middle})",
    )
    return c.choose.among(forms)


def masked_update(c: Context, x: Value, name: str) -> str:
    return f"{x}[{x} == 1] = 0" if x.kind in "bc" else f"{x}[{x} > 2] {c.choose.among('-*')}= 2"


def _bordered_copy(c: Context, x: Value, name: str) -> str:
    key = subscript(draw_key(c, x))
    return f"{name} = np.zeros_like({x})\n{name}{key} = {x}{key} + {moved(c, x)}{key}"


def _time_loop(c: Context, x: Value, name: str) -> str:
    state = Value(name, x.array)
    if c.choose.chance(1, 2):
        step = update_in_place(c, state, name)
    else:
        step = f"{name} = {name} + {moved(c, state) if c.choose.chance(3, 4) else x}"
    return f"{name} = {x}.copy()\nfor _ in range({c.choose.among((5, 7, 8))}):\n    {step}"


def _sweep(c: Context, x: Value, name: str) -> str:
    axis = c.axis(x)
    return (
        f"{name} = {x}.copy()\nfor k in range(1, {min(x.shape[axis], 9)}):\n"
        f"    {name}{along(axis, 'k')} += {name}{along(axis, 'k - 1')}"
    )


def _branch(c: Context, x: Value, name: str) -> str:
    """A branch on data, which ends a segment."""
    return f"{name} = {x} + 1 if ({x} == 3).any() else {x} + 2"


# How to draw each kind of statement, and how often.
STATEMENTS: dict[Callable[[Context, Value, str], str], int] = {
    assignment: 2,
    update_in_place: 2,
    masked_update: 1,
    _bordered_copy: 1,
    _time_loop: 2,
    _sweep: 1,
    _branch: 1,
}
