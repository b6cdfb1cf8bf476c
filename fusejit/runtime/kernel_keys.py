"""What a kernel's machine code depends on."""

from functools import cache

from fusejit.emit.code import KernelCode, Parameter, Scratch, TaskBound
from fusejit.ir.expr import Scalar
from fusejit.ir.program import Array


@cache
def versions(*distributions: str) -> str:
    """Read from their metadata, since importing them takes longer than loading a kernel."""
    from importlib.metadata import version

    return " ".join(f"{name}=={version(name)}" for name in distributions)


def kernel_key(kernel: KernelCode) -> str:
    """Sizes and slots are not part of it."""
    parameters = [parameter_key(parameter) for parameter in kernel.parameters]
    return f"{kernel.source}{parameters} {kernel.index_type.char} fastmath={kernel.fastmath}"


def parameter_key(parameter: Parameter) -> str:
    match value := parameter.value:
        case Array() | Scratch() | Scalar():
            return f"{type(value).__name__} {value.dtype.str} {parameter.written}"
        case TaskBound():
            return repr(value)
    return "index"
