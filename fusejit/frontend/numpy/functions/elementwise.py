"""Ufuncs and `np.where`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import (
    Recorded,
    RecordedScalar,
    Unrecordable,
    kind_for,
    new_array,
    view_of,
)
from fusejit.frontend.numpy.dispatch import NO_KERNEL, SHAPE_FROM_DATA, records
from fusejit.frontend.numpy.functions.copies import assign, copy_of
from fusejit.frontend.numpy.functions.operands import (
    as_array,
    is_number,
    kernel_dtype,
    number,
    peek,
    writable,
)
from fusejit.frontend.numpy.library import plain
from fusejit.frontend.numpy.nesting import map_leaves
from fusejit.frontend.numpy.selection import Selection, coordinates_where, is_unresolved, spread_out
from fusejit.frontend.tape.deduction import contents, is_constant, is_deducible
from fusejit.frontend.tape.forms import Form, Shape, common_order, common_shape, dense, order_like
from fusejit.frontend.tape.operations import COPY, UNSET, Elementwise
from fusejit.frontend.tape.ops import Number, Operand, View
from fusejit.frontend.tape.session import MAX_STREAK, Session
from fusejit.immutable import immutable
from fusejit.ir.expr import BOOL, DType
from fusejit.scalars import cost, ops_of, supports

# How an argument takes part in promotion: an array, a NumPy scalar, or a weak Python number.
Kind = Form | DType | type

COMPARING = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
# Exponents for which NumPy, or a kernel, does something other than call `pow`.
_SPECIAL_EXPONENTS = (-1, 0, 0.5, 1, 2)
_MAX_LITERAL_EXPONENT = 8
# A whole power is a few multiplications, not a call of `pow`.
_ADDS_IN_WHOLE_POWER = 8
_POWER_MAY_FAIL = "an integer power raises an error if an exponent is negative"


@immutable
class _Plan:
    """An operation and the form of its result, for each output of a function."""

    operations: tuple[Elementwise, ...]
    forms: tuple[Form, ...]


def compute(
    session: Session,
    function: Any,
    args: Sequence[Any],
    out: Recorded | None = None,
    options: tuple[Any, str, str] = (None, "same_kind", "K"),
) -> Any:
    """Record a ufunc or `np.where`. `options` are its dtype, casting and order."""
    values: list[Any] = []
    kinds: list[Kind] = []
    for arg in args:
        kind = type(arg)
        if kind is Recorded or kind is RecordedScalar:
            arg = view_of(session, arg)
            kinds.append(arg.form)
        elif kind is float or kind is int:
            kinds.append(kind)
        elif is_number(arg):
            kinds.append(_kind_of_number(arg))
        elif kind is Selection and not is_unresolved(arg):
            arg = view_of(session, arg)
            kinds.append(arg.form)
        else:
            return _compute_converted(session, function, args, out, options)
        values.append(arg)
    target = None if out is None else writable(session, out)
    plan = _plan(function, options, target and target.form, *kinds)
    if session.streak > MAX_STREAK and not plan.forms[0].shape and _are_scalars(kinds):
        session.leave_elements_to_numpy()
        raise Unrecordable("it is arithmetic on scalars")
    operation = plan.operations[0]
    try:
        operands: list[Operand] = [
            value if type(value) is View else number(session, value, dtype)
            for value, dtype in zip(values, operation.arg_dtypes, strict=True)
        ]
    except OverflowError:
        if function not in COMPARING:
            raise
        # NumPy compares integers with Python ints of any size.
        wide = [np.int64(plain(arg)) if is_number(arg) else arg for arg in args]
        return compute(session, function, wide, out, options)
    if operation.op == "power":
        operands[1] = _exponent(session, operands[1], operation.dtype)
    if target:
        session.add(operation, target, operands)
        return out
    kind = Recorded if function is np.where else kind_for(plan.forms[0].shape)
    if len(plan.forms) == 1:
        return new_array(session, operation, plan.forms[0], operands, kind)
    pairs = zip(plan.operations, plan.forms, strict=True)
    return tuple([new_array(session, each, form, operands, kind) for each, form in pairs])


def _compute_converted(
    session: Session, function: Any, args: Sequence[Any], out: Recorded | None, options: Any
) -> Any:
    """`compute`, for arguments that include lists, plain arrays or selections by a mask."""
    args = [arg if is_number(arg) else as_array(session, arg) for arg in args]
    selection = next(filter(is_unresolved, args), None)
    if selection is not None and (out is None or is_unresolved(out)):
        mask = selection._mask
        spread = spread_out(session, [*args, *([] if out is None else [out])], mask)
        is_rare = mask.is_too_rare_for(session, _adds(function, args, selection.dtype))
        if spread is not None and not (is_rare or _can_fail(function, args)):
            if out is not None:
                compute(session, function, spread[:-1], spread[-1], options)
                return out
            result = compute(session, function, spread, None, options)
            return map_leaves(result, lambda values: Selection(session, values, mask))
    for arg in filter(is_unresolved, args):
        view_of(session, arg)
    return compute(session, function, args, out, options)


def _adds(function: Any, args: Sequence[Any], dtype: DType) -> int:
    """The cost of one element, in additions."""
    if function is np.power and type(args[1]) is int:
        return _ADDS_IN_WHOLE_POWER
    return sum(cost(op, dtype) for op in ops_of(function))


def _can_fail(function: Any, args: Sequence[Any]) -> bool:
    """Whether elements that a mask leaves out could raise an error."""
    return function is np.power and not is_number(args[1]) and args[1].dtype.kind == "i"


def _are_scalars(kinds: Sequence[Kind]) -> bool:
    return not any(isinstance(kind, Form) and kind.shape for kind in kinds)


def _kind_of_number(value: Any) -> Kind:
    value = peek(value)
    return type(value) if type(value) in (int, float, complex) else np.result_type(value)


@lru_cache(maxsize=8192, typed=True)
def _plan(function: Any, options: tuple[Any, str, str], target: Form | None, *kinds: Kind) -> _Plan:
    dtype, casting, order = options
    shape, axes = _layout(order, *[kind for kind in kinds if isinstance(kind, Form)])
    if target and target.shape != shape:
        dense(shape, BOOL).broadcast(target.shape)
    types = [kind.dtype if isinstance(kind, Form) else kind for kind in kinds]
    operations = _operations(function, target.dtype if target else None, dtype, casting, *types)
    return _Plan(operations, tuple([dense(shape, each.dtype, axes) for each in operations]))


def _layout(order: str, *arrays: Form) -> tuple[Shape, Sequence[int]]:
    """The shape of a result, and its axes from the slowest to the fastest."""
    shape = common_shape([form.shape for form in arrays])
    if order == "K":
        return shape, common_order(arrays, shape)
    if order == "A":
        order = "F" if all(form.is_f_contiguous for form in arrays) else "C"
    return shape, order_like(dense(shape, BOOL), order)


@lru_cache(maxsize=1024, typed=True)
def _operations(
    function: Any, out: DType | None, dtype: Any, casting: str, *kinds: DType | type
) -> tuple[Elementwise, ...]:
    types = [kind if isinstance(kind, type) else kernel_dtype(kind) for kind in kinds]
    names, loop = _loop(function, types, out, dtype, casting)
    arg_dtypes, results = loop[: len(kinds)], loop[len(kinds) :]
    if not names or not all(supports(name, arg_dtypes) for name in names):
        raise Unrecordable(NO_KERNEL if not names else f"there is no kernel for {arg_dtypes[0]}")
    return tuple(
        Elementwise(name, arg_dtypes, result, function, output)
        for output, (name, result) in enumerate(zip(names, results, strict=True))
    )


def _loop(
    function: Any, types: Sequence[Any], out: DType | None, dtype: Any, casting: str
) -> tuple[tuple[str, ...], tuple[DType, ...]]:
    """The scalar table's names for a function, and the dtypes of its arguments and results."""
    if function is np.where:
        common = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in types[1:]))
        return ("where",), (BOOL, common, common, common)
    if not ops_of(function):
        raise Unrecordable(NO_KERNEL)
    signature = (*[None] * function.nin, *[dtype] * function.nout)
    outs = (out, *[None] * (function.nout - 1))
    loop = function.resolve_dtypes((*types, *outs), signature=signature, casting=casting)
    return ops_of(function), tuple(map(kernel_dtype, loop))


def _exponent(session: Session, exponent: Operand, dtype: DType) -> Operand:
    """Raises where NumPy would, and compiles in the exponents that change the operation."""
    if isinstance(exponent, View):
        if dtype.kind == "i" and exponent.form.dtype.kind == "i":
            is_known = is_deducible(session, exponent)
            if not is_known or (contents(session, exponent) < 0).any():
                raise Unrecordable(_POWER_MAY_FAIL)
        return exponent
    value = plain(exponent.origin)
    if dtype.kind == "i" and value < 0:
        raise ValueError("negative integer power")
    is_small = isinstance(value, int) and abs(value) <= _MAX_LITERAL_EXPONENT
    is_literal = exponent.is_literal or is_small or value in _SPECIAL_EXPONENTS
    return Number(exponent.value, is_literal, value)


@records(np.ufunc.__call__)
def call_ufunc(
    ufunc: Any,
    session: Session,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
    order: str | None = "K",
    subok: bool = True,
) -> Any:
    if casting == "no" and any(isinstance(a, np.ndarray) and not a.dtype.isnative for a in args):
        raise TypeError("a change of byte order is a cast")
    options = (None if dtype is None else kernel_dtype(dtype), casting, (order or "K").upper())
    if out is None:
        if where is not True and (_can_fail(ufunc, args) or np.shape(where) != np.shape(args[0])):
            raise Unrecordable("there is no kernel for this where= without out=")
        return compute(session, ufunc, args, None, options)
    outs = out if type(out) is tuple else (out,)
    targets = [None if given is None else _as_target(session, given) for given in outs]
    if where is True and len(outs) == 1:
        compute(session, ufunc, args, targets[0], options)
        return outs[0]
    if _can_fail(ufunc, args):
        raise Unrecordable(_POWER_MAY_FAIL)
    computed = compute(session, ufunc, args, None, options)
    results = computed if len(outs) > 1 else (computed,)
    pairs = [(t, result) for t, result in zip(targets, results, strict=True) if t is not None]
    for target, result in pairs:
        writable(session, target)
        view_of(session, result).form.broadcast(target.shape)
        if not np.can_cast(result.dtype, target.dtype, casting):  # type: ignore[arg-type]
            raise TypeError("the result cannot be cast")
    for target, result in pairs:
        assign_where(session, target, result, where)
    returned = tuple(r if given is None else given for given, r in zip(outs, results, strict=True))
    return returned if len(outs) > 1 else returned[0]


def _as_target(session: Session, out: Any) -> Recorded:
    if not isinstance(out, np.ndarray):
        raise TypeError("out= must be an array")
    return as_array(session, out)


def assign_where(session: Session, target: Recorded, value: Any, mask: Any) -> None:
    """`target[...] = value` where `mask` is true."""
    if mask is True:
        return assign(session, target, value)
    view, mask = writable(session, target), as_array(session, mask)
    if mask.dtype != BOOL:
        raise TypeError("the mask is not boolean")
    view_of(session, mask).form.broadcast(view.form.shape)
    if not is_number(value):
        value = as_array(session, value)
    shape = () if is_number(value) else value.shape[max(0, value.ndim - target.ndim) :]
    dense(shape, BOOL).broadcast(view.form.shape)
    dtype = kernel_dtype(view.form.dtype)
    if is_number(value) or value.dtype != dtype or value.shape != shape:
        converted = new_array(session, UNSET, dense(shape, dtype), [])
        assign(session, converted, value)
        value = converted
    maker = session.pending.maker(view.buffer)
    if maker and maker.operation is UNSET:
        # The elements that stay are read, so they need a value.
        session.add(COPY, view.buffer.whole, [number(session, 0, view.buffer.form.dtype, True)])
    compute(session, np.where, (mask, value, target), target)


@records(np.nonzero, np.ndarray.nonzero)
def nonzero(session: Session, a: Any) -> Any:
    a = as_array(session, a)
    if (
        session.memory.is_lazy
        or not (a.ndim and a.size)
        or is_constant(session, view_of(session, a))
    ):
        raise Unrecordable(SHAPE_FROM_DATA)
    return coordinates_where(session, a if a.dtype == BOOL else copy_of(session, a, BOOL))


@records(np.where)
def where(session: Session, *args: Any) -> Any:
    if len(args) == 1:
        return nonzero(session, *args)
    if len(args) != 3:
        raise ValueError("both choices are needed")
    return compute(session, np.where, args)
