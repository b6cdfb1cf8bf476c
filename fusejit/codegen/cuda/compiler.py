"""Compiles kernels with numba-cuda. Only a miss in the caches imports this."""

import gc
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types

from fusejit.codegen.cuda.body import BodyWriter
from fusejit.codegen.cuda.indices import index_forms
from fusejit.codegen.cuda.intrinsics import gpu_forms
from fusejit.codegen.cuda.numba_cuda import check_compiler, cuda
from fusejit.codegen.cuda.pointers import POINTER_FORMS
from fusejit.codegen.cuda.scalars import compiled_forms, numba_type
from fusejit.codegen.cuda.shared_memory import shared_layout
from fusejit.codegen.cuda.translate import Translator
from fusejit.codegen.dialect import parse_kernel, shared_arrays
from fusejit.codegen.variables import Typed
from fusejit.emit.code import KernelCode, Scratch
from fusejit.ir.expr import Scalar
from fusejit.ir.program import Array

# Given Numba's target context, a builder, and a tuple of the values that Numba has made.
Write = Callable[[Any, ir.IRBuilder, Typed], None]

# Numba keeps every intrinsic that it has met, so there is one, which finds its kernel here.
_writers: dict[int, Write] = {}
_serials = itertools.count()


def build_ptx(kernel: KernelCode, cc: tuple[int, int]) -> str:
    with _function(kernel, cc) as function:
        threads = math.prod(kernel.block)
        ptx, _ = cuda.compile_ptx(function, _argument_types(kernel), cc=cc, launch_bounds=threads)
    return str(ptx)


def build_cubin(kernel: KernelCode, cc: tuple[int, int]) -> tuple[str, bytes]:
    """The entry's name and the machine code for the current device, whose capability is `cc`."""
    with _function(kernel, cc) as function:
        return _cubin(function, _argument_types(kernel), math.prod(kernel.block))


def build_cubin_around(
    define: Callable[[ir.Module], ir.Function], words: int, threads: int
) -> tuple[str, bytes]:
    """The same for a kernel of some 64-bit words, whose address it gives to an LLVM function."""

    def write(context: Any, builder: ir.IRBuilder, given: Typed) -> None:
        builder.store(given.llvm, place := builder.alloca(given.llvm.type))
        function = define(builder.module)
        function.attributes.add("alwaysinline")
        builder.call(function, [builder.ptrtoint(place, ir.IntType(64))])

    with _calling(write, "nest", words) as function:
        return _cubin(function, (types.int64,) * words, threads)


def _function(kernel: KernelCode, cc: tuple[int, int]) -> AbstractContextManager[FunctionType]:
    definition = parse_kernel(kernel.source)
    translator = Translator(kernel, shared_layout(shared_arrays(definition)))
    body = translator.statements(definition.body)
    names = [*(parameter.name for parameter in kernel.parameters), *translator.for_numba]
    forms = {**compiled_forms(kernel.fastmath), **index_forms(kernel.index_type)}
    forms |= POINTER_FORMS | gpu_forms(cc)

    def write(context: Any, builder: ir.IRBuilder, given: Typed) -> None:
        values = {
            name: Typed(builder.extract_value(given.llvm, at), given.dtype[at])
            for at, name in enumerate(names)
        }
        BodyWriter(context, builder, forms, numba_type(kernel.index_type)).write(body, values)

    return _calling(write, kernel.name, len(kernel.parameters), [*translator.for_numba.values()])


@contextmanager
def _calling(
    write: Write, name: str, parameters: int, others: Sequence[str] = ()
) -> Iterator[FunctionType]:
    """A function to compile within the block. `write` is given its parameters and the `others`."""
    check_compiler()
    serial, own = next(_serials), [f"given{at}" for at in range(parameters)]
    given = "".join(f"{each}, " for each in (*own, *others))
    scope: dict[str, Any] = {"__name__": __name__, "cuda": cuda, "types": types, "body": _body()}
    exec(f"def kernel({', '.join(own)}): body({serial}, ({given}))", scope)
    scope["kernel"].__name__ = scope["kernel"].__qualname__ = name
    _writers[serial] = write
    try:
        yield scope["kernel"]
    finally:
        del _writers[serial]


@cache
def _body() -> Any:
    def body(typing: Any, serial: Any, given: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
            _writers[serial.literal_value](context, builder, Typed(args[1], given))
            return context.get_dummy_value()

        return (types.none(serial, given), emit) if hasattr(serial, "literal_value") else None

    return cuda.extending.intrinsic(body)


def _argument_types(kernel: KernelCode) -> tuple[Any, ...]:
    def type_of(value: object) -> Any:
        if isinstance(value, Array | Scratch):
            return types.CPointer(numba_type(value.dtype))
        return numba_type(value.dtype if isinstance(value, Scalar) else kernel.index_type)

    return tuple(type_of(parameter.value) for parameter in kernel.parameters)


def _cubin(function: FunctionType, signature: tuple[Any, ...], threads: int) -> tuple[str, bytes]:
    # Without link-time optimisation, what runs is the PTX that `Kernel.ptx` shows.
    jit = cuda.jit(signature, lto=False, launch_bounds=threads)
    (compiled,) = jit(function).overloads.values()
    # Numba leaves tracebacks in cycles. Their frames lead to the user's, whose dead arrays would
    # be computed and copied to the host.
    gc.collect()
    return compiled.entry_name, bytes(compiled.library.get_cubin().code)
