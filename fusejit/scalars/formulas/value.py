"""Numbers whose operators emit instructions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from fusejit.immutable import immutable
from fusejit.ir.expr import BOOL, DType

Operand: TypeAlias = "Value | float"


class Instructions(Protocol):
    """What formulas are written in. `emitter.Emitter` gives each its LLVM form."""

    @property
    def on_gpu(self) -> bool: ...
    def constant(self, number: float, dtype: DType) -> Value: ...
    def instruction(self, name: str, a: Value, b: Value) -> Value: ...
    def arithmetic(self, name: str, a: Value, b: Value, flags: Sequence[str] = ()) -> Value: ...
    def compare(self, symbol: str, a: Value, b: Value) -> Value: ...
    def select(self, condition: Value, a: Value, b: Value) -> Value: ...
    def convert(self, name: str, x: Value, dtype: DType) -> Value: ...
    def float_to_integer(self, x: Value, dtype: DType) -> Value: ...
    def ptx(self, instruction: str, constraints: str, x: Value, dtype: DType) -> Value: ...
    def intrinsic(self, name: str, *args: Value, flags: Sequence[str] = ()) -> Value: ...
    def standard(self, name: str, *args: Value) -> Value: ...
    def repeat_until_zero(
        self, step: Callable[..., Sequence[Value]], *start: Value
    ) -> Sequence[Value]: ...
    def with_fallback(
        self,
        name: str,
        usual: Callable[..., tuple[Value, Value]],
        rare: Callable[..., Value],
        *args: Value,
    ) -> Value: ...


def _arithmetic(integer: str, real: str) -> Callable[[Value, Operand], Value]:
    def method(a: Value, b: Operand) -> Value:
        if a.dtype.kind == "f":
            return a.emitter.arithmetic(real, a, a.like(b))
        return a.emitter.instruction(integer, a, a.like(b))

    return method


def _by_sign(signed: str, unsigned: str) -> Callable[[Value, Operand], Value]:
    return lambda a, b: a.emitter.instruction(signed if a.signed else unsigned, a, a.like(b))


def _bitwise(name: str) -> Callable[[Value, Operand], Value]:
    return _by_sign(name, name)


def _comparison(symbol: str) -> Callable[[Value, Operand], Value]:
    return lambda a, b: a.emitter.compare(symbol, a, a.like(b))


@immutable(eq=False)
class Value:
    """A boolean, integer or float in a kernel. Python numbers beside it take its type.

    The operators are the machine's: `//` and `%` truncate and need a safe divisor, and a shift
    needs a count below the width.
    """

    emitter: Instructions
    llvm: Any
    dtype: DType

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __sub__ = _arithmetic("sub", "fsub")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __floordiv__ = _by_sign("sdiv", "udiv")
    __mod__ = _by_sign("srem", "urem")
    __rshift__ = _by_sign("ashr", "lshr")
    __lshift__ = _bitwise("shl")
    __and__ = _bitwise("and_")
    __or__ = _bitwise("or_")
    __xor__ = _bitwise("xor")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    equals = _comparison("==")
    differs = _comparison("!=")

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __truediv__(self, other: Operand) -> Value:
        return self.emitter.arithmetic("fdiv", self, self.like(other))

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        if self.dtype.kind == "f":
            # NVVM's dialect of LLVM has no `fneg`.
            return self.emitter.instruction("fsub", self.like(-0.0), self)
        return 0 - self

    def __invert__(self) -> Value:
        return self ^ (True if self.dtype == BOOL else -1)

    def __abs__(self) -> Value:
        if self.dtype.kind == "f":
            return standard("fabs", self)
        return where(self < 0, -self, self) if self.signed else self

    def __bool__(self) -> bool:
        raise TypeError("a Value is known only when the kernel runs; choose with where()")

    @property
    def signed(self) -> bool:
        return self.dtype.kind == "i"

    @property
    def info(self) -> np.finfo[Any]:
        return np.finfo(self.dtype)

    @property
    def bias(self) -> int:
        """What a float's exponent field holds for 1.0."""
        return self.info.maxexp - 1

    @property
    def bits(self) -> Value:
        """The same bits as an unsigned integer."""
        return self.view(f"u{self.dtype.itemsize}")

    def like(self, number: Operand) -> Value:
        return number if isinstance(number, Value) else self.emitter.constant(number, self.dtype)

    def view(self, dtype: DTypeLike) -> Value:
        return self.emitter.convert("bitcast", self, np.dtype(dtype))


@immutable(eq=False)
class Complex:
    real: Value
    imag: Value

    def map(self, function: Callable[[Value], Value]) -> Complex:
        return Complex(function(self.real), function(self.imag))

    def swapped(self) -> Complex:
        return Complex(self.imag, self.real)


def where(condition: Value, then: Operand, otherwise: Operand) -> Value:
    """A choice between two operands, of which at least one is a `Value`."""
    model = then if isinstance(then, Value) else otherwise
    assert isinstance(model, Value)
    return model.emitter.select(condition, model.like(then), model.like(otherwise))


def standard(name: str, first: Value, *others: Operand) -> Value:
    """The function of C's math library with this name."""
    return first.emitter.standard(name, first, *map(first.like, others))


def fma(a: Value, b: Operand, c: Operand) -> Value:
    """`a * b + c`, rounded once."""
    return standard("fma", a, b, c)


def sqrt(x: Value) -> Value:
    return standard("sqrt", x)


def copysign(magnitude: Operand, sign: Value) -> Value:
    return standard("copysign", sign.like(magnitude), sign)


def at_most(x: Value, limit: float) -> Value:
    """One instruction, and NaN stays."""
    return where(x > limit, limit, x)


def at_least(x: Value, limit: float) -> Value:
    return where(x < limit, limit, x)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The coefficients start at the constant term."""
    if len(coefficients) > 6:
        # Two independent chains halve the latency.
        even, odd = (polynomial(x * x, coefficients[start::2]) for start in (0, 1))
        return fma(odd, x, even)
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def or_else_standard(name: str, usual: Callable[..., tuple[Value, Value]], *args: Value) -> Value:
    """C's function `name`, which the CPU calls only where the quicker `usual` says it fails."""
    emitter, library = args[0].emitter, functools.partial(standard, name)
    return library(*args) if emitter.on_gpu else emitter.with_fallback(name, usual, library, *args)


def libdevice(name: str) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """Marks a formula as the CPU's. A GPU calls the function `name` of CUDA's math library."""

    def decorate(formula: Callable[..., Value]) -> Callable[..., Value]:
        @functools.wraps(formula)
        def for_target(*args: Value) -> Value:
            return standard(name, *args) if args[0].emitter.on_gpu else formula(*args)

        return for_target

    return decorate
