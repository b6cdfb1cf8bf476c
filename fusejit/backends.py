"""The four backends, and the choice among them. Each is imported only when it is used."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, get_args, runtime_checkable

from fusejit import environment
from fusejit.errors import FusejitError
from fusejit.runtime.cuda.probe import (
    gpu_obstacle,
    has_driver,
    least_card,
    numba_obstacle,
    require_gpu,
)
from fusejit.schedule.gpu_limits import H100, Card

if TYPE_CHECKING:
    from fusejit.emit.code import KernelCode, Launches
    from fusejit.ir.program import Program
    from fusejit.schedule.nest import Target

__all__ = [
    "BACKENDS",
    "Backend",
    "Executable",
    "SelfTiming",
    "card_of",
    "choose_backend",
    "gpu_obstacle",
    "may_choose_gpu",
    "numba_obstacle",
    "prepare",
    "prepare_for_cpu",
    "ptx",
    "target_of",
]

Backend = Literal["cuda", "simulator", "checker", "cpu"]
BACKENDS: tuple[Backend, ...] = get_args(Backend)

_has_backend = environment.reader("FUSEJIT_BACKEND")
_has_simulator = environment.reader("NUMBA_ENABLE_CUDASIM")


class Executable(Protocol):
    def run(self, buffers: Sequence[Any], scalars: Sequence[Any]) -> None:
        """Launches every kernel, given arrays by `Array.slot` and numbers by `Scalar.slot`.

        Any number of threads may call this at once.
        """


@runtime_checkable
class SelfTiming(Protocol):
    def seconds(self, buffers: Sequence[Any], scalars: Sequence[Any]) -> float:
        """Runs, and gives the time of the kernels without that of any copies."""


def choose_backend(name: str | None) -> Backend:
    """Where nothing names one, work starts on the CPU. See `may_choose_gpu`."""
    origin = "backend"
    if name is None and _has_backend():
        name, origin = os.environ.get("FUSEJIT_BACKEND") or None, "FUSEJIT_BACKEND"
    if name is None:
        if _has_simulator() and os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0":
            return "simulator"
        return "cpu"
    if name not in BACKENDS:
        choices = ", ".join(map(repr, BACKENDS))
        raise ValueError(f"unknown {origin} {name!r}: choose one of {choices}")
    return name


def may_choose_gpu(name: str | None) -> bool:
    """Whether work goes to a GPU if its arrays are there, or if it repays the copies."""
    is_open = name is None and not os.environ.get("FUSEJIT_BACKEND")
    return is_open and has_driver() and choose_backend(None) == "cpu"


def target_of(backend: Backend) -> Target:
    return "cpu" if backend == "cpu" else "cuda"


def card_of(backend: Backend) -> Card:
    """The GPU to plan for."""
    return least_card() if backend == "cuda" and not gpu_obstacle() else H100


def prepare(launches: Launches, backend: Backend) -> Executable:
    """Compiles the kernels that no cache holds."""
    match backend:
        case "checker":
            from fusejit.checker.executable import CheckedExecutable

            return CheckedExecutable(launches)
        case "cpu":
            from fusejit.runtime.cpu.compiler import compile_plan
            from fusejit.runtime.cpu.executable import CpuExecutable

            return CpuExecutable(compile_plan(launches))
        case "simulator":
            if obstacle := numba_obstacle():
                raise FusejitError(f'{obstacle}. Use backend="checker" in place of "simulator".')
            from fusejit.runtime.cuda.simulator import SimulatedExecutable

            return SimulatedExecutable(launches)
        case "cuda":
            require_gpu()
            from fusejit.runtime.cuda.executable import CudaExecutable

            return CudaExecutable(launches)


def prepare_for_cpu(program: Program, fastmath: bool) -> Executable:
    """With the automatic schedule. It plans only if no cache holds a plan that fits."""
    from fusejit.runtime.cpu.executable import CpuExecutable
    from fusejit.runtime.cpu.planner import plan_for

    return CpuExecutable(plan_for(program, fastmath))


def ptx(kernel: KernelCode, cc: tuple[int, int] = (9, 0)) -> str:
    """The kernel's PTX, which takes the CUDA toolkit but no GPU or driver."""
    from fusejit.runtime.cuda.assemble import compile_ptx

    return compile_ptx(kernel, cc)
