"""Every scalar operation that a kernel can use. To add a ufunc, add its entry to `OPS`."""

import ast
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy._core.umath import clip as clip_ufunc  # type: ignore[attr-defined]

from fusejit.ir.expr import DType
from fusejit.scalars.dtypes import DTYPES, FLOAT64
from fusejit.scalars.formulas import casts, floats, integers
from fusejit.scalars.formulas import complex_arithmetic as complexes
from fusejit.scalars.formulas import complex_functions as analytic
from fusejit.scalars.formulas import exponentials as exps
from fusejit.scalars.formulas import logarithms as logs
from fusejit.scalars.formulas import trigonometry as trig
from fusejit.scalars.formulas.casts import is_nonzero
from fusejit.scalars.formulas.complex_arithmetic import by_parts
from fusejit.scalars.formulas.value import Complex, Value, copysign, sqrt, standard, where
from fusejit.scalars.operation import Formula, Op


def _same(x: Any) -> Any:
    return x


def _always(truth: bool) -> Formula:
    return lambda x: x.emitter.constant(truth, np.dtype(bool))


def _comparison(ufunc: np.ufunc, symbol: str, infix: type[ast.cmpop]) -> Op:
    return Op(
        ufunc,
        integer=partial(integers.compare, symbol),
        real=lambda a, b: a.emitter.compare(symbol, a, b),
        complex=partial(complexes.compare, symbol),
        infix=infix,
        infix_kinds="biuf",
    )


def _logical(ufunc: np.ufunc, formula: Callable[..., Value], infix: type[ast.AST]) -> Op:
    return Op(ufunc, lambda *args: formula(*map(is_nonzero, args)), infix=infix, infix_kinds="b")


def _rounding(ufunc: np.ufunc) -> Op:
    real = partial(standard, ufunc.__name__)
    return Op(ufunc, integer=_same, real=real, complex=by_parts(real))


def _fixed_power(exponent: float, formula: Formula, codes: str, cost: int) -> Op:
    return Op(lambda x: x**exponent, formula, loops=[f"{t}->{t}" for t in codes], cost=cost)


def _python_complex(real: Any, imag: Any) -> Any:
    return np.result_type(real, np.complex64).type(complex(real, imag))


def _python_power(base: Any, exponent: Any) -> Any:
    if exponent.dtype.kind == "f":
        # The ufunc would take a lone 0.5 for a square root, which differs at -0 and -inf.
        return base * base if exponent == 2 else base**exponent
    # A kernel never raises. Negative integer exponents are found before it runs.
    return np.power(base, np.maximum(exponent, 0) if exponent.dtype.kind == "i" else exponent)


_CODES = [dtype.char for dtype in DTYPES]

# fmt: off
OPS: dict[str, Op] = {
    # Arithmetic
    "add": Op(np.add, operator.add, boolean=operator.or_, complex=by_parts(operator.add),
              infix=ast.Add, relaxed=True),
    "subtract": Op(np.subtract, operator.sub, complex=by_parts(operator.sub),
                   infix=ast.Sub, relaxed=True),
    # On complex scalars, NumPy's `*` and `/` round otherwise than its ufuncs.
    "multiply": Op(np.multiply, operator.mul, complex=complexes.multiply,
                   infix=ast.Mult, infix_kinds="biuf", relaxed=True),
    "divide": Op(np.divide, real=operator.truediv, complex=complexes.divide,
                 infix=ast.Div, infix_kinds="f", cost=4, relaxed=True),
    "floor_divide": Op(np.floor_divide, integer=integers.floor_divide, real=floats.floor_divide,
                       infix=ast.FloorDiv, cost=20),
    "remainder": Op(np.remainder, integer=integers.remainder, real=floats.remainder,
                    infix=ast.Mod, cost=20),
    "fmod": Op(np.fmod, integer=integers.fmod, real=floats.fmod, cost=15),
    "negative": Op(np.negative, operator.neg, complex=by_parts(operator.neg), infix=ast.USub),
    "positive": Op(np.positive, _same, cost=0),
    "absolute": Op(np.absolute, abs, complex=complexes.absolute),
    "fabs": Op(np.fabs, real=abs),
    "sign": Op(np.sign, integer=integers.sign, real=floats.sign, complex=complexes.sign, cost=3),
    "heaviside": Op(np.heaviside, real=floats.heaviside, cost=4),
    "reciprocal": Op(np.reciprocal, integer=integers.reciprocal, real=lambda x: 1 / x,
                     complex=complexes.reciprocal, cost=4, relaxed=True),
    "square": Op(lambda x: np.multiply(x, x), lambda x: x * x,
                 complex=lambda z: complexes.multiply(z, z), loops=np.square.types, relaxed=True),
    "accumulate": Op(np.add, operator.add, boolean=operator.or_, real=floats.accumulate,
                     complex=by_parts(floats.accumulate), relaxed=True),
    "gcd": Op(np.gcd, integer=integers.gcd, cost=100),
    "lcm": Op(np.lcm, integer=integers.lcm, cost=120),

    # Bits
    "bitwise_and": Op(np.bitwise_and, integer=operator.and_, infix=ast.BitAnd),
    "bitwise_or": Op(np.bitwise_or, integer=operator.or_, infix=ast.BitOr),
    "bitwise_xor": Op(np.bitwise_xor, integer=operator.xor, infix=ast.BitXor),
    "invert": Op(np.invert, integer=operator.invert, infix=ast.Invert),
    "left_shift": Op(np.left_shift, integer=integers.left_shift, infix=ast.LShift),
    "right_shift": Op(np.right_shift, integer=integers.right_shift, infix=ast.RShift),
    "bitwise_count": Op(np.bitwise_count, integer=integers.bitwise_count, cost=2),

    # Tests and choices
    "less": _comparison(np.less, "<", ast.Lt),
    "less_equal": _comparison(np.less_equal, "<=", ast.LtE),
    "greater": _comparison(np.greater, ">", ast.Gt),
    "greater_equal": _comparison(np.greater_equal, ">=", ast.GtE),
    "equal": _comparison(np.equal, "==", ast.Eq),
    "not_equal": _comparison(np.not_equal, "!=", ast.NotEq),
    "logical_and": _logical(np.logical_and, operator.and_, ast.BitAnd),
    "logical_or": _logical(np.logical_or, operator.or_, ast.BitOr),
    "logical_xor": _logical(np.logical_xor, operator.xor, ast.BitXor),
    "logical_not": _logical(np.logical_not, operator.invert, ast.Invert),
    "isnan": Op(np.isnan, integer=_always(False), real=floats.isnan, complex=complexes.isnan),
    "isinf": Op(np.isinf, integer=_always(False), real=floats.isinf, complex=complexes.isinf),
    "isfinite": Op(np.isfinite, integer=_always(True), real=floats.isfinite,
                   complex=complexes.isfinite),
    "signbit": Op(np.signbit, real=floats.signbit),
    "maximum": Op(np.maximum, integer=integers.maximum, real=floats.maximum,
                  complex=complexes.maximum, cost=2),
    "minimum": Op(np.minimum, integer=integers.minimum, real=floats.minimum,
                  complex=complexes.minimum, cost=2),
    "fmax": Op(np.fmax, integer=integers.maximum, real=floats.fmax, complex=complexes.fmax, cost=2),
    "fmin": Op(np.fmin, integer=integers.minimum, real=floats.fmin, complex=complexes.fmin, cost=2),
    "clip": Op(clip_ufunc,
               integer=lambda x, low, high: integers.minimum(integers.maximum(x, low), high),
               real=floats.clip, complex=complexes.clip, cost=3),
    "where": Op(lambda mask, a, b: a if mask else b, where, half=where, complex=complexes.choose,
                loops=[f"?{t}{t}->{t}" for t in _CODES]),

    # The parts of a float
    "floor": _rounding(np.floor),
    "ceil": _rounding(np.ceil),
    "trunc": _rounding(np.trunc),
    "rint": _rounding(np.rint),
    "copysign": Op(np.copysign, real=copysign),
    "modf_fraction": Op(lambda x: np.modf(x)[0], real=floats.modf_fraction,
                        loops=["e->e", "f->f", "d->d"], cost=5),
    "frexp_mantissa": Op(lambda x: np.frexp(x)[0], real=floats.frexp_mantissa,
                         loops=["e->e", "f->f", "d->d"], cost=10),
    "frexp_exponent": Op(lambda x: np.frexp(x)[1], real=floats.frexp_exponent,
                         loops=["e->i", "f->i", "d->i"], cost=10),
    "ldexp": Op(np.ldexp, real=floats.ldexp, cost=25),
    "nextafter": Op(np.nextafter, half=floats.nextafter_half, real=floats.nextafter, cost=10),
    "spacing": Op(np.spacing, half=floats.spacing_half, real=floats.spacing, cost=6),
    "widen": Op(np.float32, half=casts.widen, loops=["e->f"]),

    # The parts of a complex number
    "real": Op(np.real, complex=lambda z: z.real, loops=["F->f", "D->d"], cost=0),
    "imag": Op(np.imag, complex=lambda z: z.imag, loops=["F->f", "D->d"], cost=0),
    "complex": Op(_python_complex, real=Complex, loops=["ff->F", "dd->D"], cost=0),
    "conjugate": Op(np.conjugate, _same, complex=lambda z: Complex(z.real, -z.imag)),

    # Powers and logarithms
    "sqrt": Op(np.sqrt, real=sqrt, complex=analytic.sqrt, cost=5),
    "cbrt": Op(np.cbrt, real=logs.cbrt, cost=25),
    "hypot": Op(np.hypot, real=floats.hypot, cost=20),
    "power": Op(_python_power, integer=integers.power, real=logs.power, complex=analytic.power,
                loops=np.power.types, cost=80),
    "cube": _fixed_power(3, lambda x: x * x * x, "bBhHiIqQfd", cost=2),
    "rsqrt": _fixed_power(-0.5, logs.rsqrt, "fd", cost=10),
    "sqrt_cubed": _fixed_power(1.5, logs.sqrt_cubed, "fd", cost=8),
    "rsqrt_cubed": _fixed_power(-1.5, logs.rsqrt_cubed, "fd", cost=13),
    "float_power": Op(np.float_power, real=logs.power, complex=analytic.power, cost=80),
    "exp": Op(np.exp, real=exps.exp, complex=analytic.exp, cost=18),
    "exp2": Op(np.exp2, real=exps.exp2, complex=analytic.exp2, cost=18),
    "expm1": Op(np.expm1, real=exps.expm1, complex=analytic.expm1, cost=22),
    "log": Op(np.log, real=logs.log, complex=analytic.log, cost=25),
    "log2": Op(np.log2, real=logs.log2, complex=analytic.log2, cost=27),
    "log10": Op(np.log10, real=logs.log10, complex=analytic.log10, cost=27),
    "log1p": Op(np.log1p, real=logs.log1p, complex=analytic.log1p, cost=30),
    "logaddexp": Op(np.logaddexp, real=logs.logaddexp, cost=55),
    "logaddexp2": Op(np.logaddexp2, real=logs.logaddexp2, cost=55),

    # Circular and hyperbolic functions
    "sin": Op(np.sin, real=trig.sin, complex=analytic.sin, cost=25),
    "cos": Op(np.cos, real=trig.cos, complex=analytic.cos, cost=25),
    "tan": Op(np.tan, real=trig.tan, complex=analytic.tan, cost=30),
    "arcsin": Op(np.arcsin, real=trig.arcsin, complex=analytic.arcsin, cost=25),
    "arccos": Op(np.arccos, real=trig.arccos, complex=analytic.arccos, cost=25),
    "arctan": Op(np.arctan, real=trig.arctan, complex=analytic.arctan, cost=25),
    "arctan2": Op(np.arctan2, real=trig.arctan2, cost=35),
    "sinh": Op(np.sinh, real=exps.sinh, complex=analytic.sinh, cost=30),
    "cosh": Op(np.cosh, real=exps.cosh, complex=analytic.cosh, cost=25),
    "tanh": Op(np.tanh, real=exps.tanh, complex=analytic.tanh, cost=20),
    "arcsinh": Op(np.arcsinh, real=logs.arcsinh, complex=analytic.arcsinh, cost=50),
    "arccosh": Op(np.arccosh, real=logs.arccosh, complex=analytic.arccosh, cost=45),
    "arctanh": Op(np.arctanh, real=logs.arctanh, complex=analytic.arctanh, cost=40),
    "degrees": Op(np.degrees, real=floats.degrees),
    "rad2deg": Op(np.rad2deg, real=floats.degrees),
    "radians": Op(np.radians, real=floats.radians),
    "deg2rad": Op(np.deg2rad, real=floats.radians),
}
# fmt: on

_OPS_OF_UFUNC: dict[np.ufunc, tuple[str, ...]] = {
    **{f: (name,) for name in OPS if isinstance(f := getattr(np, name, None), np.ufunc)},
    clip_ufunc: ("clip",),
    np.divmod: ("floor_divide", "remainder"),
    np.modf: ("modf_fraction", "trunc"),
    np.frexp: ("frexp_mantissa", "frexp_exponent"),
}


def ops_of(ufunc: np.ufunc) -> tuple[str, ...]:
    """The operation that gives each output of `ufunc`, or none if the table lacks it."""
    return _OPS_OF_UFUNC.get(ufunc, ())


def supports(op: str, arg_dtypes: Sequence[DType]) -> bool:
    """Whether `op` takes operands of exactly these types. "cast" converts between any two."""
    if op == "cast":
        return arg_dtypes[0] in DTYPES
    return op in OPS and tuple(arg_dtypes) in OPS[op].signatures


def result_dtype(op: str, arg_dtypes: Sequence[DType]) -> DType:
    return OPS[op].signatures[tuple(arg_dtypes)]


def cost(op: str, dtype: DType) -> int:
    """Roughly how many adds take as long as `op` on operands of this type."""
    adds = 1 if op == "cast" else OPS[op].cost
    if dtype.kind == "c":
        return 4 * adds
    # Longer polynomials and slower division.
    return 3 * adds // 2 if dtype == FLOAT64 else adds
