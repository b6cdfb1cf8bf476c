"""Python's operators on arrays, as ufuncs."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, RecordedScalar, Unrecordable
from fusejit.frontend.numpy.dispatch import records
from fusejit.frontend.numpy.functions.elementwise import COMPARING, compute
from fusejit.frontend.numpy.functions.operands import is_number
from fusejit.frontend.numpy.library import plain
from fusejit.frontend.tape.session import Session

_REPETITIONS = {pair for kind in (list, tuple) for pair in permutations((RecordedScalar, kind))}


def _operate(ufunc: Any, session: Session, *args: Any) -> Any:
    if ufunc is np.power:
        power = compute(session, *_simplified(ufunc, args))
        if _is_scalar_root(*args):
            # A scalar's operator is C's `pow`, which differs from a square root at -0 and -inf.
            return np.where(args[0] == -np.inf, np.inf, abs(power))[()]
        return power
    if ufunc is np.multiply and (type(args[0]), type(args[1])) in _REPETITIONS:
        raise Unrecordable("a scalar times a list repeats the list")
    return compute(session, ufunc, args)


def _is_scalar_root(base: Any, exponent: Any) -> bool:
    is_real = type(base) is RecordedScalar and base.dtype.kind == "f"
    return is_real and is_number(exponent) and plain(exponent) == 0.5


def _operate_in_place(ufunc: Any, session: Session, target: Recorded, other: Any) -> Any:
    return compute(session, *_simplified(ufunc, (target, other)), target)


def _simplified(ufunc: Any, args: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """`array ** 2` calls `np.square`, whose result can have another dtype than `np.power`'s."""
    if ufunc is np.power and type(args[1]) is int and args[1] == 2:
        is_scalar = type(args[0]) is RecordedScalar
        return (ufunc, args) if is_scalar else (np.square, args[:1])
    return ufunc, args


# By the names of Python's special methods.
ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "matmul": np.matmul,
}
COMPARISONS = dict(zip(("lt", "le", "gt", "ge", "eq", "ne"), COMPARING, strict=True))
UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}

for _name, _ufunc in (ARITHMETIC | COMPARISONS | UNARY).items():
    if _ufunc is not np.matmul:
        records(getattr(operator, f"__{_name}__"))(partial(_operate, _ufunc))
for _name, _ufunc in ARITHMETIC.items():
    records(getattr(operator, f"__i{_name}__"))(partial(_operate_in_place, _ufunc))
records(divmod)(partial(_operate, np.divmod))
