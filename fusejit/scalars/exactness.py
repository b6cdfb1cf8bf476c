"""Which operations of the table give NumPy's very bits."""

from typing import Any

import numpy as np

_EXACT_ON_COMPLEX = frozenset(
    {"cast", "add", "subtract", "negative", "positive", "conjugate", "real", "imag", "where"}
    | {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
    | {"logical_and", "logical_or", "logical_xor", "logical_not", "isnan", "isinf", "isfinite"}
)
_EXACT_ON_REALS = _EXACT_ON_COMPLEX.union(
    ("multiply", "divide", "floor_divide", "remainder", "fmod", "reciprocal", "square", "sqrt"),
    ("absolute", "fabs", "sign", "signbit", "copysign", "heaviside", "complex", "widen"),
    ("maximum", "minimum", "fmax", "fmin", "clip", "floor", "ceil", "trunc", "rint"),
    ("modf_fraction", "frexp_mantissa", "frexp_exponent", "ldexp", "nextafter", "spacing"),
)


def is_exact_scalar(op: str, dtype: np.dtype[Any]) -> bool:
    """For an entry of the scalar table, whose last operand has `dtype`."""
    if dtype.kind == "c":
        return op in _EXACT_ON_COMPLEX
    return dtype.kind != "f" or op in _EXACT_ON_REALS
