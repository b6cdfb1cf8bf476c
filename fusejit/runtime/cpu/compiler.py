"""Compiles kernels and the launcher to object code. Only a miss in the caches imports this."""

from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types

from fusejit.emit.code import KernelCode, Scratch, TaskBound
from fusejit.runtime import counters
from fusejit.runtime.cpu import launcher, machine
from fusejit.runtime.cpu.layout import words_for
from fusejit.runtime.cpu.nopython import Intrinsic, Unit
from fusejit.runtime.dialect import parse_kernel
from fusejit.runtime.intrinsics.indices import index_forms
from fusejit.runtime.translate import Translator, argument_types, as_function
from fusejit.scalars.compiled import compiled_forms

_WORD = ir.IntType(64)


def kernel_assembly(kernel: KernelCode) -> str:
    """An unoptimised LLVM module that exports `entry(arguments, scratch, first, last)`."""
    definition = parse_kernel(kernel.source)
    definition.body = Translator().statements(definition.body)
    names = {
        **compiled_forms("cpu", kernel.fastmath, Intrinsic),
        **index_forms(kernel.index_type, Intrinsic),
    }
    unit = Unit()
    body = unit.add(as_function(definition, names), argument_types(kernel), "body", noalias=True)
    body.linkage = "internal"
    # Inlining would have it optimised twice, with weaker facts about aliasing.
    body.attributes.add("noinline")
    _add_entry(kernel, body)
    return str(unit.module)


def _add_entry(kernel: KernelCode, body: ir.Function) -> None:
    kind = ir.FunctionType(_WORD, [_WORD.as_pointer(), _WORD, _WORD, _WORD])
    entry = ir.Function(body.module, kind, "entry")
    words, scratch, *bounds = entry.args
    builder = ir.IRBuilder(entry.append_basic_block())
    arguments, position = [], 0
    for parameter, formal in zip(kernel.parameters, body.args, strict=True):
        word = builder.gep(words, [_WORD(position)])
        position += words_for(parameter)
        match parameter.value:
            case TaskBound(is_stop):
                value = bounds[is_stop]
            case Scratch():
                value = builder.inttoptr(builder.add(scratch, builder.load(word)), formal.type)
            case _:
                value = builder.load(builder.bitcast(word, formal.type.as_pointer()))
        arguments.append(value)
    builder.call(body, arguments)
    builder.ret(_WORD(0))


def compile_kernel(kernel: KernelCode) -> bytes:
    code = machine.object_code(kernel_assembly(kernel))
    counters.compiles.add()
    return code


def compile_launcher() -> bytes:
    unit = Unit()
    names: dict[str, Any] = dict(vars(launcher))
    for function in launcher.FUNCTIONS:
        name, count = function.__name__, function.__code__.co_argcount
        bound = FunctionType(function.__code__, names)
        names[name] = _caller_of(unit.add(bound, [types.int64] * count, name, noalias=False))
    return machine.object_code(str(unit.module))


def _caller_of(callee: ir.Function) -> Intrinsic:
    def call(typing: Any, *arguments: Any) -> Any:
        return types.int64(*arguments), lambda _, builder, __, args: builder.call(callee, args)

    return Intrinsic(call)
