"""A kernel as an LLVM module that exports `entry(arguments, scratch, first, last)`."""

import ast

from llvmlite import ir

from fusejit.codegen import machine
from fusejit.codegen.cpu.expressions import WORD, load, pointer_type
from fusejit.codegen.cpu.loop_hints import attach_hints, intricate_indices
from fusejit.codegen.cpu.statements import FunctionWriter
from fusejit.codegen.cpu.streams import finish_streams
from fusejit.codegen.variables import Typed
from fusejit.emit.code import KernelCode, Parameter, Scratch, TaskBound
from fusejit.ir.expr import INT64, DType, Scalar
from fusejit.ir.program import Array
from fusejit.scalars.emitter import add_attributes
from fusejit.scalars.llvm import llvm_type


def words_for(parameter: Parameter) -> int:
    """How many 64-bit words of `arguments` it takes. Scratch is given as an offset in bytes."""
    if isinstance(parameter.value, TaskBound):
        return 0
    return -(-parameter.value.dtype.itemsize // 8) if isinstance(parameter.value, Scalar) else 1


def kernel_assembly(kernel: KernelCode) -> str:
    """The module before it is optimised."""
    (definition,) = kernel.tree.body
    assert isinstance(definition, ast.FunctionDef)
    kind = ir.FunctionType(WORD, [_type_of(parameter) for parameter in kernel.parameters])
    body = ir.Function(machine.new_module(), kind, "body")
    body.linkage = "internal"
    # Inlining would have it optimised twice, with weaker facts about aliasing.
    body.attributes.add("noinline")
    # A call of `memcpy` for each row is up to ten times slower where rows are a page apart.
    add_attributes(body, '"no-builtin-memcpy"', '"no-builtin-memmove"')
    arguments = {}
    for parameter, argument in zip(kernel.parameters, body.args, strict=True):
        arguments[parameter.name] = Typed(argument, _dtype_of(parameter))
        if isinstance(argument.type, ir.PointerType):
            argument.add_attribute("noalias")
    hidden = set(intricate_indices(definition.body))
    writer = FunctionWriter(body, arguments, {}, kernel.fastmath, hidden=hidden)
    writer.write(definition.body)
    attach_hints(kernel, body, writer.latches)
    # Wide loads often straddle two cache lines, so they pay only where arithmetic is the bound.
    if machine.has_fast_wide_vectors() and writer.values.cost > writer.values.accesses:
        add_attributes(body, '"prefer-vector-width"="512"')
    _add_entry(kernel, body)
    return str(body.module)


def _dtype_of(parameter: Parameter) -> DType:
    value = parameter.value
    return value.dtype if isinstance(value, Array | Scratch | Scalar) else INT64


def _type_of(parameter: Parameter) -> ir.Type:
    is_pointer = isinstance(parameter.value, Array | Scratch)
    return (pointer_type if is_pointer else llvm_type)(_dtype_of(parameter))


def _add_entry(kernel: KernelCode, body: ir.Function) -> None:
    kind = ir.FunctionType(WORD, [WORD.as_pointer(), WORD, WORD, WORD])
    entry = ir.Function(body.module, kind, "entry")
    words, scratch, *bounds = entry.args
    builder = ir.IRBuilder(entry.append_basic_block())
    arguments, position = [], 0
    for parameter, formal in zip(kernel.parameters, body.args, strict=True):
        word = builder.gep(words, [WORD(position)])
        position += words_for(parameter)
        match parameter.value:
            case TaskBound(is_stop):
                value = bounds[is_stop]
            case Scratch():
                value = builder.inttoptr(builder.add(scratch, builder.load(word)), formal.type)
            case Scalar(dtype=dtype):
                value = load(builder, builder.bitcast(word, pointer_type(dtype)), dtype)
            case _:
                value = builder.load(builder.bitcast(word, formal.type.as_pointer()))
        arguments.append(value)
    builder.call(body, arguments)
    finish_streams(builder)
    builder.ret(WORD(0))
