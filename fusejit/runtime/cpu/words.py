"""The launcher's intrinsics. `(base, index)` is word `index` of the block at address `base`."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types

from fusejit.runtime.cpu.nopython import Intrinsic

_WORD = ir.IntType(64)


def _on_words(emit: Callable[..., ir.Value]) -> Callable[..., int]:
    def definition(typing: Any, *arguments: Any) -> Any:
        return types.int64(*arguments), lambda _, builder, __, args: emit(builder, *args)

    return cast(Callable[..., int], Intrinsic(definition))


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


@_on_words
def least(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


@_on_words
def quotient(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.udiv(a, b)
