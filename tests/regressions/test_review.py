"""Ways in which a user's Python could tell a fused function from the plain one."""

import functools
import pickle
import sys
import threading
import types
import weakref

import numpy as np
import pytest

import fusejit
from fusejit.driver.policy import Policy

fuse = functools.partial(fusejit.fuse, backend="checker")
CALLS = 4


def in_objects(*items):
    array = np.empty(len(items), object)
    for position, item in enumerate(items):
        array[position] = item
    return array


def twice(array):
    yield array
    yield array


def stopped(array):
    try:
        raise StopIteration(array)
    except StopIteration as stop:
        return stop


@pytest.mark.parametrize(
    ("hide", "find"),
    [
        (lambda a: {a.sum()}, min),
        (lambda a: {(a.sum(), 1): 2}, lambda found: min(found)[0]),
        (lambda a: {"first": 1, a.sum(): 2}, lambda found: list(found)[1]),
        (lambda a: in_objects(a + 1, None), lambda found: found[0]),
        (lambda a: functools.partial(np.add, a + 1), lambda found: found.args[0]),
        (lambda a: twice(a + 1), next),
        (lambda a: stopped(a + 1), lambda found: found.value),
    ],
)
def test_no_recording_array_escapes(hide, find):
    fused = fuse(hide)
    for call in range(CALLS):
        a = np.arange(3.0) + call
        got, want = find(fused(a)), find(hide(a))
        assert type(got) is type(want)
        np.testing.assert_array_equal(got, want)


def test_arrays_in_an_array_of_objects():
    u = np.zeros(2)
    cells = in_objects(u, np.zeros(3))

    @fuse
    def step():
        u[:] += 1
        cells[1] = cells[0] * 2

    for call in range(1, CALLS + 1):
        step()
        assert cells[0] is u
        assert type(cells[1]) is np.ndarray
        assert cells[1].tolist() == [2 * call] * 2


def test_a_table_keyed_by_identity():
    u = np.ones(2)
    weights = {id(u): 3}
    weighted = fuse(lambda a: a * weights.get(id(a), 0), strict=True)
    for _ in range(CALLS):
        assert weighted(u).tolist() == [3, 3]
    assert "id" not in globals()


def test_a_class_that_converts_to_an_array():
    class Field:
        def __init__(self, values):
            self.values = values

        def __array__(self, dtype=None, copy=None):
            return self.values

    def update(field):
        field.values += 1
        return field.values + field, np.sort(Field(-field.values)), np.asarray(field)

    method, fused = Field.__array__, fuse(update)
    ours, numpys = Field(np.arange(3.0)), Field(np.arange(3.0))
    for _ in range(CALLS):
        np.testing.assert_array_equal(fused(ours), update(numpys))
    assert vars(Field)["__array__"] is method


def test_a_library_finds_a_variable_by_name():
    pandas = pytest.importorskip("pandas")

    @fuse
    def count(a):
        limit = a.mean()  # noqa: F841
        return len(pandas.DataFrame({"x": a * 2}).query("x > @limit"))

    assert count(np.arange(4.0)) == 3


def advance(state):
    state["u"] = state["u"] + 1
    state["t"] += 1
    state["grid"].history.append(state["u"].sum())


def add_to_the_middle(arrays):
    arrays[len(arrays) // 2] += 1


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (advance, {"u": np.ones(2), "t": 0, "grid": types.SimpleNamespace(history=[])}),
        (add_to_the_middle, [np.zeros(1) for _ in range(300)]),
        (add_to_the_middle, [np.ma.array([1.0, 2.0], mask=[False, True])]),
        (add_to_the_middle, [np.zeros(2, "datetime64[s]")]),
    ],
)
def test_explain_leaves_what_arguments_hold(function, argument):
    before = pickle.dumps(argument)
    fuse(function).explain(argument)
    assert pickle.dumps(argument) == before


@pytest.mark.parametrize(
    "mistake", [lambda a: bool(a > 0), lambda a: float(a + 1), lambda a: a[a > 9].max()]
)
def test_strict_reports_a_mistake_as_numpy_does(mistake):
    with pytest.raises((TypeError, ValueError)) as expected:
        mistake(np.ones(3))
    with pytest.raises(expected.type) as raised:
        fuse(mistake, strict=True)(np.ones(3))
    assert str(raised.value) == str(expected.value)


def test_a_changing_numpy_scalar_that_stops_fitting():
    @fuse
    def fill(a, value):
        a[:] = value

    a = np.zeros(2, np.int8)
    for call in range(CALLS):
        fill(a, np.int64(call))
    with pytest.raises(OverflowError):
        fill(a, np.int64(200))


def test_another_thread_computes_with_a_changing_number():
    settings, seen = types.SimpleNamespace(dt=0.5), []

    def look():
        seen.append(settings.dt * 2)

    def interrupt(frame, event, argument):
        if frame.f_code.co_name == "scale":
            thread = threading.Thread(target=look)
            thread.start()
            thread.join()

    def scale(a):
        return a * settings.dt

    fused, earlier = fuse(scale), sys.getprofile()
    sys.setprofile(interrupt)
    try:
        for call in range(CALLS):
            settings.dt = call + 0.25
            assert fused(np.ones(1)) == settings.dt
    finally:
        sys.setprofile(earlier)
    assert {type(number) for number in seen} == {float}


def test_flags_are_read_on_every_call():
    fused, a = fuse(lambda a: (a + a.flags.owndata, a.flags.behaved, str(a.flags))), np.zeros(1)
    for given in (a, a, a, a[:]):
        assert fused(given) == (given.flags.owndata, True, str(given.flags))


@pytest.mark.parametrize("value", [3, [1, 2]])
def test_assignment_to_flat(value):
    def function(a):
        b = a + 1
        b.flat = value
        return b * b.flat[1]

    np.testing.assert_array_equal(fuse(function)(np.ones((2, 2))), function(np.ones((2, 2))))


def test_a_reshaped_scalar_is_a_scalar():
    assert type(fuse(lambda a: a.sum().reshape(()), strict=True)(np.ones(2))) is np.float64


def test_giving_up_waits_for_the_end_of_a_numpy_call(monkeypatch):
    monkeypatch.setenv("FUSEJIT_BACKEND", "cpu")
    monkeypatch.setattr(Policy, "buys", lambda *args: False)
    # Its loop must be recorded, and not compiled whole.
    monkeypatch.setattr("fusejit.driver.tiers.reaches_long_loops", lambda *call: False)
    monkeypatch.setattr("fusejit.driver.options.Options.compiles_loops", lambda *args: False)

    def ramp(a, count):
        end = a[1]
        for i in range(count):
            a[0] = i
        return np.linspace(0, end, count + 1)

    # With one of these counts, the recorder's patience runs out inside `linspace`.
    for count in range(480, 510):
        found = fusejit.fuse(ramp)(np.full(2, float(count)), count)
        np.testing.assert_array_equal(found, np.arange(count + 1))


@pytest.mark.parametrize(
    "phrase",
    [lambda a: np.concatenate([a, 1.5], None), lambda a: np.r_[a[0], 2], lambda a: a.imag],
)
def test_dtype_and_layout(phrase):
    a = np.ones((2, 3), np.float32, order="F")
    got, want = fuse(phrase, strict=True)(a), phrase(a)
    assert (got.dtype, got.strides, got.tolist()) == (want.dtype, want.strides, want.tolist())


def test_a_number_that_does_not_fit_the_row():
    with pytest.raises(OverflowError):
        fuse(lambda a: np.r_[a, 300])(np.ones(2, np.uint8))


class Holder:
    def __init__(self, values):
        self.values = values


def through_a_key(u):
    table = {Holder(u): 1}
    return lambda: next(iter(table)).values.sum()


def through_a_weak_reference(u):
    through_a_weak_reference.holder = Holder(u)
    reference = weakref.ref(through_a_weak_reference.holder)
    return lambda: reference().values.sum()


def through_getattr(u):
    module, name = types.ModuleType("fields"), "density"
    setattr(module, name, u)
    return lambda: getattr(module, name).sum()


def through_globals(u):
    return eval("lambda: globals()['density'].sum()", {"density": u})


def through_an_import(u):
    exec("def total(): return density.sum()", vars(sys.modules["fields"]))
    sys.modules["fields"].density = u

    def read():
        from fields import total

        return total()

    return read


def through_its_buffer(u):
    buffer = u.base.obj
    return lambda: sum(buffer)


@pytest.mark.parametrize(
    "reader",
    [
        *(through_a_key, through_a_weak_reference, through_getattr, through_globals),
        *(through_an_import, through_its_buffer, lambda u: u.sum),
    ],
)
def test_another_way_to_an_array_shows_pending_writes(reader, monkeypatch):
    monkeypatch.setitem(sys.modules, "fields", types.ModuleType("fields"))
    u = np.frombuffer(bytearray(2), np.uint8)
    total = reader(u)

    @fuse
    def step(u):
        u += 1
        return total()

    assert [step(u) for _ in range(CALLS)] == [2, 4, 6, 8]


pressure = np.zeros(2)


def test_a_global_that_is_read_as_its_modules_attribute_shows_pending_writes(monkeypatch):
    @fuse
    def step(u):
        u += 1
        return sys.modules[__name__].pressure.sum()

    monkeypatch.setitem(globals(), "pressure", np.zeros(2))
    assert [step(pressure) for _ in range(CALLS)] == [2, 4, 6, 8]


def test_a_cast_that_need_not_copy_a_selection_is_the_selection():
    def function(x):
        chosen, (places,) = x[x > 0], np.where(x > 0)
        for array in (chosen, places):
            same = array.astype(array.dtype, copy=False)
            same -= 1
        return chosen.tolist(), places.tolist()

    assert fuse(function)(np.array([0.0, 1, 0, 3])) == ([0, 2], [0, 2])


def test_too_few_terms_give_nanvar_nan_and_var_infinity():
    def function(x):
        return np.nanvar(x, ddof=2), np.nanstd(x[x > 0], ddof=3), np.var(x[x > 0], ddof=2)

    found = fuse(function, strict=True)(np.array([np.nan, 1, 3]))
    np.testing.assert_array_equal(found, [np.nan, np.nan, np.inf])
