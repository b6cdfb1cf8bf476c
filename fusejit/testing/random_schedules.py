"""`schedules`: draws a schedule for each segment of a function, and joins them as source."""

import functools
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hypothesis import strategies as st

from fusejit.driver.decorator import Fused
from fusejit.graph.pipeline import build_graph
from fusejit.ir.program import Loop, Program, Step, loads
from fusejit.schedule.language import Schedule
from fusejit.schedule.restructure import input_arrays
from fusejit.schedule.state import ScheduleState
from fusejit.testing.choices import Chooser, independent
from fusejit.testing.random_placement import place_stages
from fusejit.testing.recording import record_segments

_HEADER = "def schedule(s):\n"


@dataclass(frozen=True, repr=False)
class DrawnSchedule:
    """A value for `schedule=`. It runs its source, so what it prints is all that it does."""

    source: str

    def __call__(self, s: Schedule) -> None:
        namespace: dict[str, Any] = {}
        exec(self.source, namespace)
        namespace["schedule"](s)

    def __repr__(self) -> str:
        return self.source

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis would indent the source, or show this as a call."""
        printer.text(f"\n{self.source}")


def schedules(fn: Callable[..., Any], *args: Any) -> st.SearchStrategy[DrawnSchedule]:
    """Legal values for `schedule=`, on every backend, when `fn` is called with arrays like `args`.

    An example prints as a function that can be pasted, and shrinks towards the automatic schedule.
    """
    plain = fn.__wrapped__ if isinstance(fn, Fused) else fn
    branches = functools.cache(lambda: _branches(record_segments(plain, args)))
    return independent(_schedules(branches))


@st.composite
def _schedules(draw: st.DrawFn, branches: Callable[[], dict[str, Program]]) -> DrawnSchedule:
    choose = Chooser(draw)
    bodies = {test: _draw_body(choose, segment) for test, segment in branches().items()}
    if "" in bodies:
        return DrawnSchedule(_HEADER + bodies[""])
    text = "outputs = [(out.name, out.shape) for out in s.outputs]\n"
    for number, (test, body) in enumerate(bodies.items()):
        text += f"{'elif' if number else 'if'} {test}:\n{body}"
    return DrawnSchedule(_HEADER + textwrap.indent(text, "    "))


def _draw_body(choose: Chooser, segment: Program) -> str:
    state = ScheduleState(build_graph(segment), "cuda")
    s = Schedule(state)
    if any(isinstance(step, Loop) for step in segment.steps) and choose.chance(2, 3):
        s.time_tile(choose.among((2, 3, 1, 4)))
    for name in _inputs(state):
        if choose.chance(1, 3):
            s.cache(name)
        if choose.chance(1, 8):
            s.cache(name, choose.among(s.outputs))
    place_stages(choose, state)
    return state.script().removeprefix(_HEADER)


def _inputs(state: ScheduleState) -> list[str]:
    return list(input_arrays(state)) if state.stages else []


@dataclass(frozen=True)
class _Appearance:
    """What a schedule function can see of a segment."""

    outputs: tuple[tuple[str, tuple[int, ...]], ...]
    names: frozenset[str]


def _branches(segments: Sequence[Program]) -> dict[str, Program]:
    """The segments to schedule, each under the test that picks it out, if it needs one.

    Segments that look alike but compute differently are left to the automatic scheduler.
    """
    if len(segments) == 1:
        return {"": segments[0]}
    groups: dict[_Appearance, dict[object, Program]] = {}
    for segment in segments:
        state = ScheduleState(build_graph(segment), "cuda")
        outputs = tuple((out.name, out.shape) for out in Schedule(state).outputs)
        looks = _Appearance(outputs, frozenset([*state.by_name, *_inputs(state)]))
        groups.setdefault(looks, {})[_structure(state), _trips(segment.steps)] = segment
    return {
        _test_for(looks, list(groups)): segment
        for looks, alike in groups.items()
        if len(alike) == 1
        for segment in alike.values()
    }


def _structure(state: ScheduleState) -> str:
    """All that the legality of a schedule depends on."""
    return repr(
        [
            (
                stage.name,
                stage.is_output,
                state.blocks.index(stage.block),
                [axis.stop for axis in stage.stage.axes + stage.stage.reduce_axes],
                [producer.name for producer in state.producers(stage)],
                loads(stage.stage.body),
            )
            for stage in state.stages
        ]
    )


def _trips(steps: Sequence[Step]) -> tuple[object, ...]:
    """The loops' counts of trips, which decide the stages that `time_tile` makes."""
    return tuple((step.trips, _trips(step.body)) for step in steps if isinstance(step, Loop))


def _test_for(looks: _Appearance, everyone: Sequence[_Appearance]) -> str:
    rivals = [other for other in everyone if other.outputs == looks.outputs and other != looks]
    telling = sorted({min(looks.names ^ rival.names) for rival in rivals})
    tests = [f"{name!r} {'in' if name in looks.names else 'not in'} s" for name in telling]
    return " and ".join([f"outputs == {list(looks.outputs)}", *tests])
