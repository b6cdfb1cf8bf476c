"""For `explain`: what `policy` would make of a recorded call, were it made again and again."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from fusejit.baseline.budget import Budget, Setup
from fusejit.baseline.costs import least_saving
from fusejit.driver.policy import Policy, Tally
from fusejit.frontend import recorder
from fusejit.frontend.tape.estimates import estimate

_MOST_RECORDINGS = 4

Step = recorder.Key | recorder.LibraryCall


class Forecast(NamedTuple):
    """For each segment that comes to run in kernels, the number of the call from which it does."""

    first_calls: dict[recorder.Key, int]
    verdict: str


def forecast(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    steps: Sequence[Step],
    call: recorder.Call,
    fastmath: bool,
) -> Forecast:
    """`steps` are its segments and library calls, as they ran."""
    policy = Policy()
    history, number, first_calls = policy.history(fn, args, kwargs), 1, dict[recorder.Key, int]()
    history.refusal = call.refusal
    for _ in range(_MOST_RECORDINGS):
        tally = Tally(history)
        for step, repeats in _with_repeats(steps):
            if isinstance(step, recorder.LibraryCall):
                tally.add_library_call(step.elements)
            elif policy.buys(step, tally, repeats):
                first_calls.setdefault(step, number)
        tally.add_steps(call.steps)
        tally.is_exact &= call.follows_numpy and not fastmath
        policy.review(tally, has_replay=call.refusal is None)
        if history.purchase:
            number += math.ceil(history.purchase.calls_left)
            policy.complete(history)
        elif history.wanted:
            history.calls = math.ceil(history.next_recording)
            number += history.calls
        else:
            break
    if not first_calls:
        return Forecast({}, f"A call like this runs in NumPy, because {history.why_plain()}.")
    if max(first_calls.values()) == 1:
        verdict = "Kernels run from the first call."
    else:
        verdict = _later(min(first_calls.values()) == 1, max(first_calls.values()), tally.is_exact)
    if call.refusal:
        verdict += f" Each call is recorded again, because {call.refusal}."
    return Forecast(first_calls, verdict)


def _with_repeats(steps: Sequence[Step]) -> Iterator[tuple[Step, int | None]]:
    """A call knows that a loop repeats a segment only once that has run before."""
    total, done = Counter(steps), Counter[Step]()
    for step in steps:
        done[step] += 1
        yield step, (total[step] - done[step]) * (done[step] > 1) if total[step] > 1 else None


def around_loops(keys: Sequence[recorder.Key]) -> Forecast:
    """Outside the loops of a function that runs as plain Python, only heavy work is compiled."""
    found = list(map(estimate, keys))
    price = sum({each.family: each.price for each in found}.values())
    if sum(each.saving for each in found) >= least_saving(Budget(), price, [*Setup], False):
        return Forecast(dict.fromkeys(keys, 1), "")
    return Forecast({}, "NumPy does the work outside its loops, which is little." * bool(keys))


def _later(some_run_at_once: bool, number: int, is_exact: bool) -> str:
    start = "Some kernels run from the first call. For the rest, " if some_run_at_once else ""
    when = (
        f"when they are ready or on disk, and by call {number:,} at the latest"
        if is_exact
        else f"at call {number:,}, since they may round otherwise"
    )
    return (
        f"{start}NumPy does the work at first, because one call would not repay compiling. Kernels "
        f"are compiled in the background and take over {when}. "
        "Pass backend='cpu' to compile at once."
    )
