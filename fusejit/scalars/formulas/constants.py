"""Mathematical constants to more digits than a float holds."""

from fractions import Fraction

import numpy as np

from fusejit.ir.expr import DType

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")
LN2 = Fraction("0.69314718055994530941723212145817656807550013436026")
LN10 = Fraction("2.30258509299404568401799145468436420760110148862877")
LOG2_E = 1 / LN2


def split(constant: Fraction, dtype: DType, count: int = 2) -> list[float]:
    """Floats that sum to `constant`, each the nearest to what the earlier ones leave."""
    parts: list[float] = []
    for _ in range(count):
        parts.append(float(dtype.type(float(constant))))
        constant -= Fraction(parts[-1])
    return parts


def rounding_shift(dtype: DType) -> float:
    """Adding this rounds a small float to an integer, which lands in the sum's lowest bits."""
    return float(3 << (np.finfo(dtype).nmant - 1))
