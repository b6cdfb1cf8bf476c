"""Operators on scalars, with Python's meaning for its own numbers and NumPy's for NumPy's.

Where Python would raise, or needs more than 64 bits, the region exits and Python does it itself.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fusejit.frontend.capture import integers
from fusejit.frontend.capture.choices import distributed, resolved
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.integers import bounds, guess
from fusejit.frontend.capture.values import (
    PYTHON_NUMBERS,
    Choice,
    Computed,
    Invariant,
    Refusal,
    Value,
    dtype_of,
    identity,
    is_constant,
    is_number,
    type_of,
)
from fusejit.host.program import BOOL, INT64, DType, Operand, Variable
from fusejit.scalars.exactness import is_exact_scalar
from fusejit.scalars.table import ops_of, supports

Function = Callable[..., Any]

FLOAT64, COMPLEX128 = np.dtype(np.float64), np.dtype(np.complex128)

# For each operator, its source and its ufunc.
OPERATORS: dict[Function, tuple[str, np.ufunc]] = {
    operator.add: ("{} + {}", np.add),
    operator.sub: ("{} - {}", np.subtract),
    operator.mul: ("{} * {}", np.multiply),
    operator.truediv: ("{} / {}", np.divide),
    operator.floordiv: ("{} // {}", np.floor_divide),
    operator.mod: ("{} % {}", np.remainder),
    operator.pow: ("{} ** {}", np.power),
    operator.lshift: ("{} << {}", np.left_shift),
    operator.rshift: ("{} >> {}", np.right_shift),
    operator.and_: ("{} & {}", np.bitwise_and),
    operator.or_: ("{} | {}", np.bitwise_or),
    operator.xor: ("{} ^ {}", np.bitwise_xor),
    operator.lt: ("{} < {}", np.less),
    operator.le: ("{} <= {}", np.less_equal),
    operator.gt: ("{} > {}", np.greater),
    operator.ge: ("{} >= {}", np.greater_equal),
    operator.eq: ("{} == {}", np.equal),
    operator.ne: ("{} != {}", np.not_equal),
    operator.neg: ("-{}", np.negative),
    operator.pos: ("+{}", np.positive),
    operator.invert: ("~{}", np.invert),
    abs: ("abs({})", np.absolute),
}
ORDERINGS = (operator.lt, operator.le, operator.gt, operator.ge)
COMPARISONS = (*ORDERINGS, operator.eq, operator.ne)

_SCALAR_SECONDS = 4e-8
_EXACT_IN_FLOAT = 1 << 53
_LONGEST_PRODUCT = 8


def on_numbers(
    c: Capture, function: Function, template: str, native: Function, *values: Value
) -> Value:
    """A pure function of scalars: folded, left to the guards, or else compiled by `native`."""
    values = tuple(c.loaded(resolved(c, value)) for value in values)
    if not all(map(is_number, values)):
        raise Refusal("it is not arithmetic on numbers")
    if any(isinstance(value, Choice) for value in values):
        return distributed(c, partial(on_numbers, c, function, template, native), values)
    c.spend(_SCALAR_SECONDS)
    if all(map(is_constant, values)):
        result = tried(function, *values)
        if all(id(value) in c.literals for value in values):
            c.literals.add(id(c.known.setdefault(object(), result)))
        return result
    if not any(isinstance(value, Computed) for value in values):
        found = c.guards.derive(template, *values)
        if function in (operator.pow, round):
            c.guards.assume("type({}) is {}", found, type(found.value))
        return found
    key = function, identity(values)
    if key not in c.known:
        result = native(c, *values)
        if isinstance(result, Computed) and not any(result is value for value in values):
            estimate = result.guess
            if (
                result.type is int
                and function in _GUESSED
                and all(type_of(v) is int for v in values)
            ):
                estimate = f"({template.format(*map(guess, values))})"
            origin = function, values
            result = Computed(result.type, result.variable, result.bounds, origin, estimate)
        c.known[key] = result
    return c.known[key]


_GUESSED = (operator.add, operator.sub, operator.mul, operator.neg, min, max)


def apply(c: Capture, function: Function, *values: Value) -> Value:
    """One of `OPERATORS`."""
    return on_numbers(c, function, OPERATORS[function][0], partial(_operate, function), *values)


def tried(function: Function, *args: Any, **kwargs: Any) -> Any:
    """The result of a call on constants. If it raises, Python is left to raise that."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        raise Refusal(f"it raises {type(error).__name__}") from None


def sample(number: Value) -> Any:
    """A number to ask Python about the type of a result."""
    return number if is_constant(number) else type_of(number)(1)


def truth(c: Capture, number: Value) -> Value:
    if type_of(number) is bool:
        return number
    return on_numbers(c, bool, "bool({})", lambda c, x: Computed(bool, cast(c, x, BOOL)), number)  # type: ignore[arg-type]


def require(c: Capture, condition: Value, reason: str = "it raises an error") -> None:
    """Exit unless a condition holds."""
    condition = truth(c, condition)
    if isinstance(condition, Computed):
        return c.guard(condition.variable)
    if isinstance(condition, Invariant):
        c.guards.assume("{}" if condition.value else "not {}", condition)
    if not integers.hint(condition):
        raise Refusal(reason)
    return None


def require_between(c: Capture, number: Value, least: int, most: int) -> None:
    low, high = bounds(c, number)
    if low < least:
        require(c, apply(c, operator.ge, number, least))
    if high > most:
        require(c, apply(c, operator.le, number, most))


def cast(c: Capture, number: Value, dtype: DType) -> Operand:
    """As C converts it, with no check."""
    if type(number) is int and dtype.kind != "i":
        constant: np.generic = tried(dtype.type, number)
        return constant
    operand = c.operand(number)
    if operand.dtype == dtype:
        return operand
    if type_of(number) is int and dtype.kind in "fc" and dtype != FLOAT64:
        operand = c.compute("cast", FLOAT64, operand)
    return c.compute("cast", dtype, operand)


def promoted(c: Capture, number: Value, dtype: DType) -> Operand:
    """An operand of a ufunc, which refuses a Python integer that does not fit."""
    if type_of(number) is int and dtype.kind in "iu" and not is_constant(number):
        limits = np.iinfo(dtype)
        require_between(c, number, limits.min, min(limits.max, (1 << 63) - 1))
    return tried(dtype.type, number) if is_constant(number) else cast(c, number, dtype)


def promotion_kind(number: Value) -> Any:
    kind = type_of(number)
    return kind if kind in (int, float, complex) else np.dtype(kind)


def ufunc_loop(ufunc: np.ufunc, kinds: Sequence[Any]) -> tuple[str, tuple[DType, ...], DType]:
    """The table's operation, and the dtypes of its operands and of its result."""
    names = ops_of(ufunc)
    if len(names) != 1 or len(kinds) != ufunc.nin:
        raise Refusal(f"there is no native form of {ufunc.__name__}")
    *dtypes, result = tried(ufunc.resolve_dtypes, (*kinds, None))
    if not supports(names[0], dtypes):
        raise Refusal(f"there is no native form of {ufunc.__name__} for {dtypes[0]}")
    return names[0], tuple(dtypes), result


def call_ufunc(ufunc: np.ufunc, c: Capture, *values: Value) -> Computed:
    """On numbers of which none is a choice."""
    kinds = list(map(promotion_kind, values))
    if ufunc in _COMPARING and all(dtype_of(type_of(v)).kind in "biu" for v in values):
        # NumPy compares integers with Python's of any size.
        kinds = [INT64 if kind is int else kind for kind in kinds]
    op, dtypes, result = ufunc_loop(ufunc, kinds)
    if op == "power" and result.kind == "i":
        require_between(c, values[1], 0, 1 << 64)
    c.findings.is_exact &= is_exact_scalar(op, dtypes[0])
    operands = [promoted(c, *pair) for pair in zip(values, dtypes, strict=True)]
    return Computed(result.type, c.compute(op, result, *operands))


_COMPARING = [OPERATORS[function][1] for function in COMPARISONS]


def _operate(function: Function, c: Capture, *values: Value) -> Value:
    kind = type(tried(function, *map(sample, values)))
    kinds = {dtype_of(type_of(value)).kind for value in values}
    if kind not in PYTHON_NUMBERS:
        return _numpy(c, function, values, kind)
    if "c" in kinds:
        return _complex(c, function, values, kind)
    if "f" in kinds or kind is float:
        return _float(c, function, values, kind)
    return _integer(c, function, values, kind)


def _numpy(c: Capture, function: Function, values: Sequence[Value], kind: type) -> Value:
    """Operators on scalars have code of their own in NumPy, which calls the C library."""
    dtype = np.dtype(kind)
    if function is operator.pow and dtype.kind == "f" and dtype.itemsize > 2:
        # If it must convert both, NumPy calls the ufunc, which has a formula of its own.
        c.findings.is_exact &= kind in map(type_of, values)
        return Computed(kind, _power(c, *(promoted(c, value, dtype) for value in values)))
    if function is operator.mul and dtype.kind == "c":
        return Computed(kind, _product(c, *(promoted(c, value, dtype) for value in values)))
    if function is abs and np.dtype(type_of(values[0])).kind == "c":
        return Computed(kind, c.compute("c.hypot", dtype, *_parts(c, c.operand(values[0]))))
    result = call_ufunc(OPERATORS[function][1], c, *values)
    if result.variable.dtype != dtype:
        raise Refusal("NumPy's operator and its ufunc differ in type here")
    return Computed(kind, result.variable)


def _integer(c: Capture, function: Function, values: Sequence[Value], kind: type) -> Value:
    op = ops_of(OPERATORS[function][1])[0]
    if function is operator.pow:
        return _integer_power(c, *values)
    if kind is bool and function not in COMPARISONS:
        return Computed(bool, c.compute(op, BOOL, *map(c.operand, values)))
    operands = [cast(c, value, INT64) for value in values]
    ranges = [bounds(c, value) for value in values]
    if function in COMPARISONS:
        outcomes = {function(x, y) for x in ranges[0] for y in ranges[1]}
        is_decided = function in ORDERINGS and len(outcomes) == 1
        return outcomes.pop() if is_decided else Computed(bool, c.compute(op, BOOL, *operands))
    if len(values) == 1:
        require_between(c, values[0], 1 - (1 << 63), 1 << 63)
        least, most = ranges[0]
        found = {"invert": (~most, ~least), "negative": (-most, -least), "positive": (least, most)}
        limits = found.get(op, (0, max(-least, most)))
        return Computed(
            int, c.compute(op, INT64, *operands), limits if integers.fits(limits) else None
        )
    if function in (operator.floordiv, operator.mod) and ranges[1][0] <= 0 <= ranges[1][1]:
        require(c, apply(c, operator.ne, values[1], 0))
    if function in (operator.lshift, operator.rshift):
        require_between(c, values[1], 0, 1 << 63)
    within, is_linear = (
        integers.result_bounds(function, *ranges),
        op in ("add", "subtract", "multiply"),
    )
    if within is not None and integers.fits(within):
        return Computed(int, c.compute(op, INT64, *operands, is_bounded=is_linear), within)
    result = c.compute(op, INT64, *operands)
    if is_linear:
        c.guard(c.compute(f"{op}_fits", BOOL, *operands))
    elif function is operator.lshift:
        require_between(c, values[1], 0, 63)
        restored = c.compute("right_shift", INT64, result, operands[1])
        c.guard(c.compute("equal", BOOL, restored, operands[0]))
    elif function is operator.floordiv and ranges[1][0] < 0:
        require_between(c, values[0], 1 - (1 << 63), 1 << 63)
    return Computed(int, result)


def _integer_power(c: Capture, base: Value, exponent: Value) -> Value:
    if type(exponent) is int and exponent <= _LONGEST_PRODUCT:
        product: Value = 1
        for _ in range(exponent):
            product = apply(c, operator.mul, product, base)
        return product
    require_between(c, exponent, 0, 1 << 63)
    rough = c.compute("c.pow", FLOAT64, cast(c, base, FLOAT64), cast(c, exponent, FLOAT64))
    c.guard(c.compute("less", BOOL, c.compute("absolute", FLOAT64, rough), np.float64(2.0**62)))
    return Computed(int, c.compute("power", INT64, cast(c, base, INT64), cast(c, exponent, INT64)))


def _float(c: Capture, function: Function, values: Sequence[Value], kind: type) -> Value:
    whole = [value for value in values if type_of(value) in (int, bool)]
    if function in COMPARISONS or (function is operator.truediv and len(whole) == 2):
        # Python does these without rounding the integers first.
        for value in whole:
            require_between(c, value, -_EXACT_IN_FLOAT, _EXACT_IN_FLOAT)
    if function in (operator.truediv, operator.floordiv, operator.mod):
        require(c, apply(c, operator.ne, values[1], 0))
    operands = [cast(c, value, FLOAT64) for value in values]
    if function is operator.pow:
        return Computed(float, finite(c, _power(c, *operands)))
    return Computed(kind, c.compute(ops_of(OPERATORS[function][1])[0], dtype_of(kind), *operands))


def finite(c: Capture, result: Variable) -> Variable:
    """Exit unless it is finite. Python raises for some such results, and is left to tell which."""
    c.guard(c.compute("isfinite", BOOL, result))
    return result


def _power(c: Capture, base: Operand, exponent: Operand) -> Variable:
    if not isinstance(exponent, Variable) and exponent == 2 and base.dtype == FLOAT64:
        return c.compute("pow_2", FLOAT64, base)
    return c.compute("c.pow", base.dtype, base, exponent)


def _complex(c: Capture, function: Function, values: Sequence[Value], kind: type) -> Value:
    are_real = [dtype_of(type_of(value)).kind != "c" for value in values]
    if sys.version_info >= (3, 14) and any(are_real) and function in _ON_PARTS:
        return Computed(complex, _with_real(c, function, values, are_real[0]))
    operands = [cast(c, value, COMPLEX128) for value in values]
    if function is operator.mul:
        product = _product(c, *operands)
        # From 3.14 on, Python mends a product whose parts both come out as NaN.
        return Computed(complex, finite(c, product) if sys.version_info >= (3, 14) else product)
    if function is abs:
        return Computed(float, finite(c, c.compute("c.hypot", FLOAT64, *_parts(c, operands[0]))))
    if function is operator.truediv:
        require(c, apply(c, operator.ne, values[1], 0j))
        return Computed(complex, finite(c, _quotient(c, *operands)))
    if function is operator.pow:
        return Computed(complex, finite(c, _complex_power(c, operands[0], values[1])))
    return Computed(kind, c.compute(ops_of(OPERATORS[function][1])[0], dtype_of(kind), *operands))


_ON_PARTS = (operator.add, operator.sub, operator.mul, operator.truediv)


def _with_real(c: Capture, function: Function, values: Sequence[Value], is_first: bool) -> Variable:
    """From 3.14 on, Python does not make a real operand complex, which shows in signs of 0."""
    number, z = values if is_first else values[::-1]
    x, (p, q) = cast(c, number, FLOAT64), _parts(c, c.operand(z))
    operate = partial(c.compute, ops_of(OPERATORS[function][1])[0], FLOAT64)
    if function is operator.truediv:
        if is_first:
            # A zero among the parts may come out with another sign than from a complex dividend.
            quotient = finite(c, _quotient(c, cast(c, number, COMPLEX128), c.operand(z)))
            for part in _parts(c, quotient):
                c.guard(c.compute("not_equal", BOOL, part, np.float64(0)))
            return quotient
        require(c, apply(c, operator.ne, number, 0))
    if function in (operator.mul, operator.truediv):
        q = operate(q, x)
    elif function is operator.sub and is_first:
        q = c.compute("negative", FLOAT64, q)
    return c.compute("complex", COMPLEX128, operate(x, p) if is_first else operate(p, x), q)


def _parts(c: Capture, z: Operand) -> tuple[Variable, Variable]:
    dtype = np.dtype(z.dtype.char.lower())
    return c.compute("real", dtype, z), c.compute("imag", dtype, z)


def _real_operations(c: Capture, dtype: DType) -> list[Callable[..., Variable]]:
    return [partial(c.compute, op, dtype) for op in ("add", "subtract", "multiply", "divide")]


def _product(c: Capture, x: Operand, y: Operand) -> Variable:
    (a, b), (p, q) = _parts(c, x), _parts(c, y)
    add, subtract, times, _ = _real_operations(c, a.dtype)
    return c.compute(
        "complex", x.dtype, subtract(times(a, p), times(b, q)), add(times(a, q), times(b, p))
    )


def _quotient(c: Capture, x: Operand, y: Operand) -> Variable:
    """Smith's method, as Python has it."""
    (a, b), (p, q) = _parts(c, x), _parts(c, y)
    add, subtract, times, over = _real_operations(c, FLOAT64)
    sizes = (c.compute("absolute", FLOAT64, part) for part in (p, q))
    pick = partial(c.compute, "where", FLOAT64, c.compute("greater_equal", BOOL, *sizes))
    large, small = pick(p, q), pick(q, p)
    ratio = over(small, large)
    scale = add(large, times(small, ratio))
    real = add(pick(a, b), times(pick(b, a), ratio))
    imag = pick(subtract(b, times(a, ratio)), subtract(times(b, ratio), a))
    return c.compute("complex", COMPLEX128, over(real, scale), over(imag, scale))


def _complex_power(c: Capture, base: Operand, exponent: Value) -> Variable:
    """By repeated squaring from 1, as Python does for small whole exponents."""
    exponent = integers.fixed(c, exponent)
    if type(exponent) is not int or not 1 <= exponent <= 100:
        raise Refusal("there is no native form of this complex power")
    result: Any = np.complex128(1)
    while exponent:
        result = _product(c, result, base) if exponent & 1 else result
        base, exponent = _product(c, base, base), exponent >> 1
    found: Variable = result
    return found
