"""Loads and stores of single elements, for the compilers."""

from typing import Any

from llvmlite import ir
from numba import types


def element_address(builder: ir.IRBuilder, pointer: ir.Value, offset: ir.Value) -> ir.Value:
    return builder.gep(pointer, [offset], inbounds=True)


def _load(typing: Any, pointer: Any, offset: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return context.unpack_value(builder, pointer.dtype, element_address(builder, *args))

    return pointer.dtype(pointer, types.int64), emit


def _store(typing: Any, pointer: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        context.pack_value(builder, value, args[2], element_address(builder, *args[:2]))

    return (types.none(pointer, types.int64, value), emit) if value == pointer.dtype else None


POINTER_FORMS = {"pointer.load": _load, "pointer.store": _store}
