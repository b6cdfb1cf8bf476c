"""`Schedule`, the argument of a schedule function."""

import sys
from collections.abc import Callable, Iterable

from fusejit.errors import ScheduleError
from fusejit.graph.pipeline import time_tiled
from fusejit.ir.line import Line
from fusejit.schedule import restructure
from fusejit.schedule.handle import StageHandle, positive_count
from fusejit.schedule.nest import Target
from fusejit.schedule.siblings import merge_siblings
from fusejit.schedule.state import ScheduleState


class Schedule:
    """The stages of one flushed segment, by the names of the function's variables."""

    def __init__(self, state: ScheduleState) -> None:
        self._state = state

    @property
    def target(self) -> Target:
        """`"cuda"` or `"cpu"`."""
        return self._state.target

    @property
    def outputs(self) -> list[StageHandle]:
        """Returned values, then written arguments."""
        return [StageHandle(self._state, stage) for stage in self._state.output_stages()]

    def __contains__(self, name: str) -> bool:
        return name in (*self._state.by_name, *restructure.input_arrays(self._state))

    def __getitem__(self, name: str) -> StageHandle:
        """The stage last bound to `name`. For a parameter, this is `cache(name)`."""
        if isinstance(name, str) and name in self._state.by_name:
            return StageHandle(self._state, self._state.by_name[name])
        if name in self:
            return self.cache(name)
        named = [s.name for s in self._state.stages if s.stage.name or s.is_output]
        known = dict.fromkeys([*restructure.input_arrays(self._state), *named])
        raise _unknown("stage", name, known)

    def cache(self, name: str, consumer: StageHandle | None = None) -> StageHandle:
        """A copy of the input `name`. The kernel that it is placed in reads it instead.

        Where several kernels read the input, name a `consumer` to get a copy for each.
        """
        state = self._state
        if not (isinstance(name, str) and isinstance(consumer, StageHandle | None)):
            raise ScheduleError(f"cache takes a name and perhaps a stage, not {(name, consumer)}.")
        near = None if consumer is None else consumer._current("cache")
        if (name, near) not in state.caches:
            inputs = restructure.input_arrays(state, near)
            if name not in inputs:
                raise _unknown("input", name, inputs)
            copy = state.caches[name, near] = restructure.cache(state, *inputs[name])
            given = f"{name!r}, {state.log.variable(near)}" if near else repr(name)
            state.log.assign([(copy, name)], f"s.cache({given})", unpack=False)
        return StageHandle(state, state.caches[name, near])

    def time_tile(self, steps: int) -> None:
        """Unroll each rolled loop by `steps` into one chain of stages. Call this first."""
        state = self._state
        steps = positive_count(steps, "time_tile: the number of steps")
        if state.caches or any(stage.touched for stage in state.stages):
            raise ScheduleError("time_tile replaces the stages. Call it before other primitives.")
        state.start_from(time_tiled(state.graph, steps))
        state.log.add(f"s.time_tile({steps})")


def _unknown(kind: str, name: str, known: Iterable[str]) -> ScheduleError:
    """Raised by a method of `Schedule`, and so two frames from the user's line."""
    frame = sys._getframe(2)
    line = Line(frame.f_code.co_filename, frame.f_lineno)
    return ScheduleError(f"there is no {kind} {name!r} ({line}). Use one of: {', '.join(known)}.")


def apply_schedule(state: ScheduleState, schedule: Callable[[Schedule], object]) -> None:
    """Run a user's schedule function."""
    state.is_users_turn = True
    schedule(Schedule(state))
    state.is_users_turn = False
    merge_siblings(state)
