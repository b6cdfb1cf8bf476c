"""Compiles kernels with numba-cuda. Only a miss in the caches imports this."""

import ast
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types

from fusejit.codegen.cuda.intrinsics import gpu_forms
from fusejit.codegen.cuda.numba_cuda import cuda, ready_compiler
from fusejit.codegen.cuda.scalars import numba_type
from fusejit.codegen.cuda.shared_memory import SharedLayout, shared_layout
from fusejit.codegen.cuda.translate import Translator, argument_types, common_forms, numba_function
from fusejit.codegen.dialect import (
    as_allocation,
    call_at,
    constant_at,
    dotted_name,
    name_at,
    parse_kernel,
    shared_arrays,
)
from fusejit.emit.code import KernelCode, Scratch
from fusejit.ir.program import VECTOR_BYTES, Array


class _GpuTranslator(Translator):
    """Also makes pointers of the kernel's own arrays, and marks loads of what it never writes."""

    def __init__(self, kernel: KernelCode, shared: SharedLayout) -> None:
        self._shared = shared
        self._constant = {
            parameter.name
            for parameter in kernel.parameters
            if isinstance(parameter.value, Array | Scratch) and not parameter.written
        }
        self.names = {"cuda": cuda}

    def _marked(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Call(ast.Name("pointer.load" | "load_vector") as load, [pointer, *_]):
                if dotted_name(pointer) in self._constant:
                    load.id = f"constant.{load.id}"
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return self._marked(super().visit_Subscript(node))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        return self._marked(super().visit_Call(node))

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        array = as_allocation(node)
        if array is None or not isinstance(node.value, ast.Call):
            return super().visit_Assign(node)
        size, offset = max(array.size, 1), 0
        if array.memory == "shared":
            node.value.keywords = [ast.keyword("alignment", constant_at(VECTOR_BYTES, node))]
            if self._shared.dynamic_bytes:
                # Every shared array of size zero starts where the dynamic block does.
                size, offset = 0, self._shared.offsets[array.name] // array.dtype.itemsize
        kind = f"type.{array.dtype}"
        self.names[kind] = numba_type(array.dtype)
        node.value.args = [constant_at(size, node), name_at(kind, node)]
        node.value = call_at("pointer.into", [node.value, constant_at(offset, node)], node)
        return node


def _function(kernel: KernelCode, cc: tuple[int, int]) -> AbstractContextManager[FunctionType]:
    ready_compiler()
    definition = parse_kernel(kernel.source)
    translator = _GpuTranslator(kernel, shared_layout(shared_arrays(definition)))
    definition.body = translator.statements(definition.body)
    return numba_function(definition, {**common_forms(kernel), **gpu_forms(cc)}, translator.names)


def build_ptx(kernel: KernelCode, cc: tuple[int, int]) -> str:
    with _function(kernel, cc) as function:
        threads = math.prod(kernel.block)
        ptx, _ = cuda.compile_ptx(function, argument_types(kernel), cc=cc, launch_bounds=threads)
    return str(ptx)


def build_cubin(kernel: KernelCode, cc: tuple[int, int]) -> tuple[str, bytes]:
    """The entry's name and the machine code for the current device, whose capability is `cc`."""
    with _function(kernel, cc) as function:
        return _cubin(function, argument_types(kernel), math.prod(kernel.block))


def build_cubin_around(
    define: Callable[[ir.Module], ir.Function], words: int, threads: int
) -> tuple[str, bytes]:
    """The same for a kernel of some 64-bit words, whose address it gives to an LLVM function."""

    def body(typing: Any, given: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
            builder.store(args[0], place := builder.alloca(args[0].type))
            function = define(builder.module)
            function.attributes.add("alwaysinline")
            return builder.call(function, [builder.ptrtoint(place, ir.IntType(64))])

        return types.int64(given), emit

    ready_compiler()
    names = "".join(f"word{at}, " for at in range(words))
    scope: dict[str, Any] = {"__name__": __name__, "body": cuda.extending.intrinsic(body)}
    exec(f"def nest({names}): body(({names}))", scope)
    return _cubin(scope["nest"], (types.int64,) * words, threads)


def _cubin(function: FunctionType, signature: tuple[Any, ...], threads: int) -> tuple[str, bytes]:
    # Without link-time optimisation, what runs is the PTX that `Kernel.ptx` shows.
    jit = cuda.jit(signature, lto=False, launch_bounds=threads)
    (compiled,) = jit(function).overloads.values()
    return compiled.entry_name, bytes(compiled.library.get_cubin().code)
