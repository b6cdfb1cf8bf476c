"""Shapes, strides and dtypes without storage, and NumPy's rules for laying out results."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

from fusejit.immutable import immutable
from fusejit.ir.expr import DType
from fusejit.ir.interning import Interned, cached
from fusejit.scalars import DTYPES

Shape = tuple[int, ...]


@immutable(eq=False)
class Form(metaclass=Interned):
    """Everything about an array but its address. Strides count bytes."""

    shape: Shape
    strides: tuple[int, ...]
    dtype: DType

    @cached
    def size(self) -> int:
        return math.prod(self.shape)

    @cached
    def long_axes(self) -> tuple[tuple[int, int], ...]:
        """The extent and stride of each axis with more than one element."""
        return tuple(pair for pair in zip(self.shape, self.strides, strict=True) if pair[0] > 1)

    @cached
    def is_native(self) -> bool:
        """Whether a kernel can address the elements, given an aligned first one."""
        itemsize = self.dtype.itemsize
        return self.dtype in DTYPES and all(stride % itemsize == 0 for _, stride in self.long_axes)

    @cached
    def span(self) -> tuple[int, int]:
        """Where the bytes start and stop, counted from the first element."""
        if not self.size:
            return 0, 0
        reaches = [(extent - 1) * stride for extent, stride in self.long_axes]
        start = sum(reach for reach in reaches if reach < 0)
        return start, sum(reaches) - start + self.dtype.itemsize

    @cached
    def may_repeat(self) -> bool:
        """Whether two elements may share bytes, as in a broadcast or in sliding windows."""
        covered = self.dtype.itemsize
        for extent, stride in sorted(self.long_axes, key=lambda axis: abs(axis[1])):
            if abs(stride) < covered:
                return self.size > 0
            covered += (extent - 1) * abs(stride)
        return False

    @cached
    def is_c_contiguous(self) -> bool:
        return self._is_packed(reversed(self.long_axes))

    @cached
    def is_f_contiguous(self) -> bool:
        return self._is_packed(self.long_axes)

    @cached
    def is_in_c_order(self) -> bool:
        """Whether no axis has a longer stride than one before it."""
        strides = [abs(stride) for _, stride in self.long_axes if stride]
        return strides == sorted(strides, reverse=True)

    def _is_packed(self, fastest_first: Iterable[tuple[int, int]]) -> bool:
        expected = self.dtype.itemsize
        for extent, stride in fastest_first:
            if stride != expected:
                return not self.size
            expected *= extent
        return True

    def permuted(self, axes: Sequence[int]) -> Form:
        shape = tuple(self.shape[axis] for axis in axes)
        return Form(shape, tuple(self.strides[axis] for axis in axes), self.dtype)

    def broadcast(self, shape: Shape) -> Form:
        """This form repeated to fill `shape`."""
        extra = len(shape) - len(self.shape)
        if extra < 0 or min(shape, default=0) < 0:
            raise ValueError("the shapes do not broadcast")
        strides = [0] * extra
        for have, want, stride in zip(self.shape, shape[extra:], self.strides, strict=True):
            if have not in (1, want):
                raise ValueError("the shapes do not broadcast")
            strides.append(0 if have == 1 else stride)
        return Form(shape, tuple(strides), self.dtype)

    def reshaped(self, shape: Shape) -> Form | None:
        """The same elements in C order as `shape`, or None where NumPy would have to copy."""
        if self.is_c_contiguous:
            return dense(shape, self.dtype)
        axes = list(self.long_axes)
        strides = []
        # Walk from the fastest axis, cutting new axes from a run of elements `step` apart.
        run, step = 1, self.dtype.itemsize
        for extent in reversed(shape):
            while run % extent:
                length, stride = axes.pop()
                if run == 1:
                    step = stride
                elif stride != run * step:
                    return None
                run *= length
            strides.append(step)
            run, step = run // extent, step * extent
        return Form(shape, tuple(reversed(strides)), self.dtype)


def dense(shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> Form:
    """A new array's form. `order` lists the axes from slowest to fastest, and defaults to C's."""
    strides = [0] * len(shape)
    step = dtype.itemsize
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return Form(shape, tuple(strides), dtype)


def order_like(form: Form, order: str | None = "K") -> Sequence[int]:
    """The axis order that `np.empty_like` gives for the letter `order`."""
    axes = range(len(form.shape))
    letter = (order or "K").upper()
    if letter not in ("C", "F", "A", "K"):
        raise ValueError("unknown order")
    if letter == "C" or (letter != "F" and form.is_c_contiguous):
        return axes
    if letter == "F" or form.is_f_contiguous:
        return axes[::-1]
    return axes if letter == "A" else sorted(axes, key=lambda axis: -abs(form.strides[axis]))


def common_shape(shapes: Iterable[Shape]) -> Shape:
    """The shape that some broadcast to. Unlike `np.broadcast_shapes`, it takes all 64 axes."""
    shapes = set(shapes)
    if len(shapes) == 1:
        return shapes.pop()
    extents = []
    for along in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        long = set(along) - {1}
        if len(long) > 1:
            raise ValueError("the shapes do not broadcast")
        extents.append(long.pop() if long else 1)
    return tuple(reversed(extents))


def common_order(forms: Sequence[Form], shape: Shape) -> list[int]:
    """The axis order of a ufunc's result: its operands' where they agree, and otherwise C's."""
    if all(form.is_in_c_order for form in forms):
        return list(range(len(shape)))
    strides = [form.broadcast(shape).strides for form in forms]
    order: list[int] = []
    for axis in reversed(range(len(shape))):
        place = 0
        for position, other in enumerate(order):
            votes = [abs(s[other]) > abs(s[axis]) for s in strides if s[other] and s[axis]]
            if not all(votes):
                break
            if votes:
                place = position + 1
        order.insert(place, axis)
    return order
