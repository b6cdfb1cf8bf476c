"""Generated kernels and the launches that make up a run: all that the runtime is given."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from functools import cached_property

from fusejit.emit.comments import with_comments
from fusejit.immutable import immutable
from fusejit.ir.expr import DType, Scalar
from fusejit.ir.index import Index, Var
from fusejit.ir.program import Array
from fusejit.lower.buffers import Buffer
from fusejit.schedule.nest import Target

Triple = tuple[int, int, int]


@immutable
class Scratch:
    """`size` uninitialised elements for one launch, aligned to 64 bytes.

    On the CPU each worker has its own. On a GPU the whole grid shares them.
    """

    dtype: DType
    size: int


@immutable
class TaskBound:
    """An end of the range of tasks that one call of a CPU kernel runs."""

    is_stop: bool


@immutable
class Parameter:
    """A kernel parameter and what it is given.

    Arrays and scratch arrive as pointers to their first element. An `int` (a size) and a `Var`
    (the counter of a `Repeat`) or an `Index` affine in counters arrive as the kernel's
    `index_type`. No byte that the kernel writes is reached through two pointers.
    """

    name: str
    value: Array | Scratch | Scalar | Var | TaskBound | Index | int
    written: bool = False


@immutable(eq=False)
class KernelCode:
    """One loop nest as a module that defines the function `name` and nothing else.

    On the CPU, `grid[0]` counts independent tasks. `work` estimates the scalar operations of a
    whole launch. `stages` names all that the kernel computes, inlined or not.
    """

    name: str
    target: Target
    tree: ast.Module
    parameters: tuple[Parameter, ...]
    index_type: DType
    grid: Triple
    block: Triple
    shared_bytes: int
    buffers: Mapping[str, Buffer]
    stages: tuple[str, ...]
    work: int
    fastmath: bool

    @cached_property
    def source(self) -> str:
        return with_comments(self.tree)


@immutable(eq=False)
class Repeat:
    """Launches `body` for each value of `counter`."""

    counter: Var
    body: tuple[KernelCode | Repeat, ...]


@immutable(eq=False)
class Launches:
    """A lowered program. The runtime provides the memory of temporary arrays.

    Temporaries that share a slot share memory, which is as large as the largest of them.
    """

    steps: tuple[KernelCode | Repeat, ...]
