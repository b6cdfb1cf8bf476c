"""Whether LLVM is to optimise a host program, and about how long compiling it then takes."""

from collections.abc import Sequence

from fusejit.host.program import Loop, Step, Variable, is_leaf, walk
from fusejit.host.work import work_of, work_of_kernels

# The optimiser would take a second or more over a longer program.
_MOST_OPTIMISED_STEPS = 1800
# Where kernels take this many times as long as the code between them, that is not optimised.
_KERNELS_TO_HOST = 20
# Rough seconds: for any program, for each step, and to vectorise each innermost loop.
_QUICK_SECONDS, _OPTIMISED_SECONDS = (0.01, 1.5e-4, 0), (0.04, 4e-4, 0.018)


def is_worth_optimising(body: Sequence[Step]) -> bool:
    """The optimiser takes seconds over the many small loops of a multigrid's coarse levels."""
    steps = list(walk(body))
    if len(steps) > _MOST_OPTIMISED_STEPS:
        return False
    for loop in (step for step in steps if isinstance(step, Loop)):
        if isinstance(loop.count, Variable | None) and not work_of_kernels(loop.body):
            return True
    return work_of_kernels(body) < _KERNELS_TO_HOST * work_of(body, inner_loops=True)[0]


def seconds_to_compile(body: Sequence[Step]) -> float:
    steps = list(walk(body))
    loops = sum(isinstance(step, Loop) and is_leaf(step.body) for step in steps)
    any_program, step, loop = _OPTIMISED_SECONDS if is_worth_optimising(body) else _QUICK_SECONDS
    return any_program + step * len(steps) + loop * loops
