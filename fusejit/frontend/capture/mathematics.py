"""Functions of scalars: `math`, `cmath`, ufuncs, and the builtins that choose or round."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fusejit.frontend.capture import integers
from fusejit.frontend.capture.arithmetic import (
    COMPLEX128,
    FLOAT64,
    apply,
    call_ufunc,
    cast,
    finite,
    on_numbers,
    truth,
)
from fusejit.frontend.capture.choices import select
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import as_index, converted
from fusejit.frontend.capture.values import Computed, Refusal, Value, dtype_of, type_of
from fusejit.host.program import BOOL, INT64

Native = Callable[..., Value]

# Python calls the C library for these, so the same call gives the same bits.
_IN_C = (
    *("exp", "exp2", "expm1", "log2", "log10", "log1p", "pow", "cbrt", "fmod", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
_UFUNC_SECONDS = 3e-7


def _reals(c: Capture, values: tuple[Value, ...]) -> list[Any]:
    if any(dtype_of(type_of(value)).kind == "c" for value in values):
        raise Refusal("it needs a real number")
    return [cast(c, value, FLOAT64) for value in values]


def _real(op: str, arity: int, c: Capture, *values: Value) -> Value:
    if len(values) != arity:
        raise Refusal("there is no native form for these arguments")
    kind = bool if op.startswith("is") else float
    result = c.compute(op, dtype_of(kind), *_reals(c, values))
    return Computed(kind, finite(c, result) if op.startswith(("c.", "sqrt")) else result)


def _logarithm(c: Capture, x: Value, *base: Value) -> Value:
    if base:
        return apply(c, operator.truediv, _logarithm(c, x), _logarithm(c, *base))
    return _real("c.log", 1, c, x)


def _hypot(c: Capture, *values: Value) -> Value:
    # Python has a method of its own, which may round otherwise.
    c.findings.is_exact = False
    return _real("c.hypot", 2, c, *values)


def _rounded(op: str, c: Capture, x: Value, *digits: Value) -> Value:
    if digits or (op in ("trunc", "rint") and type_of(x) is np.bool_):
        raise Refusal("there is no native form for these arguments")
    if type_of(x) in (int, bool):
        return converted(c, int, x)
    if dtype_of(type_of(x)).kind in "iu" and op == "rint":
        return converted(c, int, x)
    if op == "trunc" and not issubclass(type_of(x), float):
        raise Refusal("it raises TypeError")
    return converted(c, int, _real(op, 1, c, x))


def _scaled(factor: float, c: Capture, x: Value) -> Value:
    return apply(c, operator.mul, converted(c, float, x), factor)


def _gcd(c: Capture, *values: Value) -> Value:
    if len(values) != 2:
        raise Refusal("there is no native form for these arguments")
    sizes = (c.operand(apply(c, abs, as_index(c, value))) for value in values)
    return Computed(int, c.compute("gcd", INT64, *sizes), (0, (1 << 63) - 1))


def _analytic(op: str, c: Capture, *values: Value) -> Value:
    if len(values) != 1:
        raise Refusal("there is no native form for these arguments")
    c.findings.is_exact = False
    return Computed(complex, finite(c, c.compute(op, COMPLEX128, cast(c, values[0], COMPLEX128))))


def _phase(c: Capture, z: Value) -> Value:
    parts = (c.compute(part, FLOAT64, cast(c, z, COMPLEX128)) for part in ("imag", "real"))
    return Computed(float, finite(c, c.compute("c.atan2", FLOAT64, *parts)))


def _complex(c: Capture, *values: Value) -> Value:
    if len(values) == 1:
        return converted(c, complex, values[0])
    return Computed(complex, c.compute("complex", COMPLEX128, *_reals(c, values)))


def _unknown(c: Capture, *values: Value) -> Value:
    raise Refusal("there is no native form of this function")


_NATIVE: dict[object, Native] = {
    **{
        getattr(math, n): partial(_real, f"c.{n}", 1 + (n in ("pow", "fmod", "atan2")))
        for n in _IN_C
    },
    **{
        getattr(math, n): partial(_real, n, 1)
        for n in ("sqrt", "fabs", "isnan", "isinf", "isfinite")
    },
    **{getattr(math, name): partial(_rounded, name) for name in ("floor", "ceil", "trunc")},
    **{
        getattr(cmath, n): partial(_analytic, n)
        for n in ("exp", "log", "sqrt", "sin", "cos", "tanh")
    },
    math.copysign: partial(_real, "copysign", 2),
    math.log: _logarithm,
    math.hypot: _hypot,
    math.gcd: _gcd,
    math.radians: partial(_scaled, math.pi / 180),
    math.degrees: partial(_scaled, 180 / math.pi),
    cmath.phase: _phase,
    round: partial(_rounded, "rint"),
    complex: _complex,
}
# These give several numbers.
_NOT_SCALAR = (math.frexp, math.modf, cmath.polar)


def is_mathematical(function: Any) -> bool:
    is_own = getattr(function, "__module__", None) in ("math", "cmath")
    return function in _NATIVE or (is_own and function not in _NOT_SCALAR)


def call_mathematical(c: Capture, function: Any, *values: Value) -> Value:
    module = "" if function in (round, complex) else f"{function.__module__}."
    template = f"{module}{function.__name__}({', '.join(['{}'] * len(values))})"
    return on_numbers(c, function, template, _NATIVE.get(function, _unknown), *values)


def scalar_ufunc(c: Capture, ufunc: np.ufunc, *values: Value) -> Value:
    if ufunc.nout != 1 or len(values) != ufunc.nin:
        raise Refusal("there is no native form for these arguments")
    c.spend(_UFUNC_SECONDS)
    template = f"{c.guards.spell(ufunc)}({', '.join(['{}'] * len(values))})"
    return on_numbers(c, ufunc, template, partial(call_ufunc, ufunc), *values)


def choose(c: Capture, condition: Value, then: Value, otherwise: Value) -> Value:
    """`then if condition else otherwise`, of two numbers that have been worked out."""
    condition = truth(c, condition)
    if type(condition) is bool:
        return then if condition else otherwise
    then, otherwise, test = c.loaded(then), c.loaded(otherwise), c.operand(condition)
    kind = type_of(then)
    if kind is not type_of(otherwise) or not issubclass(kind, (int, float, complex, np.generic)):
        return select(c, [(test, lambda: then), (test, lambda: otherwise)])
    chosen = c.compute("where", dtype_of(kind), test, c.operand(then), c.operand(otherwise))
    if kind is not int:
        return Computed(kind, chosen)
    (a, b), (p, q) = integers.bounds(c, then), integers.bounds(c, otherwise)
    return Computed(int, chosen, (min(a, p), max(b, q)), guess=integers.guess(otherwise))


def extremum(c: Capture, function: Any, a: Value, b: Value) -> Value:
    """`min(a, b)` or `max(a, b)`, which keep the first unless the second beats it."""
    if type_of(a) is int and type_of(b) is int:
        return on_numbers(
            c, function, f"{function.__name__}({{}}, {{}})", partial(_extreme, function), a, b
        )
    return choose(c, apply(c, operator.lt if function is min else operator.gt, b, a), b, a)


def _extreme(function: Any, c: Capture, a: Value, b: Value) -> Value:
    limits = integers.result_bounds(function, integers.bounds(c, a), integers.bounds(c, b))
    op = "minimum" if function is min else "maximum"
    return Computed(int, c.compute(op, INT64, c.operand(a), c.operand(b)), limits)


def negation(c: Capture, condition: Value) -> Value:
    """`not condition`, of a Python bool."""
    return on_numbers(
        c,
        operator.not_,
        "not {}",
        lambda c, x: Computed(bool, c.compute("logical_not", BOOL, x.variable)),
        condition,
    )
