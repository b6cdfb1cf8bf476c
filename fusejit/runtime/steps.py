"""Ways to go through the launches of a program."""

from collections.abc import Iterable, Iterator, Mapping

from fusejit.emit.code import KernelCode, Repeat
from fusejit.ir.index import Index, Var, as_index
from fusejit.ir.ranges import evaluate, length

Steps = Iterable[KernelCode | Repeat]


def counter_values(repeat: Repeat) -> range:
    return range(evaluate(repeat.counter.start), evaluate(repeat.counter.stop))


def kernels(steps: Steps) -> Iterator[tuple[KernelCode, int]]:
    """Each kernel at each of its places in `steps`, and how often it is launched from there."""
    for step in steps:
        if isinstance(step, Repeat):
            trips = max(length(step.counter), 0)
            yield from ((kernel, trips * times) for kernel, times in kernels(step.body))
        else:
            yield step, 1


def launch_count(steps: Steps) -> int:
    return sum(times for _, times in kernels(steps))


def unrolled(
    steps: Steps, counters: Mapping[Var, int] | None = None
) -> Iterator[tuple[KernelCode, Mapping[Var, int]]]:
    """Every launch in order, with the values of the counters around it."""
    counters = counters or {}
    for step in steps:
        if isinstance(step, Repeat):
            for value in counter_values(step):
                yield from unrolled(step.body, {**counters, step.counter: value})
        else:
            yield step, counters


def index_argument(value: object, counters: Mapping[Var, int]) -> int:
    assert isinstance(value, Index | Var | int)
    return evaluate(as_index(value), counters)


def affine_parts(index: Index) -> tuple[int, dict[Var, int]]:
    """The value of `index` where every counter is zero, and its slope in each counter."""
    origin = dict.fromkeys(index.variables, 0)
    constant = evaluate(index, origin)
    return constant, {var: evaluate(index, {**origin, var: 1}) - constant for var in origin}
