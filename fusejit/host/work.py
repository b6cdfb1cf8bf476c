"""Rough estimates of how long the steps of a host program take, in nanoseconds."""

from collections.abc import Sequence

from fusejit.host.program import Compute, Draw, Launch, Loop, Step, Store, bodies

# Operations whose names start like these call a library.
_LIBRARY_OPS = ("c.", "exp", "log", "sin", "cos", "tan", "arc", "power")
_STEP_WORK, _LIBRARY_WORK = 0.5, 10


def work_of(body: Sequence[Step], inner_loops: bool = False) -> tuple[float, float]:
    """The time that one trip takes outside kernels, and how many stores it makes."""
    work = stores = 0.0
    for step in body:
        times = step.typical_count * inner_loops if isinstance(step, Loop) else 1
        is_library = isinstance(step, Draw) or (
            isinstance(step, Compute) and step.op.startswith(_LIBRARY_OPS)
        )
        work += _LIBRARY_WORK if is_library else _STEP_WORK
        stores += isinstance(step, Store)
        for inner in bodies(step) if times else ():
            inner_work, inner_stores = work_of(inner, inner_loops)
            work += times * inner_work
            stores += times * inner_stores
    return work, stores


def work_of_kernels(body: Sequence[Step]) -> float:
    work = 0.0
    for step in body:
        times = max(step.typical_count, 1) if isinstance(step, Loop) else 1
        work += step.work if isinstance(step, Launch) else 0
        work += times * sum(map(work_of_kernels, bodies(step)))
    return work
