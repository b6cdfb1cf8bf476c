"""Compiles kernels and the launcher to object code. Only a miss in the caches imports this."""

import ast
import inspect

from llvmlite import ir
from numba import types

from fusejit.codegen import machine
from fusejit.emit.code import KernelCode, Scratch, TaskBound
from fusejit.ir.expr import INT64
from fusejit.runtime import counters
from fusejit.runtime.cpu import launcher
from fusejit.runtime.cpu.layout import words_for
from fusejit.runtime.cpu.loop_hints import LoopHints
from fusejit.runtime.cpu.nopython import Unit
from fusejit.runtime.cpu.transposes import transpose_square
from fusejit.runtime.cpu.words import WORD_FORMS, caller_of
from fusejit.runtime.dialect import parse_kernel
from fusejit.runtime.intrinsics.indices import index_forms
from fusejit.runtime.translate import Translator, argument_types, common_forms, numba_function

_WORD = ir.IntType(64)


def kernel_assembly(kernel: KernelCode) -> str:
    """An unoptimised LLVM module that exports `entry(arguments, scratch, first, last)`."""
    definition = parse_kernel(kernel.source)
    hints = LoopHints(kernel)
    hints.mark(definition)
    definition.body = Translator().statements(definition.body)
    forms = common_forms(kernel) | hints.forms | {"transpose_square": transpose_square}
    unit = Unit()
    with numba_function(definition, forms) as function:
        body = unit.add(function, argument_types(kernel), "body", noalias=True)
    hints.attach(body)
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


class _LauncherTranslator(Translator):
    """All of the launcher is index arithmetic."""

    in_index = True


def compile_launcher() -> bytes:
    unit = Unit()
    constants = {name: value for name, value in vars(launcher).items() if type(value) is int}
    forms = {**index_forms(INT64), **WORD_FORMS, **constants}
    for definition in ast.parse(inspect.getsource(launcher)).body:
        if isinstance(definition, ast.FunctionDef):
            statements = definition.body[bool(ast.get_docstring(definition)) :]
            definition.body = _LauncherTranslator().statements(statements)
            arguments = [types.int64] * len(definition.args.args)
            with numba_function(definition, forms) as function:
                lowered = unit.add(function, arguments, definition.name, noalias=False)
            forms[definition.name] = caller_of(lowered)
    return machine.object_code(str(unit.module))
