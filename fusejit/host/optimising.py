"""Whether LLVM is to optimise a host program, and about how long compiling it then takes."""

from collections.abc import Sequence

from fusejit.host.program import Launch, Loop, Step, Variable, bodies, is_leaf, walk, work_of

# The optimiser would take a second or more over a longer program.
_MOST_OPTIMISED_STEPS = 1800
# Where kernels take this many times as long as the code between them, that is not optimised.
_KERNELS_TO_HOST = 20
# Rough seconds: for any program, for each step, and to vectorise each innermost loop.
_PROGRAM_SECONDS, _STEP_SECONDS, _LOOP_SECONDS = 0.04, 1.5e-4, 0.025


def is_worth_optimising(body: Sequence[Step]) -> bool:
    """The optimiser takes seconds over the many small loops of a multigrid's coarse levels."""
    steps = list(walk(body))
    if len(steps) > _MOST_OPTIMISED_STEPS:
        return False
    for loop in (step for step in steps if isinstance(step, Loop)):
        if isinstance(loop.count, Variable | None) and not _work_of_kernels(loop.body):
            return True
    return _work_of_kernels(body) < _KERNELS_TO_HOST * work_of(body, inner_loops=True)[0]


def seconds_to_compile(body: Sequence[Step]) -> float:
    steps = list(walk(body))
    loops = sum(isinstance(step, Loop) and is_leaf(step.body) for step in steps)
    vectorising = _LOOP_SECONDS * loops * is_worth_optimising(body)
    return _PROGRAM_SECONDS + _STEP_SECONDS * len(steps) + vectorising


def _work_of_kernels(body: Sequence[Step]) -> float:
    work = 0.0
    for step in body:
        times = max(step.typical_count, 1) if isinstance(step, Loop) else 1
        work += step.work if isinstance(step, Launch) else 0
        work += times * sum(map(_work_of_kernels, bodies(step)))
    return work
