"""How operations and numbers are written in a kernel, and what those names mean in plain Python."""

import ast
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fusejit.ir.expr import DType
from fusejit.scalars.dtypes import DTYPES, FLOAT16, FLOAT32, part_dtype, type_name
from fusejit.scalars.table import OPS

CONSTANTS = {"inf": math.inf, "nan": math.nan}

# Exponents whose powers cost a few instructions and stay within 3 ulp, as the operations to apply.
_CHEAP_POWERS: dict[float, tuple[str, ...]] = {
    -2: ("reciprocal", "square"),
    -1.5: ("rsqrt_cubed",),
    -1: ("reciprocal",),
    -0.5: ("rsqrt",),
    0.5: ("sqrt",),
    1: (),
    1.5: ("sqrt_cubed",),
    2: ("square",),
    3: ("cube",),
    4: ("square", "square"),
}

# The first entry that is written with an operator defines it for every type.
OP_OF_OPERATOR = {op.infix: name for name, op in reversed(OPS.items()) if op.infix}


def python_forms() -> Mapping[str, object]:
    """The globals that a kernel needs to run on NumPy scalars."""
    casts = {type_name(dtype): dtype.type for dtype in DTYPES}
    return {**CONSTANTS, **casts, **{name: op.python for name, op in OPS.items()}}


RESERVED_NAMES = frozenset(python_forms())


def spell(op: str, args: Sequence[ast.expr], arg_dtypes: Sequence[DType], dtype: DType) -> ast.expr:
    """`op` applied to `args`, giving a `dtype`. Each argument's node appears at most once."""
    if op == "cast":
        return _cast(args[0], arg_dtypes[0], dtype)
    if op == "power" and (steps := _cheap_power(args[1], dtype)) is not None:
        power = _cast(args[0], dtype, _computed_in(dtype))
        for step in steps:
            power = _call(step, power)
        return _cast(power, _computed_in(dtype), dtype)
    if FLOAT16 in arg_dtypes and OPS[op].half is None:
        wide = [_cast(arg, t, _computed_in(t)) for arg, t in zip(args, arg_dtypes, strict=True)]
        result = spell(op, wide, [_computed_in(t) for t in arg_dtypes], _computed_in(dtype))
        return _cast(result, _computed_in(dtype), dtype)
    operator = OPS[op].operator_for(arg_dtypes)
    if isinstance(operator, ast.unaryop):
        return ast.UnaryOp(operator, args[0])
    if isinstance(operator, ast.cmpop):
        return ast.Compare(args[0], [operator], [args[1]])
    if isinstance(operator, ast.operator):
        return ast.BinOp(args[0], operator, args[1])
    return _call(op, *args)


def literal(value: Any, dtype: DType) -> ast.expr:
    """A typed number, with the fewest digits that give it exactly."""
    number = dtype.type(value)
    if dtype.kind == "c":
        parts = (literal(part, part_dtype(dtype)) for part in (number.real, number.imag))
        return _call("complex", *parts)
    if dtype.kind != "f":
        return _call(type_name(dtype), ast.Constant(number.item()))
    # The digits are rounded twice, first to a Python float, which on rare occasions misses.
    short = float(np.format_float_scientific(number))
    return _call(type_name(dtype), _float(short if dtype.type(short) == number else float(number)))


def operator_as_call(node: ast.BinOp | ast.UnaryOp | ast.Compare) -> ast.expr:
    """An operator on data as a call, because Numba's own would widen, contract or raise."""
    if isinstance(node, ast.BinOp):
        return _call(OP_OF_OPERATOR[type(node.op)], node.left, node.right)
    if isinstance(node, ast.Compare):
        (operator,), (right,) = node.ops, node.comparators
        return _call(OP_OF_OPERATOR[type(operator)], node.left, right)
    if isinstance(node.operand, ast.Constant):
        return node
    return _call(OP_OF_OPERATOR[type(node.op)], node.operand)


def _call(name: str, *args: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name, ast.Load()), list(args), [])


def _float(value: float) -> ast.expr:
    if math.isfinite(value):
        return ast.Constant(value)
    name = ast.Name(str(abs(value)), ast.Load())
    return ast.UnaryOp(ast.USub(), name) if value < 0 else name


def _cast(value: ast.expr, source: DType, target: DType) -> ast.expr:
    if source == FLOAT16:
        value, source = _call("widen", value), FLOAT32
    elif source.kind == "c" and target.kind in "iuf":
        value, source = _call("real", value), part_dtype(source)
    return value if source == target else _call(type_name(target), value)


def _computed_in(dtype: DType) -> DType:
    """NumPy computes with float16 in float32, and rounds after each operation."""
    return FLOAT32 if dtype == FLOAT16 else dtype


def _cheap_power(exponent: ast.expr, dtype: DType) -> tuple[str, ...] | None:
    """The operations that raise to `exponent`, if it is a literal with a short cut."""
    if not isinstance(exponent, ast.Call):
        return None
    text = ast.unparse(exponent)
    for value, steps in _CHEAP_POWERS.items():
        applies = dtype.kind == "f" or value == 2 or (dtype.kind != "c" and value in (1, 3, 4))
        if applies and text == ast.unparse(literal(value, dtype)):
            return steps
    return None
