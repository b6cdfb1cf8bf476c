"""The expressions of random programs. To fuzz another operation, add it to `EXPRESSIONS`.

Whatever NumPy leaves unspecified or rounds by the order of terms is drawn only on values where it
makes no difference. So a random program has one right answer, whatever follows a sum in it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fusejit.testing.choices import Chooser
from fusejit.testing.random_inputs import DTYPES

_OFFSETS = (1, -1, 0, 2, -2, 1, -1, 3, -5)
_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")
_SLICES = (slice(1, None), slice(-1), slice(1, -1), slice(None, None, 2), slice(None, None, -1))
_RARE_KEYS: tuple[int | slice, ...] = (slice(1, None, 3), slice(-2, None, -2), slice(2, 5), 0, -1)
# A sum of floats may take each term this often, as a padded window does.
_MOST_REPEATS = 9


@dataclass(frozen=True)
class Value:
    """An expression, and what NumPy makes of it."""

    text: str
    array: NDArray[Any]

    def __str__(self) -> str:
        return self.text

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def kind(self) -> str:
        return self.array.dtype.kind


@dataclass(frozen=True)
class Context:
    """`values` are the function's variables so far, the newest first."""

    choose: Chooser
    values: Sequence[Value]

    def axis(self, x: Value) -> int:
        return x.array.ndim - 1 - self.choose.below(x.array.ndim)

    def offsets(self, x: Value) -> tuple[int, ...]:
        return tuple(self.choose.among(_OFFSETS) for _ in x.shape)

    def other(self, x: Value) -> Value:
        """A variable, cut or reshaped so that it broadcasts to the shape of `x`."""
        y = self.choose.among([*self.values[1:], self.values[0]])
        extra = max(0, y.array.ndim - x.array.ndim)
        if not y.array.size:
            return x
        key: list[int | slice] = [0] * extra
        for have, want in zip(y.shape[extra:], x.shape[-y.array.ndim :], strict=False):
            key.append(slice(None) if have in (1, want) else slice(want if have > want else 1))
        is_whole = all(item == slice(None) for item in key)
        return y if is_whole else Value(f"{y}{subscript(key)}", y.array[tuple(key)])


def subscript(key: Sequence[int | slice | str | None]) -> str:
    def spelled(item: int | slice | str | None) -> str:
        if not isinstance(item, slice):
            return str(item)
        ends = ":".join("" if end is None else str(end) for end in (item.start, item.stop))
        return ends if item.step is None else f"{ends}:{item.step}"

    return f"[{', '.join(map(spelled, key))}]"


def along(axis: int, item: int | slice | str | None) -> str:
    return subscript([*[slice(None)] * axis, item])


def casts_exactly(x: Value, dtype: DTypeLike) -> bool:
    """NumPy does not say what an integer type makes of NaN, or of a float out of its range."""
    if x.kind == "c":
        return bool(np.dtype(dtype).kind == "c")
    if x.kind != "f" or np.dtype(dtype).kind not in "iu":
        return True
    return bool(((x.array >= 0) & (x.array <= 127)).all())


def _sums_exactly(x: Value) -> bool:
    if x.kind not in "fc":
        return True
    parts = np.abs(np.stack([x.array.real, x.array.imag]).astype(np.float64))
    quarters = 4 * parts[np.isfinite(parts)]
    limit = 2.0 ** np.finfo(x.array.dtype).nmant / _MOST_REPEATS
    return bool((quarters % 1 == 0).all() and quarters.sum() < limit)


def _reducer(c: Context, x: Value) -> str:
    names = ["sum", "sum", "sum"] if _sums_exactly(x) else []
    if x.kind != "c":
        names += ["max", "min", "max"]
    return c.choose.among(names or ["any"])


def combined(c: Context, x: Value, a: object, b: object) -> str:
    forms = ["{} + {}", "{} - {}" if x.kind != "b" else "{} ^ {}", "{} + 2 * {}"]
    if all(value.kind != "c" for value in c.values):
        forms += ["{} * {}", "np.maximum({}, {})", "np.where({0} < {1}, {0}, {1} + 1)"]
    return c.choose.among(forms).format(a, b)


def _pointwise(c: Context, x: Value) -> str:
    if x.kind == "c":
        return c.choose.among(("-{}", "{}.real", "np.conj({})")).format(x)
    forms = ("{} + 1", "{} * 3", "abs({})", "{} / 4", "{} > 2", "np.clip({}, 1, 5)", "{} // 3")
    return c.choose.among((*forms, "{} / 3", "np.sqrt(abs({}))", "{} % 5")).format(x)


def _cast(c: Context, x: Value) -> str:
    return f"{x}.astype({c.choose.among([t for t in DTYPES if casts_exactly(x, t)])!r})"


def _binary(c: Context, x: Value) -> str:
    return combined(c, x, x, c.other(x))


def _stencil(c: Context, x: Value) -> str:
    """Two slices of one shape, a small distance apart."""
    low, high = [slice(None)] * x.array.ndim, [slice(None)] * x.array.ndim
    for axis in {c.axis(x), c.axis(x)}:
        if (gap := c.choose.among((1, 2, 2, 3))) < x.shape[axis]:
            low[axis], high[axis] = c.choose.shuffled((slice(-gap), slice(gap, None)))
    return combined(c, x, f"{x}{subscript(low)}", f"{x}{subscript(high)}")


def _shift(c: Context, x: Value) -> str:
    return f"fusejit.shift({x}, {c.offsets(x)}{c.choose.among(('', ', fill=1'))})"


def _roll(c: Context, x: Value) -> str:
    axis = None if c.choose.chance(1, 10) else c.axis(x)
    return f"np.roll({x}, {c.choose.among((*_OFFSETS, 20))}, {axis})"


def moved(c: Context, x: Value) -> str:
    """A copy of `x` with its elements in other places."""
    return c.choose.among((_shift, _roll))(c, x)


def _diamond(c: Context, x: Value) -> str:
    return combined(c, x, moved(c, x), moved(c, x) if c.choose.chance(1, 2) else c.other(x))


def _widths(c: Context, x: Value, options: Sequence[int]) -> tuple[tuple[int, int], ...]:
    padded = {c.axis(x), c.axis(x)}
    return tuple(
        (c.choose.among(options), c.choose.among(options)) if axis in padded else (0, 0)
        for axis in range(x.array.ndim)
    )


def _pad(c: Context, x: Value) -> str:
    return f"np.pad({x}, {_widths(c, x, (1, 0, 1, 2, 4))}, {c.choose.among(_PAD_MODES)!r})"


def _window(c: Context, x: Value) -> tuple[int, ...]:
    wide = {c.axis(x), c.axis(x)}
    return tuple(c.choose.among((2, 3)) if axis in wide else 1 for axis in range(x.array.ndim))


def _over_window(c: Context, x: Value, windows: str) -> str:
    axes = tuple(range(-x.array.ndim, 0))
    return f"{windows}.{_reducer(c, x)}(axis={axes})"


def _gather(c: Context, x: Value) -> str:
    window = _window(c, x)
    strides = tuple(c.choose.among((1, 1, 2, 3)) if width > 1 else 1 for width in window)
    pad = _widths(c, x, (1, 0))
    return _over_window(c, x, f"fusejit.gather({x}, {window}, pad={pad}, strides={strides})")


def _sliding_window(c: Context, x: Value) -> str:
    return _over_window(c, x, f"sliding_window_view({x}, {_window(c, x)})")


def draw_key(c: Context, x: Value) -> list[int | slice]:
    key: list[int | slice] = [slice(None)] * x.array.ndim
    for axis in {c.axis(x), c.axis(x)}:
        key[axis] = c.choose.among(_SLICES * 2 + _RARE_KEYS if x.shape[axis] else _SLICES)
    return key


def _slice(c: Context, x: Value) -> str:
    return f"{x}{subscript(draw_key(c, x))}"


def _transpose(c: Context, x: Value) -> str:
    return f"{x}.transpose({tuple(c.choose.shuffled(range(x.array.ndim)[::-1]))})"


def _reshape(c: Context, x: Value) -> str:
    size = math.prod(x.shape)
    shapes = [(-1,), x.shape[::-1], *((-1, n) for n in range(2, 13) if size % n == 0)]
    return f"{x}.reshape({c.choose.among(shapes)})"


def _broadcast(c: Context, x: Value) -> str:
    axis, count = c.choose.below(x.array.ndim + 1), c.choose.among((2, 3, 9))
    trailing = ", None" * (x.array.ndim - axis)
    return f"{x}{along(axis, None)} + np.arange({count}, dtype='int8')[:{trailing}]"


def _join(c: Context, x: Value) -> str:
    forms = (
        "np.concatenate([{x}, {y}], {axis})",
        "np.stack([{x}, {y}], {axis})",
        "np.repeat({x}, 2, {axis})",
        "np.tile({x}, 2)",
    )
    return c.choose.among(forms).format(x=x, y=moved(c, x), axis=c.axis(x))


def _axes(c: Context, x: Value) -> tuple[int, ...]:
    return tuple(sorted({c.axis(x) for _ in range(c.choose.among((1, 1, 1, 2, 4)))}))


def _reduction(c: Context, x: Value) -> str:
    keepdims = c.choose.among(("", ", keepdims=True"))
    name = c.choose.among(("usual", "usual", "usual", "argmax", "argmin", "mean", "prod", "all"))
    if name.startswith("arg") and x.kind != "c":
        return f"{x}.{name}({c.choose.among((c.axis(x), None))}{keepdims})"
    is_exact = {"mean": x.kind == "f" and _sums_exactly(x), "prod": x.kind in "iu", "all": True}
    return f"{x}.{name if is_exact.get(name) else _reducer(c, x)}({_axes(c, x)}{keepdims})"


def _normalisation(c: Context, x: Value) -> str:
    return combined(c, x, x, f"{x}.{_reducer(c, x)}({_axes(c, x)}, keepdims=True)")


def _lookup(c: Context, x: Value) -> str:
    positions = c.choose.among(c.values)
    return f"{x}[({positions} != 1) * {c.choose.among((-1, len(x.array) // 2))}]"


def _scan(c: Context, x: Value) -> str:
    return f"{x}.cumsum({c.axis(x)})"


def _histogram(c: Context, x: Value) -> str:
    if not x.array.size or x.kind == "c":
        return _pointwise(c, x)
    weights = f"{x}.ravel()" if _sums_exactly(x) else "None"
    index = f"(({x} > 2) + 2 * ({moved(c, x)} > 4)).ravel()"
    return f"np.bincount({index}, {weights}, {c.choose.among((4, 9))})"


def _contraction(c: Context, x: Value) -> str:
    if not _sums_exactly(x):
        return _pointwise(c, x)
    axis = c.axis(x)
    # BLAS has its own ways with NaN and infinity in these two cases.
    if (x.kind == "c" or x.shape[axis] == 1) and not np.isfinite(x.array).all():
        return _pointwise(c, x)
    return f"np.tensordot({x}, np.arange({x.shape[axis]}) % 3 > 0, ({axis}, 0))"


# How to draw each kind of expression of an array with axes, and how often.
EXPRESSIONS: dict[Callable[[Context, Value], str], int] = {
    _pointwise: 2,
    _stencil: 10,
    _binary: 4,
    _diamond: 5,
    _shift: 1,
    _roll: 1,
    _pad: 3,
    _gather: 2,
    _sliding_window: 1,
    _slice: 2,
    _transpose: 2,
    _reshape: 1,
    _broadcast: 1,
    _join: 1,
    _cast: 1,
    _reduction: 4,
    _normalisation: 3,
    _lookup: 1,
    _scan: 1,
    _histogram: 1,
    _contraction: 1,
}
