"""What a worker runs for one chunk: assemble its windows, and launch the kernels."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fusejit.backends import (
    Backend,
    Executable,
    card_of,
    choose_backend,
    prepare,
    prepare_for_cpu,
    target_of,
)
from fusejit.compile import PlannedProgram, plan_program
from fusejit.forking import compiler_lock
from fusejit.interop.chunked.pickling import unpack
from fusejit.ir.expr import DType
from fusejit.ir.program import VECTOR_BYTES, Program

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Settings:
    """Without a `backend`, each worker chooses its own.

    A function has a new identity each time that it is unpickled, so `token` stands for `schedule`.
    """

    backend: str | None
    fastmath: bool
    schedule: Callable[[Any], object] | None = field(default=None, compare=False)
    token: uuid.UUID | None = None

    def plan(self, program: Program, backend: Backend) -> PlannedProgram:
        target, card = target_of(backend), card_of(backend)
        return plan_program(program, target, self.schedule, self.fastmath, card=card)


class Piece(NamedTuple):
    """`window[target] = blocks[block][source]`, where that block has `shape`."""

    block: int
    shape: Shape
    source: tuple[slice, ...]
    target: tuple[slice, ...]


class Input(NamedTuple):
    shape: Shape
    dtype: DType
    pieces: tuple[Piece, ...]


class Work(NamedTuple):
    """A packed program, whose outputs have one `shape`."""

    program: bytes
    inputs: tuple[Input, ...]
    shape: Shape
    dtypes: tuple[DType, ...]


@dataclass(frozen=True, repr=False)
class Task:
    """Takes blocks, and gives a block of each output: a tuple if there are several."""

    work: Work
    scalars: tuple[Any, ...]
    settings: Settings

    def __call__(self, *blocks: Any) -> Any:
        work, settings = self.work, self.settings
        # Threads that want the same program wait for the first to plan it.
        with compiler_lock:
            executable = _executable(work.program, choose_backend(settings.backend), settings)
        inputs = [_assembled(window, blocks) for window in work.inputs]
        outputs = [np.empty(work.shape, dtype) for dtype in work.dtypes]
        executable.run([*inputs, *outputs], self.scalars)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


@lru_cache(maxsize=256)
def _executable(program: bytes, backend: Backend, settings: Settings) -> Executable:
    if backend == "cpu" and settings.schedule is None:
        return prepare_for_cpu(unpack(program), settings.fastmath)
    return prepare(settings.plan(unpack(program), backend).launches, backend)


def _assembled(window: Input, blocks: Sequence[Any]) -> Any:
    parts = [_part(piece, blocks[piece.block], window.dtype) for piece in window.pieces]
    first = parts[0]
    is_dense = first.flags.c_contiguous and first.ctypes.data % VECTOR_BYTES == 0
    if len(parts) == 1 and is_dense and first.dtype == window.dtype:
        return first
    array = np.empty(window.shape, window.dtype)
    for piece, part in zip(window.pieces, parts, strict=True):
        array[piece.target] = part
    return array


def _part(piece: Piece, block: Any, dtype: DType) -> Any:
    if np.shape(block) != piece.shape:
        raise ValueError(
            f"a block has shape {np.shape(block)}, but its Dask array's chunks say {piece.shape}"
        )
    if np.ma.isMaskedArray(block):
        raise ValueError("a block is a masked array, but its Dask array's meta says ndarray")
    if piece.shape and not np.can_cast(block.dtype, dtype):
        raise ValueError(f"a block has dtype {block.dtype}, but its Dask array says {dtype}")
    key: Any = (*piece.source, ...)
    return np.asarray(block)[key]
