"""Lets the recorder keep its buffers in Dask arrays, and never gathers one for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from fusejit.errors import FusejitError
from fusejit.frontend.recorder import HOST, Form, Memory
from fusejit.frontend.tape.forms import dense
from fusejit.frontend.tape.placement import place, unravel
from fusejit.interop.chunked.arrays import lazy_array
from fusejit.interop.chunked.assignments import Assignments, refusal
from fusejit.interop.chunked.graphs import GraphBuilder, Submission, Value
from fusejit.ir.expr import Apply, Expr
from fusejit.ir.index import indices
from fusejit.ir.program import Stage, Write, load, new_axes
from fusejit.scalars import DTYPES

# A larger array that follows from NumPy arrays alone is lazy until Python or a library reads it.
MOST_LOCAL_ELEMENTS = 1 << 16

# The addresses of Dask arrays, and of buffers whose storage has been replaced. They are far from
# real memory and from each other, so that the recorder never takes one array for a view of another.
_NOWHERE = -(1 << 64)
RETIRED = 2 * _NOWHERE
# With how many of the arguments are factors, if not all.
_PRODUCTS = {np.dot: 2, np.vdot: 2, np.tensordot: 2, np.einsum: None}
_UNFUSED_WRITE = "a call that has no kernel writes to a Dask array"


class DaskMemory(Memory):
    """A Dask array has no layout, so it is given the one that NumPy's array would have had."""

    is_lazy = True
    lazy_type = da.Array

    def __init__(self, submission: Submission) -> None:
        self.submission = submission
        self.is_open = True
        # Whether the recorder has taken up a Dask array.
        self.is_in_use = False
        self._forms: dict[int, tuple[Any, Form]] = {}

    def close(self) -> None:
        self.is_open = False

    def holds(self, value: object) -> bool:
        if not issubclass(type(value), da.Array):
            return super().holds(value)
        array: Any = value
        is_plain = type(array._meta) is np.ndarray and array.dtype.newbyteorder("=") in DTYPES
        return is_plain and not np.isnan(array.shape).any()

    def form_of(self, array: Any) -> Form:
        if isinstance(array, np.ndarray):
            return super().form_of(array)
        if id(array) in self._forms:
            return self._forms[id(array)][1]
        return dense(tuple(map(int, array.shape)), array.dtype.newbyteorder("="))

    def laid_out(self, array: Any, form: Form) -> Any:
        """A new object for a Dask array, whose views are taken as if it had `form`."""
        array = array.copy()
        self._forms[id(array)] = array, form
        return array

    def address(self, array: Any) -> int:
        if isinstance(array, np.ndarray):
            return super().address(array)
        self.is_in_use = True
        return _NOWHERE

    def allocate(self, form: Form) -> Any:
        if not self.is_in_use or 0 < form.size <= MOST_LOCAL_ELEMENTS:
            return super().allocate(form)
        return self.laid_out(da.zeros(form.shape, dtype=form.dtype), form)

    def readable(self, array: Any) -> Any:
        if isinstance(array, np.ndarray):
            return array
        if array.size > 1:
            raise _gathering(array)
        return np.asarray(array.compute())

    def writable(self, array: Any) -> Any:
        return array if isinstance(array, np.ndarray) else DaskArray.of(array, self)

    def computed(self, array: Any) -> Any:
        values = HOST.allocate(self.form_of(array))
        da.store(array, values, lock=False, scheduler="sync")
        return values

    def scalar(self, array: Any) -> Any:
        return super().scalar(array) if isinstance(array, np.ndarray) else array

    def is_in_one_piece(self, array: Any, form: Form, offset: int, axes: Sequence[int]) -> bool:
        if isinstance(array, np.ndarray):
            return True
        placement = place(self.form_of(array), form, offset)
        return placement is not None and all(
            blocks == 1 or not any(steps[axis] for axis in axes)
            for blocks, steps in zip(array.numblocks, placement.steps, strict=True)
        )

    def view(self, array: Any, form: Form, offset: int) -> Any:
        """A Dask array is a value, so its view is a lazy copy."""
        if isinstance(array, np.ndarray):
            return super().view(array, form, offset)
        if not form.size:
            return self.allocate(form)
        base = self.form_of(array)
        source = lazy_array("x", base.dtype, base.shape)
        target = lazy_array("view", form.dtype, form.shape)
        axes = new_axes(form.shape)
        at = indices(axes)
        inner = offset % base.dtype.itemsize
        placement = place(base, form, offset - inner)
        at_base = placement.at(at) if placement else unravel(base, form, offset - inner, at)
        element: Expr = load(source, at_base)
        if form.dtype != base.dtype:
            if not (placement and base.dtype.kind == "c" and base.dtype.char.lower() == form.dtype):
                raise refusal("the bytes of a Dask array are seen as another type", None)
            element = Apply("imag" if inner else "real", (element,), form.dtype)
        stage = Stage("", axes, (element,))
        program = Assignments((stage, Write(target, stage.point, stage)), {}, ())
        builder = GraphBuilder(self.submission, program, {source: Value(array, False)}, {}, ())
        builder.run(program.steps, frozenset([target]), {})
        return self.laid_out(builder.values[target].array, form)


class DaskArray(da.Array):  # type: ignore[misc]
    """What library code is given. Dask's operations take it, but nothing can gather or write it.

    Dask's errors show the name of the class.
    """

    _memory: DaskMemory | None = None

    @classmethod
    def of(cls, array: Any, memory: DaskMemory) -> DaskArray:
        lent = cls(array.dask, array.name, array.chunks, meta=array)
        lent._memory = memory
        return lent

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if self._memory and self._memory.is_open:
            if function is np.percentile and self.ndim == 1 and self.npartitions > 1:
                raise _differing("only estimates the percentiles of a vector")
            if function is np.pad and kwargs.get("reflect_type") == "odd":
                raise _differing("pads otherwise for reflect_type='odd'")
        result = super().__array_function__(function, types, args, kwargs)
        is_product = function in _PRODUCTS and kwargs.get("dtype") is None
        return _narrowed(result, args[: _PRODUCTS[function]]) if is_product else result

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "at":
            raise refusal(_UNFUSED_WRITE, None)
        result = super().__array_ufunc__(ufunc, method, *args, **kwargs)
        return _narrowed(result, args) if ufunc is np.matmul and not kwargs else result

    def __matmul__(self, other: Any) -> Any:
        return np.matmul(self, other)

    def dot(self, other: Any) -> Any:
        return np.dot(self, other)

    def __getitem__(self, key: Any) -> Any:
        for part in key if type(key) is tuple else (key,):
            if isinstance(part, da.Array) and part.dtype.kind in "iu" and part.ndim > 1:
                raise NotImplementedError("Dask lacks fancy indexing by an array of several axes")
        return super().__getitem__(key)

    def __dask_postcompute__(self) -> Any:
        if self._memory and self._memory.is_open and self.size > 1:
            raise _gathering(self)
        return super().__dask_postcompute__()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "dask" and self._memory and self._memory.is_open:
            raise refusal(_UNFUSED_WRITE, None)
        super().__setattr__(name, value)


def _narrowed(product: Any, operands: Sequence[Any]) -> Any:
    """Dask adds up a product's booleans and small integers in 64 bits, and NumPy does not."""
    if not isinstance(product, da.Array) or not all(
        isinstance(operand, str | da.Array | np.ndarray) for operand in operands
    ):
        return product
    return product.astype(np.result_type(*(x.dtype for x in operands if not isinstance(x, str))))


def _gathering(array: Any) -> FusejitError:
    return FusejitError(
        f"this would gather a Dask array of shape {array.shape} into memory, since the call has "
        "neither a kernel nor a lazy form in Dask. Move it out of the fused function and use "
        "map_blocks or map_overlap, or compute the array before passing it."
    )


def _differing(how: str) -> FusejitError:
    return FusejitError(
        f"this call has no kernel, and Dask's own would not give NumPy's answer: it {how}. "
        "Move it out of the fused function."
    )
