"""Python's constructs mean under the hooks what they mean without, and their array work fuses."""

import collections
import collections.abc
import contextlib
import copy
import dataclasses
import datetime
import enum
import functools
import itertools
import math
import operator
import pprint
import types
from fractions import Fraction

import numpy as np
import pytest

import fusejit
from fusejit.frontend.python import recording
from fusejit.frontend.python.instrument import instrumented
from tests.recording.oracle import assert_acts_like_numpy, assert_raises_like_numpy

CASES = []
Pair = collections.namedtuple("Pair", "u v")


def case(function):
    CASES.append(function)
    return function


class Scheme(enum.Enum):
    UP, DOWN = 1, -1


@dataclasses.dataclass
class Field:
    values: np.ndarray
    gain: float = 2.0

    def __add__(self, other):
        return Field(self.values + getattr(other, "values", other))

    __radd__ = __add__

    def __getitem__(self, key):
        return self.values[key] * self.gain

    def __len__(self):
        return len(self.values)

    def __neg__(self):
        return dataclasses.replace(self, values=-self.values)


class Checked:
    def __set_name__(self, owner, name):
        self.name = f"_{name}"

    def __get__(self, instance, owner):
        return getattr(instance, self.name)

    def __set__(self, instance, value):
        setattr(instance, self.name, np.abs(value))


class Base:
    level = Checked()

    def __init__(self, u):
        self.level = u

    def flux(self):
        return self.level * 2


class Derived(Base):
    def __init__(self, u):
        super().__init__(u + 1)
        self.__hidden = u

    def __getattr__(self, name):
        if name != "missing":
            raise AttributeError(name)
        return self.__hidden - 1

    def flux(self):
        return super().flux() + self.missing


class Settings(dict):
    __getattr__ = dict.__getitem__
    __setattr__ = dict.__setitem__


class Unit(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, values):
        self.values = values

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return Unit(ufunc(*(getattr(each, "values", each) for each in inputs)))


@case
def classes(a, state):
    made = Derived(a)
    state.level = made.flux()
    return -(sum([Field(a), Field(a)]) + 1), Field(a)[1:], len(Field(a)), hasattr(made, "other")


@case
def array_protocols(a, state):
    return (a * np.sqrt(abs(Unit(a)) + 1)).values, np.poly1d([1.0, 2.0])(a)


@case
def comprehensions(a, state):
    rows = [a * k for k in range(3) if k]
    table = {k: row + state.level for k, row in enumerate(rows)}
    return sum(row for row in table.values()), {len(row) for row in rows}, [*rows, *table]


@case
def generators(a, state):
    def inner():
        received = yield a + 1
        yield received * 2
        return a - 1

    def outer():
        last = yield from inner()
        yield last

    running = outer()
    return next(running), running.send(a), *running, next(running, None)


@case
def calls(a, state):
    def blend(x, /, y=a, *rest, weight=0.5, **others):
        return x * weight + y + sum(rest) + sum(others.values())

    partly = functools.partial(blend, weight=2.0)
    return blend(a), blend(*state.items, **state.table), partly(a, y=a if a.ndim else None)


@case
def closures(a, state):
    total = a * 0

    def add(x):
        nonlocal total
        total = total + x

    list(map(add, state.items))
    return total, functools.reduce(operator.mul, state.items), (lambda: total + 1)()


@case
def outside_containers(a, state):
    state.items.append(a * 2)
    state.items[0] = state.items[-1] + state.items[1]
    state.table["new"] = state.table.get("new", 0) + len(state.items) * a
    state.table.setdefault("u", None)
    state.items += [a + 1]
    return [x + 1 for x in state.items], "new" in state.table, len(state.table), state.items[-3]


@case
def rings(a, state):
    for _ in range(5):
        state.items.append(state.items[-1] + state.items[0])
        state.items.pop(0)
        state.ring.append(state.ring[-1] * 2)
    del state.table["u"]
    return list(state.ring)


@case
def other_containers(a, state):
    lists, settings = collections.defaultdict(list), Settings(u=a)
    lists[Scheme.UP].append(a * Scheme.DOWN.value)
    settings.v = settings.u + 1
    first, *rest = Pair(a, a + 1)._replace(u=a * 3)
    return dict(lists), dict(settings), first, rest, collections.Counter("aab")["a"]


@case
def iterators(a, state):
    pairs = [x * y for x, y in itertools.product(state.items, repeat=2)]
    sums = list(itertools.accumulate(reversed(state.items)))
    best = max(zip((1, 2), state.items, strict=True), key=operator.itemgetter(0))
    return pairs, sums, best[1] + 0, sorted({3: a, 1: a}), min(a[0], a[1])


@case
def context_managers(a, state):
    @contextlib.contextmanager
    def doubled():
        old, state.level = state.level, state.level * 2
        try:
            yield state.level + a
        finally:
            state.level = old

    with doubled() as value, np.errstate(all="ignore"), contextlib.suppress(KeyError):
        value += state.level
        state.table["absent"]
    return value


@case
def matching(a, state):
    found = []
    for subject in (Field(a), (a, 2), state.table, Fraction(1, 2), 3, a):
        match subject:
            case Field(values, gain=2.0):
                found.append(values + 1)
            case [x, n]:
                found.append(x * n)
            case {"u": u}:
                found.append(u - 1)
            case Fraction() | int(_):
                found.append(a * float(subject))
            case np.ndarray(ndim=1):
                found.append(-subject)
    return found


@case
def imports_and_text(a, state):
    import numpy
    from numpy.linalg import norm

    made = numpy.zeros(3)
    made[1:] = a[:-1]
    return made, f"{a.shape!r:>6} {math.floor(norm(a * 0))} {Scheme.UP.name}", type(a) is np.ndarray


@case
def copies(a, state):
    shallow, deep = copy.copy(Field(a * 2)), copy.deepcopy(state.items)
    deep[0] += 1
    return shallow.values + 1, deep, copy.deepcopy(a), a is state.items[0], a is not state.level


@case
def exceptions(a, state):
    try:
        try:
            raise ValueError(a + 1)
        finally:
            a *= 2
    except (KeyError, ValueError) as error:
        return error.args[0] + a, 0 < a.ndim < 2 and not state.table.get("absent")


def arguments(rng):
    a, b, c = rng.integers(1, 9, (3, 3)).astype(float)
    ring = collections.deque([c[0]], maxlen=2)
    return a, types.SimpleNamespace(level=b + 1, items=[a, b], table={"u": c}, ring=ring)


@pytest.mark.parametrize("function", CASES)
def test_constructs(function):
    assert_acts_like_numpy(function, arguments, calls=3)


class Ring(collections.deque):
    def __init__(self, items):
        super().__init__(items, maxlen=2)


class History(collections.OrderedDict):
    pass


class Word:
    def __init__(self, text):
        self.text = text

    def __add__(self, other):
        return type(self)(self.text + other.text)

    __radd__ = __add__


class Inheriting(Word):
    pass


class Overriding(Word):
    def __radd__(self, other):
        return Word("reflected")


def stores_ahead_in_a_dict(a, state):
    for _, value in state.table.items():
        state.table["c"] = state.table["c"] + value * a
    for value in reversed(state.table.values()):
        state.table["a"] = state.table["a"] + value


def stores_ahead_in_sequences(a, state):
    for at, value in enumerate(state.queue):
        state.queue[-1] = state.queue[-1] + at * value
    for value in reversed(state.items):
        state.items[0] = state.items[0] + value * a
    return list(state.queue)


def stores_ahead_by_unread_code(a, state):
    found = []
    for value in state.table.values():
        found.append(value * a)
        state.table.__ior__({"c": 9.0})
    return found


def views_of_a_dict(a, state):
    names, values = state.table.keys(), state.table.values()
    state.table["d"] = a + 1
    kinds = type(names).__name__, isinstance(values, collections.abc.ValuesView)
    tests = "d" in names, bool(values), names == {*"abcd"}, sorted(names - {"a"}), repr(names)
    return sum(values), len(values), kinds, tests, names.isdisjoint("d"), names


def keywords_of_methods(a, state):
    first = state.history.popitem(last=False)
    made = list(Ring([1, 2, 3])), list(itertools.accumulate(iterable=[a, a]))
    return first, state.history.setdefault("z", default=5), made


def subclasses_of_containers(a, state):
    copies = state.counts.copy(), state.history.copy(), state.ring.copy()
    merged = state.counts | {"b": 1}, {"b": 1} | state.counts
    texts = repr(state.history), "{absent}".format_map(state.counts)
    return [type(each).__name__ for each in (*copies, *merged)], texts


def order_of_a_set(a, state):
    return [a * number for number in state.numbers]


def order_of_reflected_methods(a, state):
    return (Word("a") + Inheriting("b")).text, (Word("a") + Overriding("b")).text


class Hashed:
    def __init__(self, number):
        self.number = number

    def __hash__(self):
        return self.number


def hashes(a, state):
    return [hash(Hashed(number)) for number in (5, -1, True, 2**62, 2**63, -(2**63), -(2**70))]


def stores_that_keep_a_dicts_size(a, state):
    state.table["d"] = a + 1
    for name in state.table:
        state.table[name] = state.table[name] * a
    for name in state.table:
        state.table[name * 2] = a
        break


def containers(rng):
    a, numbers = rng.integers(1, 9, 3).astype(float), set(range(100))
    for number in set(range(100)) - {3, 9, 40}:
        numbers.remove(number)
    return a, types.SimpleNamespace(
        table={"a": 1.0, "b": 2.0, "c": 3.0},
        items=[1.0, 2.0, 3.0],
        queue=collections.deque([1.0, 2.0, 3.0]),
        ring=type("Queue", (collections.deque,), {})([1]),
        history=History(a=1, b=2),
        counts=collections.defaultdict(int, a=1),
        numbers=numbers,
    )


@pytest.mark.parametrize(
    "function",
    [
        stores_ahead_in_a_dict,
        stores_ahead_in_sequences,
        stores_ahead_by_unread_code,
        views_of_a_dict,
        keywords_of_methods,
        subclasses_of_containers,
        order_of_a_set,
        order_of_reflected_methods,
        hashes,
        stores_that_keep_a_dicts_size,
    ],
)
def test_pythons_finer_rules(function):
    assert_acts_like_numpy(function, containers, calls=3)


@pytest.mark.parametrize("view", [lambda table: table, dict.keys, lambda table: table.items()])
@pytest.mark.parametrize("last", [0, 2])
def test_a_dict_may_not_grow_under_a_loop(view, last):
    def grow(a, table):
        for at, _ in enumerate(view(table)):
            a += 1
            if at == last:
                table["new"] = a * 2

    assert_raises_like_numpy(grow, lambda rng: (np.ones(2), dict.fromkeys("abc", 1.0)))


def test_a_loop_over_a_dict_is_replayed(monkeypatch):
    def total(table):
        return sum(value * len(name) for name, value in table.items())

    fused = fusejit.fuse(total, backend="checker", strict=True)
    table = {"a": np.ones(2), "bc": np.ones(2)}
    fused(table)
    monkeypatch.setattr(recording, "Heap", None)  # Recording again would fail.
    table["bc"] = np.full(2, 5.0)
    assert fused(table).tolist() == [11, 11]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda a: undefined,  # noqa: F821
        lambda a: Field(a).absent,
        lambda a: Field(),
        lambda a: {}[1, "x"],
        lambda a: [a][1],
        lambda a: a.ndim(),
        lambda a: [*a.ndim],
        lambda a: Base(a) + 1,
        lambda a: math.absent,
    ],
)
def test_errors_are_pythons(mistake):
    with pytest.raises(Exception) as expected:
        mistake(np.ones(2))
    with pytest.raises(expected.type) as raised:
        fusejit.fuse(mistake, backend="checker")(np.ones(2))
    assert str(raised.value) == str(expected.value)


class Tagged(np.ndarray):
    def __new__(cls, shape, tag):
        made = super().__new__(cls, shape)
        made.tag = tag
        return made


class Bare(np.ndarray):
    pass


def test_a_subclass_of_ndarray_can_be_made():
    made = fusejit.fuse(lambda: (Tagged(2, "m"), Bare((2, 3))), backend="checker")()
    assert [(type(each), each.shape) for each in made] == [(Tagged, (2,)), (Bare, (2, 3))]
    assert made[0].tag == "m"


class Registered:
    def __init_subclass__(cls):
        super().__init_subclass__()


def test_class_methods_written_in_c():
    def convert(a):
        type("Child", (Registered,), {})
        scale = float.fromhex("0x1.8p1") * int.from_bytes(bytes.fromhex("0102"))
        return a * scale, datetime.datetime.now().year > 2000, datetime.date.fromordinal(9).day

    assert_acts_like_numpy(convert, lambda rng: (rng.random(3),))


def test_ufunc_overrides_are_asked_in_numpys_order():
    class Parent:
        def __array_ufunc__(self, ufunc, method, *inputs, **options):
            return type(self).__name__, options

    child = type("Child", (Parent,), {})()
    fused = fusejit.fuse(lambda: np.add(Parent(), child, out=None), backend="checker")
    assert fused() == ("Child", {})


@pytest.mark.parametrize(("out", "error"), [((1,), ValueError), (1, TypeError)])
def test_an_override_is_not_given_too_few_outputs(out, error):
    with pytest.raises(error, match="'out'"):
        fusejit.fuse(lambda a: np.modf(Unit(a), out=out), backend="checker")(np.ones(2))


def test_an_operand_can_refuse_ufuncs():
    refusing = type("Refusing", (), {"__array_ufunc__": None})()
    with pytest.raises(TypeError, match="does not support ufuncs"):
        fusejit.fuse(lambda a: np.add(Unit(a), refusing), backend="checker")(np.ones(2))


def test_an_iterator_with_a_half_made_tuple_reaches_unread_code():
    def drain(a):
        pairs = itertools.product([a + 1], [])
        return [*pairs], pprint.pformat([pairs])[:1]

    assert fusejit.fuse(drain, backend="checker")(np.ones(2)) == ([], "[")


def test_recursion_goes_as_deep_as_without_hooks():
    def depth(a, n):
        return depth(a, n - 1) if n else a + 1

    assert fusejit.fuse(depth, backend="checker", strict=True)(np.ones(1), 400) == 2


def test_all_of_a_large_module_can_be_given_hooks():
    def nested(code):
        yield code
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                yield from nested(constant)

    functions = [f for f in vars(dataclasses).values() if isinstance(f, types.FunctionType)]
    for code in (code for function in functions for code in nested(function.__code__)):
        lines = [{line for *_, line in each.co_lines()} for each in (code, instrumented(code))]
        assert lines[0] == lines[1]


def test_a_package_that_is_decorated_is_read_through_its_helpers(tmp_path, monkeypatch):
    from fusejit.frontend.code import packages

    (package := tmp_path / "installed_filters").mkdir()
    (package / "_edges.py").write_text("import numpy\ndef padded(a): return numpy.pad(a, 1)")
    (package / "__init__.py").write_text("from ._edges import *\ndef f(a): return padded(a) * 2")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(packages, "_INSTALLED", (*packages._INSTALLED, str(tmp_path)))
    import installed_filters

    assert_acts_like_numpy(installed_filters.f, lambda rng: (rng.random(3),))
    with pytest.raises(fusejit.NotFusible, match=r"installed_filters\.f"):
        fusejit.fuse(lambda a: installed_filters.f(a), backend="checker", strict=True)(np.ones(3))
