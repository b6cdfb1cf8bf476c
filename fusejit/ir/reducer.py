"""How reductions start and combine. Every combination is associative and commutative."""

from collections.abc import Callable, Sequence

import numpy as np

from fusejit.immutable import immutable
from fusejit.ir.expr import BOOL, Apply, DType, Expr, const, where
from fusejit.ir.index import Index, Var

Values = tuple[Expr, ...]


@immutable
class Reducer:
    """Reductions that share their loops. Each kind takes its own run of a stage's components.

    `sum`, `prod`, `min`, `max`, `any` and `all` take one. `argmin` and `argmax` take a value and
    its int64 position. `moments` takes a count, a mean and a sum of squared deviations, all of
    one real type; an element `x` enters as `(1, x, 0)`. `change` is a sum that starts from -0.0,
    so that adding an empty one to a number keeps even the sign of a zero.

    `finish` turns the components of a complete reduction into the stage's values.
    """

    kinds: tuple[str, ...]
    finish: Callable[[Values], Values] = tuple

    @property
    def unfinished(self) -> "Reducer":
        """The reducer of partial results."""
        return Reducer(self.kinds)

    def then(self, step: Callable[[Values], Values]) -> "Reducer":
        return Reducer(self.kinds, lambda total: step(self.finish(total)))

    def beside(self, other: "Reducer") -> "Reducer":
        """Both reductions in one, with the components of this one first."""
        width = sum(_KINDS[kind].width for kind in self.kinds)
        return Reducer(
            self.kinds + other.kinds,
            lambda total: self.finish(total[:width]) + other.finish(total[width:]),
        )

    def identity(self, dtypes: Sequence[DType]) -> Values:
        return tuple(
            const(value, dtype)
            for kind, part in self._parts()
            for value, dtype in zip(kind.identity(dtypes[part][0]), dtypes[part], strict=True)
        )

    def combine(self, a: Values, b: Values) -> Values:
        return tuple(
            value for kind, part in self._parts() for value in kind.combine(a[part], b[part])
        )

    def _parts(self) -> list[tuple["_Kind", slice]]:
        parts, start = [], 0
        for kind in map(_KINDS.__getitem__, self.kinds):
            parts.append((kind, slice(start, start + kind.width)))
            start += kind.width
        return parts


@immutable(eq=False)
class Reduce(Expr):
    """One component of an inlined reduction: a serial loop over `axes`."""

    reducer: Reducer
    axes: tuple[Var, ...]
    values: tuple[Expr, ...]
    component: int

    @property
    def dtype(self) -> DType:
        return self.values[self.component].dtype

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.values

    @property
    def bound(self) -> tuple[Var, ...]:
        return self.axes

    def rebuilt(self, operands: tuple[Expr, ...], indices: tuple[Index, ...]) -> Expr:
        return Reduce(self.reducer, self.axes, operands, self.component)


@immutable
class _Kind:
    width: int
    identity: Callable[[DType], tuple[complex, ...]]
    combine: Callable[[Values, Values], Values]


def _arithmetic(op: str, *args: Expr) -> Expr:
    return Apply(op, args, args[0].dtype)


def _test(op: str, *args: Expr) -> Expr:
    return Apply(op, args, BOOL)


def end_of_range(dtype: DType, greatest: bool) -> complex:
    if dtype.kind == "b":
        return greatest
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if greatest else np.iinfo(dtype).min
    infinity = np.inf if greatest else -np.inf
    return complex(infinity, infinity) if dtype.kind == "c" else infinity


def _simple(op: str, identity: Callable[[DType], complex]) -> _Kind:
    return _Kind(1, lambda dtype: (identity(dtype),), lambda a, b: (_arithmetic(op, *a, *b),))


def _negative_zero(dtype: DType) -> complex:
    return {"f": -0.0, "c": complex(-0.0, -0.0)}.get(dtype.kind, 0)


def _first_extreme(better: str) -> _Kind:
    def combine(a: Values, b: Values) -> Values:
        (x, i), (y, j) = a, b
        wins, ties = _test(better, y, x), _test("equal", y, x)
        if x.dtype.kind in "fc":
            # NumPy ranks NaN above every number, and equal to NaN.
            x_nan, y_nan = _test("isnan", x), _test("isnan", y)
            wins = where(x_nan, const(False, BOOL), _test("logical_or", wins, y_nan))
            ties = where(x_nan, y_nan, ties)
        take = _test("logical_or", wins, _test("logical_and", ties, _test("less", j, i)))
        return where(take, y, x), where(take, j, i)

    last = np.iinfo(np.int64).max
    return _Kind(2, lambda dtype: (end_of_range(dtype, better == "less"), last), combine)


def _combine_moments(a: Values, b: Values) -> Values:
    (count_a, mean_a, spread_a), (count_b, mean_b, spread_b) = a, b
    count = _arithmetic("add", count_a, count_b)
    share = _arithmetic("divide", count_b, _arithmetic("maximum", count, const(1, count.dtype)))
    delta = _arithmetic("subtract", mean_b, mean_a)
    step = _arithmetic("multiply", delta, share)
    # In this order an empty side gives 0 even where delta squared would overflow.
    between = _arithmetic("multiply", _arithmetic("multiply", step, count_a), delta)
    spread = _arithmetic("add", _arithmetic("add", spread_a, spread_b), between)
    return count, _arithmetic("add", mean_a, step), spread


_KINDS = {
    "sum": _simple("accumulate", lambda dtype: 0),
    "change": _simple("accumulate", _negative_zero),
    "prod": _simple("multiply", lambda dtype: 1),
    "min": _simple("minimum", lambda dtype: end_of_range(dtype, True)),
    "max": _simple("maximum", lambda dtype: end_of_range(dtype, False)),
    "any": _simple("logical_or", lambda dtype: False),
    "all": _simple("logical_and", lambda dtype: True),
    "argmin": _first_extreme("less"),
    "argmax": _first_extreme("greater"),
    "moments": _Kind(3, lambda dtype: (0, 0, 0), _combine_moments),
}
