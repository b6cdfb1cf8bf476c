"""The decorator's options, checked when it is applied."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fusejit.backends import Backend, card_of, choose_backend, target_of
from fusejit.immutable import immutable

if TYPE_CHECKING:
    from fusejit.compile import PlannedProgram
    from fusejit.ir.program import Program

ScheduleFunction = Callable[[Any], object]


@immutable(eq=False)
class Options:
    backend: str | None = None
    schedule: ScheduleFunction | None = None
    strict: bool = False
    fastmath: bool = False
    autotune: bool = False

    def __post_init__(self) -> None:
        if self.backend is not None:
            choose_backend(self.backend)
        if self.schedule is not None and not callable(self.schedule):
            raise TypeError(f"schedule must be a function of one argument, not {self.schedule!r}")
        for name in ("strict", "fastmath", "autotune"):
            if not isinstance(value := getattr(self, name), bool) and not _is_numpy_bool(value):
                raise TypeError(f"{name} must be True or False, not {value!r}")

    @property
    def insists_on_kernels(self) -> bool:
        """Whether fusible work runs in kernels even where NumPy would be faster."""
        return bool(self.backend or self.schedule or self.strict or self.autotune)

    def compiles_loops(self, backend: Backend) -> bool:
        """Whether long loops are compiled whole, and not recorded trip by trip."""
        return backend in ("cpu", "cuda") and not (self.schedule or self.autotune)

    def plan(self, program: Program, backend: Backend, variant: int = 0) -> PlannedProgram:
        # Planning and lowering are half of the package, and would slow down `import fusejit`.
        from fusejit.compile import plan_program

        target, card = target_of(backend), card_of(backend)
        return plan_program(program, target, self.schedule, self.fastmath, variant, card=card)


def _is_numpy_bool(value: object) -> bool:
    import numpy as np

    return isinstance(value, np.bool_)
