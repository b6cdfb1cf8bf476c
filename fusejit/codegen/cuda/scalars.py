"""The table's compiled forms, as definitions of Numba intrinsics."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numba import types

from fusejit.ir.expr import DType
from fusejit.scalars.dtypes import DTYPES, FLOAT16, storage_dtype, type_name
from fusejit.scalars.emitter import Emitter
from fusejit.scalars.formulas.casts import cast
from fusejit.scalars.llvm import apply
from fusejit.scalars.operation import Formula, Op
from fusejit.scalars.spelling import CONSTANTS
from fusejit.scalars.table import OPS

# From the operands' types to the result's type and the formula, or None if there is none.
Resolver = Callable[[tuple[DType, ...]], tuple[DType, Formula] | None]


def numba_type(dtype: DType) -> Any:
    """The type that stands for `dtype` in a compiled kernel."""
    return getattr(types, type_name(storage_dtype(dtype)))


@cache
def compiled_forms(fastmath: bool) -> Mapping[str, object]:
    """The same names as `python_forms`, each function in the shape that `@intrinsic` takes."""

    def define(resolve: Resolver, relaxed: bool) -> object:
        emitter = partial(Emitter, on_gpu=True, fastmath=fastmath and relaxed)
        return partial(_type_call, resolve, emitter)

    return {
        **CONSTANTS,
        **{type_name(dtype): define(partial(_resolve_cast, dtype), False) for dtype in DTYPES},
        **{name: define(partial(_resolve_op, op), op.relaxed) for name, op in OPS.items()},
    }


def _resolve_cast(dtype: DType, _: tuple[DType, ...]) -> tuple[DType, Formula]:
    return dtype, partial(cast, dtype=dtype)


def _resolve_op(op: Op, dtypes: tuple[DType, ...]) -> tuple[DType, Formula] | None:
    if op.half and dtypes not in op.signatures:
        dtypes = tuple(FLOAT16 if dtype == storage_dtype(FLOAT16) else dtype for dtype in dtypes)
    return (op.signatures[dtypes], op.formula_for(dtypes)) if dtypes in op.signatures else None


def _type_call(
    resolve: Resolver, make_emitter: Callable[..., Emitter], typing_context: Any, *arg_types: Any
) -> Any:
    arg_types = tuple(map(types.unliteral, arg_types))
    dtypes = tuple(np.dtype(arg_type.name) for arg_type in arg_types)
    resolved = resolve(dtypes)
    if resolved is None:
        return None
    result_dtype, formula = resolved

    def generate(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        return apply(make_emitter(builder), formula, args, dtypes)

    return numba_type(result_dtype)(*arg_types), generate
