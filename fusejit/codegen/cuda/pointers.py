"""Loads and stores of single elements, as definitions of Numba intrinsics."""

from typing import Any

from llvmlite import ir
from numba import types

from fusejit.codegen.indices import element_address


def _load(typing: Any, pointer: Any, offset: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return context.unpack_value(builder, pointer.dtype, element_address(builder, *args))

    return pointer.dtype(pointer, types.int64), emit


def _store(typing: Any, pointer: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        context.pack_value(builder, value, args[2], element_address(builder, *args[:2]))

    return (types.none(pointer, types.int64, value), emit) if value == pointer.dtype else None


POINTER_FORMS = {"pointer.load": _load, "pointer.store": _store}
