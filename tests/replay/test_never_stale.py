"""Each test gets a call replayed, changes one thing, and checks that the next call sees it."""

import abc
import collections
import enum
import functools
import math
import sys
import types

import numpy as np
import pytest

from tests.replay.helpers import assert_same, fuse, ramp

GAIN = 2.0
TABLE = ramp()
LIBRARY = types.ModuleType("library")
exec("SCALE = 3.0\ndef scaled(a):\n    return a * SCALE", vars(LIBRARY))


def helper(a, offset=1.0, *, factor=2.0):
    return a * factor + offset


@pytest.fixture
def check(recordings):
    def check(fn, change, *args):
        fused, args = fuse(fn), args or (ramp(),)
        before = [fused(*args) for _ in range(2)]
        assert len(recordings) == 1
        assert_same(before[1], fn(*args))
        change()
        want = fn(*args)
        assert not np.array_equal(want, before[0])
        for _ in range(3):
            assert_same(fused(*args), want)

    return check


@pytest.fixture
def set_global(monkeypatch):
    return lambda name, value: lambda: monkeypatch.setitem(globals(), name, value)


def test_global_number(check, set_global):
    check(lambda a: a * GAIN, set_global("GAIN", 5.0))


def test_global_array_rebound(check, set_global):
    check(lambda a: a + TABLE, set_global("TABLE", -ramp()))


def test_global_array_changed_in_place(check, set_global):
    set_global("TABLE", ramp())()
    check(lambda a: a + TABLE * 2.0, lambda: TABLE.fill(7))


def test_global_that_hides_a_builtin(check, set_global):
    check(lambda a: a * abs(-2), set_global("abs", lambda n: n))


def test_class_registered_with_an_abstract_base(check):
    shape, thing = abc.ABCMeta("Shape", (), {}), types.SimpleNamespace()
    check(lambda a: a * isinstance(thing, int | shape), lambda: shape.register(type(thing)))


def test_class_that_chooses_its_instances(check, set_global):
    class Choosy(type):
        def __instancecheck__(cls, value):
            return type(value) is np.ndarray and GAIN > 3

    chosen = Choosy("Chosen", (), {})
    check(lambda a: a * isinstance(a, chosen), set_global("GAIN", 5.0))


def test_helper_rebound(check, set_global):
    check(lambda a: helper(a), set_global("helper", lambda a: -a))


@pytest.mark.parametrize(
    ("part", "value"),
    [
        ("__defaults__", (4.0,)),
        ("__kwdefaults__", {"factor": 4.0}),
        ("__code__", (lambda a, offset, *, factor: a - offset).__code__),
    ],
)
def test_helper_changed_in_place(check, monkeypatch, part, value):
    check(lambda a: helper(a), lambda: monkeypatch.setattr(helper, part, value))


def test_global_of_a_helper_in_another_module(check, monkeypatch):
    check(lambda a: LIBRARY.scaled(a), lambda: monkeypatch.setattr(LIBRARY, "SCALE", 4.0))


def test_function_of_math_replaced(check, monkeypatch):
    check(lambda a: a * math.tau, lambda: monkeypatch.setattr(math, "tau", 1.5))


def test_cell(check):
    gain = 2.0

    def change():
        nonlocal gain
        gain = 3.0

    check(lambda a: sum(a * gain for _ in range(2)), change)


def test_attribute_of_an_attribute(check):
    model = types.SimpleNamespace(grid=types.SimpleNamespace(dx=0.5))
    check(lambda a, m: a / m.grid.dx, lambda: setattr(model.grid, "dx", 0.25), ramp(), model)


def test_attribute_of_a_function(check):
    def scaled(a):
        return a * scaled.gain

    scaled.gain = 2.0
    check(scaled, lambda: setattr(scaled, "gain", 3.0))


def new_model():
    class Base:
        rate = 0.5

        def flux(self, a):
            return a * self.rate

        @property
        def doubled(self):
            return 2 * self.rate

        @classmethod
        def default(cls):
            return cls.rate

    class Model(Base):
        def __call__(self, a):
            return super().flux(a) + self.flux(a) * self.doubled + self.default()

    return Model()


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model, "rate", 3.0),
        lambda model: setattr(type(model), "rate", 3.0),
        lambda model: setattr(type(model).__base__, "rate", 3.0),
        lambda model: setattr(model, "flux", lambda a: -a),
        lambda model: setattr(type(model), "flux", lambda self, a: -a),
        lambda model: setattr(type(model).__base__, "flux", lambda self, a: -a),
        lambda model: setattr(type(model), "doubled", 9.0),
        lambda model: setattr(type(model), "__call__", lambda self, a: -a),
    ],
)
def test_members_of_classes(check, change):
    model = new_model()
    check(lambda a: model(a), lambda: change(model))


def test_slots(check):
    class Point:
        __slots__ = ("x",)

    point = Point()
    point.x = 1.0
    check(lambda a: a + point.x, lambda: setattr(point, "x", 2.0))


@pytest.mark.parametrize(
    "change",
    [
        lambda taps: taps["near"].__setitem__(0, 9.0),
        lambda taps: taps["near"].append(9.0),
        lambda taps: taps.update(far=(9.0,)),
        lambda taps: taps.update(other=[9.0]),
    ],
)
def test_items(check, change):
    taps = {"near": [1.0, 2.0], "far": (3.0,)}
    check(lambda a: a * sum(sum(row) for row in taps.values()), lambda: change(taps))


def test_keywords_of_a_partial(check):
    bound = functools.partial(helper, factor=3.0)
    check(lambda a: bound(a), lambda: bound.keywords.update(factor=4.0))


def test_integer_table_that_python_reads(check):
    shifts = np.array([1, -1])
    check(lambda a: sum(np.roll(a, by) for by in shifts), lambda: shifts.fill(2))


@pytest.mark.parametrize(
    "hide",
    [
        lambda a: (a,),
        lambda a: [{"key": (0, [a])}],
        lambda a: collections.namedtuple("Pair", "first second")(a, 0),
        lambda a: collections.deque([a]),
        lambda a: collections.OrderedDict(key=a),
    ],
)
def test_contents_of_an_array_wherever_it_is_kept(hide):
    def unpack(value):
        while not isinstance(value, np.ndarray):
            value = value["key"] if isinstance(value, dict) else value[type(value) is tuple and -1]
        return value

    table = ramp()
    kept = hide(table)
    fused = fuse(lambda a: a + unpack(kept) * 2.0, strict=False)
    for table[0] in (1.0, 1.0, 1.0, 5.0):
        assert_same(fused(ramp()), ramp() + table * 2.0)


def test_contents_of_an_array_on_a_class_or_a_module(monkeypatch):
    class Lattice:
        weights = ramp()

    lattice = Lattice()
    monkeypatch.setattr(LIBRARY, "TABLE", ramp(), raising=False)
    fused = fuse(lambda a: a * (lattice.weights * 2.0) + LIBRARY.TABLE * 3.0)
    for Lattice.weights[0], LIBRARY.TABLE[1] in [(1, 1), (1, 1), (5, 1), (5, 7)]:
        assert_same(fused(ramp()), fused.__wrapped__(ramp()))


def test_attribute_that_was_missing():
    options = types.SimpleNamespace()

    def scaled(a):
        try:
            return a * options.gain
        except AttributeError:
            return a * 2.0

    fused = fuse(scaled)
    fused(ramp()), fused(ramp())
    options.gain = 7.0
    assert_same(fused(ramp()), ramp() * 7.0)


def test_attribute_named_by_a_string():
    options = types.SimpleNamespace(gain=1.0)
    fused = fuse(lambda a, name: a * getattr(options, name))
    for options.gain in (1.0, 1.0, 1.0, 4.0):
        assert_same(fused(ramp(), "gain"), ramp() * options.gain)


def test_numbers_that_are_equal_but_not_the_same():
    fused = fuse(lambda a, k: a * k)
    a = ramp(dtype=np.int8)
    for k in (1, 1, 1.0, True, np.float32(1), np.int64(1), 0.0, -0.0, 0.0, 1 + 0j, math.nan, 1):
        assert_same(fused(a, k), a * k)


def test_options_that_choose_a_branch():
    class Scheme(enum.Enum):
        UPWIND, CENTRAL = 1, 2

    fused = fuse(lambda a, how: a + 1.0 if how in (Scheme.UPWIND, "up", None) else a - 1.0)
    for how in (*Scheme, "up", "down", None, np.sin) * 2:
        assert_same(fused(ramp(), how), fused.__wrapped__(ramp(), how))


def test_layouts():
    fused = fuse(lambda a: a[1:] - a[:-1])
    base = ramp(24) ** 2
    arrays = [base[:6], base[:7], base[1:7], base[:12:2], base[5::-1], base[:6].view(np.int64)]
    arrays += [base[:6].astype(">f8"), base[:6].reshape(3, 2), base[:6].reshape(2, 3).T]
    for a in arrays * 2:
        assert_same(fused(a), a[1:] - a[:-1])


def test_writeability():
    @fuse
    def double(a):
        a *= 2.0

    a = ramp()
    double(a), double(a)
    a.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        double(a)
    assert_same(a, ramp() * 4.0)


def test_overlap():
    def update(target, source):
        target[:] = source * 2.0 + 1.0
        return source + 1.0

    fused = fuse(update)
    for starts in [(0, 8), (0, 8), (0, 0), (0, 2), (2, 0), (0, 4), (8, 0), (0, 2), (0, 8)]:
        got, want = ramp(16), ramp(16)
        results = [
            function(*(base[at : at + 6] for at in starts))
            for function, base in [(fused, got), (update, want)]
        ]
        assert_same(*results)
        assert_same(got, want)


def test_two_objects_that_become_one():
    @fuse
    def advance(first, second):
        first.u = first.u + 1.0
        return second.u * 1.0

    first, second = types.SimpleNamespace(u=ramp()), types.SimpleNamespace(u=ramp())
    for _ in range(2):
        assert_same(advance(first, second), ramp())
    assert_same(advance(second, second), ramp() + 1.0)


def test_a_store_that_changed_nothing_when_it_was_recorded():
    state = types.SimpleNamespace(is_dirty=False)

    @fuse
    def clean(a):
        state.is_dirty = False
        return a + 1.0

    clean(ramp()), clean(ramp())
    state.is_dirty = True
    clean(ramp())
    assert state.is_dirty is False


def test_truth_values_from_data():
    fused = fuse(lambda a: ((a > 3).any(), (a > 0).all()))
    for a in (ramp(), ramp(), ramp() / 10, -ramp()):
        assert_same(fused(a), fused.__wrapped__(a))


def test_a_truth_value_stored_over_the_same_one():
    state = types.SimpleNamespace(is_large=np.True_)

    @fuse
    def judge(a):
        state.is_large = a.max() > 3

    for a in (ramp(), ramp(), ramp() / 10):
        judge(a)
        assert state.is_large == (a.max() > 3)


def test_a_debugger_keeps_its_hook(capsys):
    fused = fuse(lambda a: print("called") or a + 1.0)
    hook, previous = (lambda *_: None), sys.gettrace()
    sys.settrace(hook)
    try:
        fused(ramp()), fused(ramp())
        assert sys.gettrace() is hook
    finally:
        sys.settrace(previous)
    assert capsys.readouterr().out == "called\n" * 2
