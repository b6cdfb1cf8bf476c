"""Compiles each thing once: looks in memory, then on disk, and only then runs a compiler."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from fusejit.emit.code import KernelCode, Parameter, Scratch, TaskBound
from fusejit.ir.expr import Scalar
from fusejit.ir.program import Array
from fusejit.runtime import cache as disk
from fusejit.runtime.forking import fork_safe_lock

Loaded = TypeVar("Loaded")

# Code that an executable still uses outlives its place here.
MOST_IN_MEMORY = 512

_in_memory: dict[tuple[str, object], Any] = {}

# Numba and LLVM compile one thing at a time.
compiler_lock = fork_safe_lock()


def compiled(
    key: str, build: Callable[[], bytes], load: Callable[[bytes], Loaded], where: object = None
) -> Loaded:
    """`load(build())`, loaded once for each `where`.

    The key covers all that the built code depends on, apart from fusejit itself.
    """
    found: Loaded | None = _in_memory.get((key, where))
    if found is not None:
        return found
    with compiler_lock:
        found = _in_memory.get((key, where))
        if found is None:
            found = _in_memory[key, where] = load(_on_disk(key + _compiler_digest(), build))
            if len(_in_memory) > MOST_IN_MEMORY:
                del _in_memory[next(iter(_in_memory))]
        return found


def _on_disk(key: str, build: Callable[[], bytes]) -> bytes:
    data = disk.load(key)
    if data is None:
        data = build()
        disk.store(key, data)
    return data


@cache
def _compiler_digest() -> str:
    """Changes with the source of everything that turns a kernel's text into machine code."""
    package = Path(__file__).parent.parent
    paths = [
        path
        for part in ("runtime", "codegen", "scalars")
        for path in (package / part).rglob("*.py")
    ]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()


@cache
def versions(*distributions: str) -> str:
    """Read from their metadata, since importing them takes longer than loading a kernel."""
    from importlib.metadata import version

    return " ".join(f"{name}=={version(name)}" for name in distributions)


def kernel_key(kernel: KernelCode) -> str:
    """All that a kernel's machine code depends on. Sizes and slots are not part of it."""
    parameters = [_parameter_key(parameter) for parameter in kernel.parameters]
    return f"{kernel.source}{parameters} {kernel.index_type.char} fastmath={kernel.fastmath}"


def _parameter_key(parameter: Parameter) -> str:
    match value := parameter.value:
        case Array() | Scratch() | Scalar():
            return f"{type(value).__name__} {value.dtype.str} {parameter.written}"
        case TaskBound():
            return repr(value)
    return "index"
