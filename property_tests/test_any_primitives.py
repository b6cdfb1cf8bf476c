"""Any sequence of primitives, legal or not, raises `ScheduleError` or gives NumPy's answer."""

import contextlib

from hypothesis import given, note
from hypothesis import strategies as st

from fusejit import ScheduleError
from fusejit.schedule.nest import BLOCK_AXES, THREAD_AXES
from fusejit.testing import assert_matches_numpy, programs, schedules
from fusejit.testing.choices import Chooser, independent
from property_tests.settings import seeded

NONSENSE = (None, 0, -1, 1.5, "x", True, [], {}, (1, 2), object(), 1 << 70)


class ByteChooser(Chooser):
    """The choices of one call, drawn before its options are known."""

    def __init__(self, data):
        self._bytes = iter(data)

    def below(self, count):
        return next(self._bytes, 0) * count // 256


class Meddler:
    """Calls primitives on any stage, with axes that may be stale or another stage's."""

    def __init__(self, choose, s, used_axes):
        self.choose, self.s, self.used_axes = choose, s, used_axes

    def stage(self):
        names = [stage.name for stage in reversed(self.s._state.stages)]
        return self.s[self.or_nonsense([*names, *names, "a"])]

    def axis(self, stage):
        own = [*stage.axes, *stage.reduce_axes]
        self.used_axes += own
        return self.or_nonsense(self.used_axes if self.choose.chance(1, 20) else own)

    def or_nonsense(self, options):
        return self.choose.among(NONSENSE if not options or self.choose.chance(1, 30) else options)

    def point(self):
        host = self.stage()
        return self.or_nonsense([host]), None if self.choose.chance(1, 5) else self.axis(host)

    def call(self):
        stage, pick = self.stage(), self.or_nonsense
        arguments = {
            "compute_at": lambda: (*self.point(), pick(["shared", "local", "global"])),
            "split": lambda: (self.axis(stage), pick([2, 3, 4, 1, 9])),
            "bind": lambda: (pick([{self.axis_key(stage): pick(THREAD_AXES + BLOCK_AXES)}]),),
            "merge": lambda: (self.axis(stage), self.axis(stage)),
            "reorder": lambda: (self.axis(stage), self.axis(stage)),
            "store_at": self.point,
            "compute_with": lambda: (pick([self.stage()]),),
            "double_buffer": lambda: (pick([2, 3, 1]),),
            "swizzle": lambda: (pick(["xor", "transpose"]),),
            "cache": lambda: (pick(["a", "b", "v0"]), pick([None, stage])),
            "time_tile": lambda: (pick([2, 3]),),
        }
        arguments |= dict.fromkeys(["inline", "compute_root"], tuple)
        marks = ["unroll", "vectorize", "unswitch", "rfactor"]
        arguments |= dict.fromkeys(marks, lambda: (self.axis(stage),))
        primitive = self.choose.among([*arguments, *["compute_at", "split", "bind"] * 2])
        receiver, args = self.s if hasattr(self.s, primitive) else stage, arguments[primitive]()
        note(f"{receiver}.{primitive}{args}")
        getattr(receiver, primitive)(*args)

    def axis_key(self, stage):
        axis = self.axis(stage)
        return None if isinstance(axis, list | dict) else axis


def meddling(start, calls):
    """A schedule that carries on from `start`, and after each refusal too."""

    def schedule(s):
        if start:
            start(s)
        used_axes = []
        for data in calls:
            with contextlib.suppress(ScheduleError):
                Meddler(ByteChooser(data), s, used_axes).call()

    return schedule


@st.composite
def cases(draw):
    """A program, perhaps a legal schedule for it, and further calls."""
    program = draw(programs())
    start = draw(st.none() | schedules(program.function, *program.args))
    count = draw(st.integers(1, 4 if start else 16))
    return program, start, [draw(st.binary(min_size=16, max_size=16)) for _ in range(count)]


@seeded(80, thorough=250)
@given(independent(cases()))
def test_nothing_but_schedule_errors_escape(case):
    program, start, calls = case
    schedule = meddling(start, calls)
    with contextlib.suppress(ScheduleError):
        assert_matches_numpy(program.function, *program.args, backend="checker", schedule=schedule)
