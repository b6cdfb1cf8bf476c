"""Compiles a module of Python functions on 64-bit words, such as the launcher.

Such a module may call the intrinsics here, to which `(base, index)` means word `index` of the
block at address `base`.
"""

import ast
import inspect
from collections.abc import Callable
from functools import partial
from types import ModuleType

from llvmlite import ir

from fusejit.codegen import machine
from fusejit.codegen.cpu.expressions import WORD, IndexFunction
from fusejit.codegen.cpu.statements import FunctionWriter
from fusejit.codegen.variables import Typed
from fusejit.ir.expr import INT64
from fusejit.scalars.emitter import add_attributes

_INTRINSICS: dict[str, IndexFunction] = {}


def module_assembly(source: ModuleType, optimised: bool) -> str:
    """Each function may call those above it, and read the module's integers.

    Code that is not `optimised` takes a third of the time to make.
    """
    module, functions = machine.new_module(), dict(_INTRINSICS)
    constants = {name: Typed(WORD(n), INT64) for name, n in vars(source).items() if type(n) is int}
    for definition in ast.parse(inspect.getsource(source)).body:
        if isinstance(definition, ast.FunctionDef):
            names = [argument.arg for argument in definition.args.args]
            kind = ir.FunctionType(WORD, [WORD] * len(names))
            function = ir.Function(module, kind, definition.name)
            if not optimised:
                add_attributes(function, "noinline", "optnone")
            given = {n: Typed(value, INT64) for n, value in zip(names, function.args, strict=True)}
            writer = FunctionWriter(function, constants | given, functions, only_indices=True)
            writer.write(definition.body)
            functions[definition.name] = partial(_call_directly, function)
    return str(module)


def _call_directly(function: ir.Function, builder: ir.IRBuilder, *arguments: ir.Value) -> ir.Value:
    return builder.call(function, arguments)


def _intrinsic(emit: IndexFunction) -> Callable[..., int]:
    _INTRINSICS[emit.__name__] = emit
    return emit


def _word(builder: ir.IRBuilder, base: ir.Value, index: ir.Value) -> ir.Value:
    return builder.gep(builder.inttoptr(base, WORD.as_pointer()), [index])


@_intrinsic
def read(builder: ir.IRBuilder, *place: ir.Value) -> ir.Value:
    return builder.load_atomic(_word(builder, *place), "acquire", 8)


@_intrinsic
def write(builder: ir.IRBuilder, base: ir.Value, index: ir.Value, value: ir.Value) -> ir.Value:
    builder.store_atomic(value, _word(builder, base, index), "release", 8)
    return value


@_intrinsic
def copy(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, size: ir.Value) -> ir.Value:
    """Copies `size` bytes that no other thread is using."""
    pointer = ir.IntType(8).as_pointer()
    memcpy = builder.module.declare_intrinsic("llvm.memcpy", [pointer, pointer, WORD])
    places = [builder.inttoptr(address, pointer) for address in (target, source)]
    builder.call(memcpy, [*places, size, ir.IntType(1)(0)])
    return size


@_intrinsic
def exchange(builder: ir.IRBuilder, base: ir.Value, index: ir.Value, value: ir.Value) -> ir.Value:
    return builder.atomic_rmw("xchg", _word(builder, base, index), value, "seq_cst")


@_intrinsic
def fetch_add(builder: ir.IRBuilder, base: ir.Value, index: ir.Value, step: ir.Value) -> ir.Value:
    return builder.atomic_rmw("add", _word(builder, base, index), step, "seq_cst")


@_intrinsic
def replace(builder: ir.IRBuilder, base: ir.Value, index: ir.Value, *values: ir.Value) -> ir.Value:
    """Changes the word from the first value to the second, and says whether it held the first."""
    outcome = builder.cmpxchg(_word(builder, base, index), *values, "seq_cst")
    return builder.zext(builder.extract_value(outcome, 1), WORD)


@_intrinsic
def call(builder: ir.IRBuilder, address: ir.Value, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(WORD, [WORD] * len(arguments))
    return builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)
