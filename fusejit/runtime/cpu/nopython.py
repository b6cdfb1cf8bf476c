"""Numba's nopython compiler, cut down to what kernels use.

`numba.njit` loads Numba's whole NumPy library before its first compile, and optimises each
function three times. Kernels use only scalars, pointers and intrinsics. So they go through the
same front end, type inference and lowering in contexts that hold nothing else, and come out as
C functions in an LLVM module.
"""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import callconv, compiler, cpu, funcdesc, lowering, targetconfig, typed_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing import context as typing_context
from numba.core.typing import templates
from numba.extending import models

from fusejit.runtime.expressions import Evaluator, install_evaluator


class _TypingContext(typing_context.BaseContext):  # type: ignore[misc]
    def install_registry(self, registry: Any) -> None:
        """Leaves out attributes and methods, whose typing imports the rest of Numba and SciPy."""
        if not self._registries:
            functions = templates.Registry()
            functions.functions, functions.globals = registry.functions, registry.globals
            super().install_registry(functions)

    def resolve_function_type(self, function: Any, args: Sequence[Any], keywords: Any) -> Any:
        if isinstance(function, Evaluator):
            return function.get_call_type(self, args, keywords)
        return super().resolve_function_type(function, args, keywords)

    def unify_pairs(self, first: Any, second: Any) -> Any:
        """A variable has one type. Numba would find a wider one, and change the arithmetic."""
        first, second = types.unliteral(first), types.unliteral(second)
        return first if first == second else None


class _CConvention(callconv.BaseCallConv):  # type: ignore[misc]
    """Plain arguments and a plain result, since nothing here raises."""

    def get_function_type(self, result: Any, arguments: Sequence[Any]) -> ir.FunctionType:
        parameters = [self.context.get_data_type(argument) for argument in arguments]
        return ir.FunctionType(self.context.get_value_type(result), parameters)

    def decorate_function(self, function: ir.Function, *_: Any, noalias: bool = False) -> None:
        for argument in function.args:
            if noalias and isinstance(argument.type, ir.PointerType):
                argument.add_attribute("noalias")

    def decode_arguments(self, builder: Any, kinds: Sequence[Any], function: Any) -> list[Any]:
        pairs = zip(kinds, function.args, strict=True)
        return [self.context.get_data_as_value(builder, kind, value) for kind, value in pairs]

    def return_value(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        builder.ret(value)

    def return_user_exc(self, builder: ir.IRBuilder, *_: Any, **__: Any) -> None:
        builder.unreachable()

    def _make_call_helper(self, builder: ir.IRBuilder) -> None:
        return None


class _TargetContext(cpu.CPUContext):  # type: ignore[misc]
    def load_additional_registries(self) -> None:
        from numba.cpython import builtins, iterators, numbers, rangeobj, tupleobj  # noqa: F401

    @cached_property
    def call_conv(self) -> _CConvention:
        return _CConvention(self)


@cache
def _context() -> _TargetContext:
    context = _TargetContext(_TypingContext())
    context.refresh()
    install_evaluator(context, models.OpaqueModel)
    return context


class Unit:
    """An LLVM module that functions are lowered into. It stands in for Numba's code library."""

    def __init__(self) -> None:
        self.module: ir.Module = _context().create_module("fusejit")

    def add(
        self, function: Callable[..., Any], arguments: Sequence[Any], name: str, noalias: bool
    ) -> ir.Function:
        context = _context()
        with global_compiler_lock, targetconfig.ConfigStack().enter(compiler.Flags()):
            code = compiler.run_frontend(function)
            typed = typed_passes.type_inference_stage(
                context.typing_context, context, code, tuple(arguments), None
            )
            descriptor = funcdesc.PythonFunctionDescriptor.from_specialized_function(
                code, *typed[:3], lambda *_, **__: name, False, noalias, abi_tags=()
            )
            lower = lowering.Lower(context, self, descriptor, code, metadata={})
            with context.push_code_library(self):
                lower.lower_normal_function(descriptor)
        return lower.function

    def create_ir_module(self, name: str) -> ir.Module:
        return self.module
