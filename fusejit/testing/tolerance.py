"""How far a function's floats may be from NumPy's, judged by the operations that it records."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fusejit.ir.expr import Apply, DType
from fusejit.ir.program import Loop, Program, Stage, Step
from fusejit.ir.rewrite import walk

_ULPS_FOR_AN_OPERATION = 4

# On real operands, these give NumPy's bits.
_EXACT = frozenset({
    "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod", "reciprocal",
    "negative", "positive", "absolute", "fabs", "sign", "heaviside", "square", "sqrt", "copysign",
    "floor", "ceil", "trunc", "rint", "modf_fraction", "frexp_mantissa", "ldexp", "nextafter",
    "spacing", "widen", "complex", "conjugate", "real", "imag", "cast", "where",
    "maximum", "minimum", "fmax", "fmin", "clip",
})  # fmt: skip
_ROUNDED_IF_COMPLEX = frozenset(["multiply", "divide", "reciprocal", "square", "sqrt", "absolute"])
_EXTREMES = frozenset(["maximum", "minimum", "fmax", "fmin", "clip"])
_REASSOCIATED = frozenset(["sum", "prod", "moments"])


@dataclass(frozen=True)
class Tolerance:
    """`relative` is a share of the largest magnitude, and 0 where results are bit for bit."""

    relative: float = 0.0
    signed_zeros: bool = True


def tolerance_of(segments: Sequence[Program], fastmath: bool) -> Tolerance:
    relative, signed_zeros = 0.0, not fastmath
    for stage, trips in (pair for segment in segments for pair in _stages(segment.steps, 1)):
        for node in walk(stage.body):
            if isinstance(node, Apply) and node.dtype.kind in "fc":
                signed_zeros &= node.op not in _EXTREMES
                if fastmath or _is_rounded(node):
                    relative += trips * _ULPS_FOR_AN_OPERATION * _ulp(node.dtype)
        if stage.reducer and stage.dtypes[0].kind in "fc":
            signed_zeros = False
            if not _REASSOCIATED.isdisjoint(stage.reducer.kinds):
                # A schedule may add serially, and those errors grow like a random walk.
                ulps = _ULPS_FOR_AN_OPERATION * math.sqrt(stage.terms)
                relative += trips * ulps * _ulp(stage.dtypes[0])
    return Tolerance(relative, signed_zeros and not relative)


def _stages(steps: Sequence[Step], trips: int) -> Iterator[tuple[Stage, int]]:
    for step in steps:
        if isinstance(step, Stage):
            yield step, trips
        elif isinstance(step, Loop):
            yield from _stages(step.body, trips * step.trips)


def _is_rounded(node: Apply) -> bool:
    is_complex = node.args[0].dtype.kind == "c"
    return node.op not in _EXACT or (is_complex and node.op in _ROUNDED_IF_COMPLEX)


def _ulp(dtype: DType) -> float:
    return float(np.finfo(dtype).eps)
