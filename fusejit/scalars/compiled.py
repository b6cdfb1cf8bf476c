"""The table's compiled forms as Numba intrinsics."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numba import extending, types

from fusejit.ir.expr import DType
from fusejit.scalars.dtypes import DTYPES, FLOAT16, part_dtype, storage_dtype, type_name
from fusejit.scalars.emitter import Emitter
from fusejit.scalars.formulas.casts import cast
from fusejit.scalars.formulas.value import Complex, Value
from fusejit.scalars.operation import Formula, Op
from fusejit.scalars.spelling import CONSTANTS
from fusejit.scalars.table import OPS

# From the operands' types to the result's type and the formula, or None if there is none.
Resolver = Callable[[tuple[DType, ...]], tuple[DType, Formula] | None]


def numba_type(dtype: DType) -> Any:
    """The type that stands for `dtype` in a compiled kernel."""
    return getattr(types, type_name(storage_dtype(dtype)))


@cache
def compiled_forms(
    target: str, fastmath: bool, intrinsic: Callable[..., Any] = extending.intrinsic
) -> Mapping[str, object]:
    """The globals that a kernel needs to compile. `intrinsic` is the target's own decorator."""

    def define(name: str, arity: int, resolve: Resolver, relaxed: bool) -> object:
        emitter = partial(Emitter, on_gpu=target == "cuda", fastmath=fastmath and relaxed)
        typer = partial(_type_call, resolve, emitter)
        return intrinsic(_with_parameters(name, arity, typer))

    forms: dict[str, object] = dict(CONSTANTS)
    for dtype in DTYPES:
        forms[type_name(dtype)] = define(type_name(dtype), 1, partial(_resolve_cast, dtype), False)
    for name, op in OPS.items():
        forms[name] = define(name, op.arity, partial(_resolve_op, op), op.relaxed)
    return forms


def _resolve_cast(dtype: DType, _: tuple[DType, ...]) -> tuple[DType, Formula]:
    return dtype, partial(cast, dtype=dtype)


def _resolve_op(op: Op, dtypes: tuple[DType, ...]) -> tuple[DType, Formula] | None:
    if op.half and dtypes not in op.signatures:
        dtypes = tuple(FLOAT16 if dtype == storage_dtype(FLOAT16) else dtype for dtype in dtypes)
    return (op.signatures[dtypes], op.formula_for(dtypes)) if dtypes in op.signatures else None


def _with_parameters(name: str, arity: int, typer: Callable[..., Any]) -> Callable[..., Any]:
    """Numba reads an intrinsic's name and parameters from a function, and would pack `*args`."""
    functions: list[Callable[..., Any]] = [
        lambda _, a: typer(a),
        lambda _, a, b: typer(a, b),
        lambda _, a, b, c: typer(a, b, c),
    ]
    function = functions[arity - 1]
    function.__name__ = function.__qualname__ = name
    return function


def _type_call(resolve: Resolver, make_emitter: Callable[..., Emitter], *arg_types: Any) -> Any:
    arg_types = tuple(map(types.unliteral, arg_types))
    dtypes = tuple(np.dtype(arg_type.name) for arg_type in arg_types)
    resolved = resolve(dtypes)
    if resolved is None:
        return None
    result_dtype, formula = resolved

    def generate(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        emitter = make_emitter(builder)
        result = formula(*(_wrap(emitter, *pair) for pair in zip(args, dtypes, strict=True)))
        if isinstance(result, Value):
            return result.llvm
        pair = context.get_value_type(signature.return_type)(None)
        pair = builder.insert_value(pair, result.real.llvm, 0)
        return builder.insert_value(pair, result.imag.llvm, 1)

    return numba_type(result_dtype)(*arg_types), generate


def _wrap(emitter: Emitter, llvm: Any, dtype: DType) -> Value | Complex:
    if dtype.kind != "c":
        return Value(emitter, llvm, dtype)
    parts = (emitter.builder.extract_value(llvm, position) for position in range(2))
    return Complex(*(Value(emitter, part, part_dtype(dtype)) for part in parts))
