"""The launcher's intrinsics. `(base, index)` is word `index` of the block at address `base`."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from fusejit.runtime.expressions import Definition

_WORD = ir.IntType(64)

WORD_FORMS: dict[str, Definition] = {}


def _definition(emit: Callable[..., ir.Value]) -> Definition:
    def definition(typing: Any, *arguments: Any) -> Any:
        signature = types.int64(*[types.int64] * len(arguments))
        return signature, lambda context, builder, signature, args: emit(builder, *args)

    return definition


def _on_words(emit: Callable[..., ir.Value]) -> Callable[..., int]:
    WORD_FORMS[emit.__name__] = _definition(emit)
    return WORD_FORMS[emit.__name__]


def _word(builder: ir.IRBuilder, base: ir.Value, index: ir.Value) -> ir.Value:
    return builder.gep(builder.inttoptr(base, _WORD.as_pointer()), [index])


@_on_words
def read(builder: ir.IRBuilder, *place: ir.Value) -> ir.Value:
    return builder.load_atomic(_word(builder, *place), "acquire", 8)


@_on_words
def write(builder: ir.IRBuilder, base: ir.Value, index: ir.Value, value: ir.Value) -> ir.Value:
    builder.store_atomic(value, _word(builder, base, index), "release", 8)
    return value


@_on_words
def exchange(builder: ir.IRBuilder, base: ir.Value, index: ir.Value, value: ir.Value) -> ir.Value:
    return builder.atomic_rmw("xchg", _word(builder, base, index), value, "seq_cst")


@_on_words
def fetch_add(builder: ir.IRBuilder, base: ir.Value, index: ir.Value, step: ir.Value) -> ir.Value:
    return builder.atomic_rmw("add", _word(builder, base, index), step, "seq_cst")


@_on_words
def replace(builder: ir.IRBuilder, base: ir.Value, index: ir.Value, *values: ir.Value) -> ir.Value:
    """Changes the word from the first value to the second, and says whether it held the first."""
    outcome = builder.cmpxchg(_word(builder, base, index), *values, "seq_cst")
    return builder.zext(builder.extract_value(outcome, 1), _WORD)


@_on_words
def call(builder: ir.IRBuilder, address: ir.Value, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(_WORD, [_WORD] * len(arguments))
    return builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)


def caller_of(function: ir.Function) -> Definition:
    return _definition(lambda builder, *arguments: builder.call(function, arguments))
