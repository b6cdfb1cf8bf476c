"""The few operations that all recorded NumPy is made of.

Each has two meanings side by side: `define` gives its IR, and `evaluate` does it with NumPy.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fusejit.frontend.tape.forms import Shape
from fusejit.immutable import immutable
from fusejit.ir import simplify
from fusejit.ir.expr import INT64, Apply, DType, Expr, Position, cast, const, select
from fusejit.ir.index import ZERO, Index, Lookup, Var, as_index, dot, row_major_strides, within
from fusejit.ir.interning import Interned
from fusejit.ir.program import new_axes
from fusejit.ir.ranges import holds
from fusejit.ir.reducer import Reducer

At = tuple[Index, ...]


@immutable
class Reader:
    """An operand, as a function from coordinates to the expression of an element."""

    shape: Shape
    at: Callable[[At], Expr]

    def broadcast(self, at: At, shape: Shape) -> Expr:
        """The element that goes with point `at` of a result of `shape`."""
        skipped = len(at) - len(self.shape)
        axes = zip(at[skipped:], shape[skipped:], self.shape, strict=True)
        return self.at(tuple(index if own == full else ZERO for index, full, own in axes))


@immutable
class Definition:
    """The body of a stage. The result is the last component."""

    body: tuple[Expr, ...]
    reduce_axes: tuple[Var, ...] = ()
    reducer: Reducer | None = None


class Operation(metaclass=Interned):
    def define(self, at: At, shape: Shape, operands: Sequence[Reader]) -> Definition:
        raise NotImplementedError

    def evaluate(self, out: Any, *operands: Any) -> None:
        raise NotImplementedError


class Unset(Operation):
    """The making of an array whose contents are arbitrary. It defines nothing."""

    def evaluate(self, out: Any, *operands: Any) -> None:
        pass


class Copy(Operation):
    """The operand, broadcast and cast to fit the target."""

    def define(self, at: At, shape: Shape, operands: Sequence[Reader]) -> Definition:
        return Definition((operands[0].broadcast(at, shape),))

    def evaluate(self, out: Any, *operands: Any) -> None:
        # Assignment alone does not allow for every kind of overlap.
        source = operands[0]
        out[...] = source.copy() if np.may_share_memory(out, source) else source


UNSET, COPY = Unset(), Copy()


@immutable(eq=False)
class Elementwise(Operation):
    """Entry `op` of the scalar table, which is output `output` of the NumPy `function`."""

    op: str
    arg_dtypes: tuple[DType, ...]
    dtype: DType
    function: Callable[..., Any]
    output: int

    def define(self, at: At, shape: Shape, operands: Sequence[Reader]) -> Definition:
        pairs = zip(operands, self.arg_dtypes, strict=True)
        args = tuple(cast(operand.broadcast(at, shape), dtype) for operand, dtype in pairs)
        return Definition((Apply(self.op, args, self.dtype),))

    def evaluate(self, out: Any, *operands: Any) -> None:
        pairs = zip(operands, self.arg_dtypes, strict=True)
        args = [operand.astype(dtype, copy=False) for operand, dtype in pairs]
        if isinstance(self.function, np.ufunc) and self.function.nout == 1:
            self.function(*args, out=out, casting="unsafe")
        else:
            result = self.function(*args)
            out[...] = result[self.output] if isinstance(result, tuple) else result


@immutable(eq=False)
class Reduction(Operation):
    """A kind of `Reducer` over `axes`, in `dtype`. The target may keep those axes, at length 1."""

    kind: str
    axes: tuple[int, ...]
    dtype: DType

    def define(self, at: At, shape: Shape, operands: Sequence[Reader]) -> Definition:
        (source,) = operands
        extents = [source.shape[axis] for axis in self.axes]
        reduced = new_axes(extents, "rstuvw")
        point = list(at)
        for axis, var in zip(self.axes, reduced, strict=True):
            point[axis : axis + (len(at) == len(source.shape))] = [var.index]
        body: tuple[Expr, ...] = (cast(source.at(tuple(point)), self.dtype),)
        if self.kind.startswith("arg"):
            body += (Position(dot(reduced, row_major_strides(extents))),)
        elif self.kind == "moments":
            # Measured from the first element, a large mean costs no accuracy. `x - x` is 0, or
            # NaN for an infinity, which makes NumPy's variance NaN.
            first = tuple(ZERO if axis in self.axes else i for axis, i in enumerate(point))
            x = Apply("subtract", (body[0], cast(source.at(first), self.dtype)), self.dtype)
            body = (const(1, self.dtype), x, Apply("subtract", (x, x), self.dtype))
        return Definition(body, reduced, Reducer((self.kind,)))

    def evaluate(self, out: Any, *operands: Any) -> None:
        (source,) = operands
        is_count = self.kind == "sum" and source.dtype.kind == "b" and self.dtype.kind == "i"
        if is_count and out.size == 1:
            out[...] = np.array(np.count_nonzero(source))
            return
        source = source.astype(self.dtype, copy=False)
        if self.kind == "moments":
            deviations = source - source.mean(self.axes, keepdims=True)
            result = np.square(deviations, out=deviations if source.ndim else None).sum(self.axes)
        elif self.kind.startswith("arg"):
            result = getattr(source, self.kind)(self.axes[0] if len(self.axes) == 1 else None)
        else:
            result = getattr(source, self.kind)(self.axes)
        # An array wraps into a narrower integer, where a scalar would raise.
        out[...] = np.asarray(result).reshape(out.shape)


@immutable(eq=False)
class Extension(Operation):
    """`target[i] = source[i - shifts]`, continued past the source's edges as `np.pad` does.

    Pads, rolls, tiles and shifts are all this. In "constant" mode the second operand is the fill.
    """

    mode: str
    shifts: tuple[int, ...]

    def define(self, at: At, shape: Shape, operands: Sequence[Reader]) -> Definition:
        source = operands[0]
        axes = [(i - by, n) for i, by, n in zip(at, self.shifts, source.shape, strict=True)]
        if self.mode != "constant":
            return Definition((source.at(tuple(self._fold(i, n) for i, n in axes)),))
        inside = [condition for i, n in axes for condition in within(i, 0, n)]
        element = source.at(tuple(i for i, _ in axes))
        return Definition((select(inside, element, cast(operands[1].at(()), element.dtype)),))

    def _fold(self, index: Index, extent: int) -> Index:
        if self.mode == "wrap":
            return simplify.modulo(index, extent)
        clamped = simplify.clamp(index, 0, extent - 1)
        if self.mode == "edge" or extent == 1 or clamped is index:
            return clamped
        # A symmetric pad repeats the edge element, and a reflecting one does not.
        repeat = int(self.mode == "symmetric")
        period = 2 * (extent - 1 + repeat)
        mirrored = simplify.maximum(index, -index - repeat)
        if not holds(period - repeat - mirrored):
            mirrored = simplify.modulo(index, period)
        return simplify.minimum(mirrored, period - repeat - mirrored)

    def evaluate(self, out: Any, *operands: Any) -> None:
        source = operands[0]
        if self.mode == "wrap" and source.shape == out.shape:
            _roll(source.copy() if np.may_share_memory(out, source) else source, self.shifts, out)
            return
        axes = list(zip(self.shifts, source.shape, out.shape, strict=True))
        widths = [(max(by, 0), max(total - by - n, 0)) for by, n, total in axes]
        options = {"constant_values": operands[1]} if self.mode == "constant" else {}
        padded = np.pad(source, widths, self.mode, **options)  # type: ignore[call-overload]
        out[...] = padded[tuple(slice(max(-by, 0), max(-by, 0) + total) for by, _, total in axes)]


def _roll(source: Any, shifts: Sequence[int], out: Any) -> None:
    cuts = [(by % n, n - by % n) for by, n in zip(shifts, source.shape, strict=True)]
    moves = [
        [(slice(by, None), slice(kept)), *[(slice(by), slice(kept, None))] * (by > 0)]
        for by, kept in cuts
    ]
    for move in itertools.product(*moves):
        out[tuple(to for to, _ in move)] = source[tuple(start for _, start in move)]


@immutable(eq=False)
class Concatenation(Operation):
    """The operands end to end along `axis`, in `dtype`. None of them is empty."""

    axis: int
    dtype: DType

    def define(self, at: At, shape: Shape, operands: Sequence[Reader]) -> Definition:
        axis, stop = self.axis, shape[self.axis]
        value: Expr | None = None
        for operand in reversed(operands):
            start = stop - operand.shape[axis]
            along = at[axis] - start if operand.shape[axis] > 1 else ZERO
            piece = cast(operand.at((*at[:axis], along, *at[axis + 1 :])), self.dtype)
            value = piece if value is None else select([stop - 1 - at[axis]], piece, value)
            stop = start
        assert value is not None
        return Definition((value,))

    def evaluate(self, out: Any, *operands: Any) -> None:
        np.concatenate(operands, self.axis, out=out, casting="unsafe")


class Count(Operation):
    """0, 1, 2 and so on, along one axis."""

    def define(self, at: At, shape: Shape, operands: Sequence[Reader]) -> Definition:
        return Definition((Position(at[0]),))

    def evaluate(self, out: Any, *operands: Any) -> None:
        out[...] = np.arange(len(out))


@immutable(eq=False)
class Take(Operation):
    """The first operand, with its axes from `first` on indexed by the others, which broadcast.

    The indices are already known to be in range and not negative.
    """

    first: int

    def define(self, at: At, shape: Shape, operands: Sequence[Reader]) -> Definition:
        source, *indices = operands
        stop = len(at) - (len(source.shape) - self.first - len(indices))
        point, extents = at[self.first : stop], shape[self.first : stop]
        looked_up = (
            Lookup(cast(index.broadcast(point, extents), INT64), as_index(extent)).index
            for index, extent in zip(indices, source.shape[self.first :], strict=False)
        )
        return Definition((source.at((*at[: self.first], *looked_up, *at[stop:])),))

    def evaluate(self, out: Any, *operands: Any) -> None:
        out[...] = operands[0][(slice(None),) * self.first + operands[1:]]
