"""Dicts, objects, text and iterables that a compiled loop makes or goes through."""

import io
import itertools
from collections import defaultdict, namedtuple
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from tqdm import tqdm

import fusejit
from tests.loops.helpers import N, agrees, compiles_whole, counting, numbers

Pair = namedtuple("Pair", "low high", defaults=[1.0])


@dataclass(frozen=True)
class Step:
    size: float
    count: int = 2


class Field:
    def __init__(self, values, scale=1.0):
        self.values = values * scale

    def __add__(self, other):
        return Field(self.values + other.values)

    def __rmul__(self, factor):
        return Field(self.values, factor)

    def __getitem__(self, key):
        return self.values[key]

    def __len__(self):
        return len(self.values)

    @property
    def turned(self):
        return Field(self.values[::-1])


def weighted(x, *, by=1.0, **others):
    return x * by + others.get("shift", 0.0)


def test_dicts_and_keywords():
    def run(a, options):
        for i in range(N):
            terms = {"own": a[i], **{name: 2 * v for name, v in options.items()}}
            terms["more"] = weighted(a[i], **options)
            a[i] = sum(value for value in terms.values()) + len(terms) + ("by" in terms)
        return terms

    compiles_whole(run, numbers(), {"by": 3.0, "shift": 0.5})


def test_named_tuples_dataclasses_and_namespaces():
    def run(a):
        for i in range(N):
            pair, step, box = Pair(a[i]), Step(size=a[i] / 2), SimpleNamespace(n=i)
            low, high = pair
            box.n += step.count
            a[i] = low + pair.high * high + step.size + box.n
        return pair, step, box

    compiles_whole(run, numbers())


def test_objects_with_operators():
    def run(a):
        field = Field(a)
        for i in range(N):
            field = field + 0.5 * field.turned
            a[i] = field[i] / len(field)
        return field.values

    compiles_whole(run, numbers())


def test_an_error_inside_a_constructor_is_pythons():
    class Checked:
        def __init__(self, a, i):
            self.value = a[i]

    def run(a):
        for i in range(N):
            a[i - 1] = Checked(a, 2 * i).value

    compiles_whole(run, numbers(), raises=IndexError)


def test_a_dict_sees_stores_made_while_a_loop_goes_through_it():
    def run(a, table):
        for i in range(N):
            for name, value in table.items():
                table["b"] = value + a[i]
                if i == 17 and name == "a":
                    repr(object)
                a[i] += value

    agrees(run, numbers(), {"a": 1.0, "b": 2.0})


def test_keys_are_added_in_order():
    def run(a, seen):
        for i in range(N):
            if int(a[i]) not in seen:
                seen[int(a[i])] = a[i] * i
        return list(seen.items())

    compiles_whole(run, numbers(), {})


@pytest.mark.parametrize(
    "first, second", [("kitténg" * 6, "sittin\U0001f600"), (b"ab" * 20, b"ba")]
)
def test_text(first, second):
    def run(a, b, d):
        for i, letter in enumerate(a):
            for j in range(len(b)):
                d[i, j] = (letter == b[j]) + (letter < b[-1 - j])
        return letter

    compiles_whole(run, first, second, np.zeros((len(first), len(second)), int))


def test_grids_of_indices():
    def run(a):
        for _ in range(N):
            for i, j in np.ndindex(a.shape):
                a[i, j] += a[i - 1, j] % 3
            for i, sign in itertools.product(range(len(a)), (1, -1)):
                a[i, 0] += sign * i

    compiles_whole(run, numbers(5, 7))


def test_a_progress_bar_is_told_of_every_trip():
    def run(a):
        bar = tqdm(range(20_000), file=io.StringIO())
        for k, i in enumerate(bar):
            for j in range(N):
                a[j] += (i + k) % 3
        return bar.n

    assert agrees(run, numbers(), fused=fusejit.fuse(run)).python_trips <= 1


def test_a_list_is_extended_and_a_stream_written():
    def run(a, log):
        stream = io.StringIO()
        for i in range(N):
            log += [round(float(a[i]) / 7, 3)]
            stream.write(f"{a[i]:.1f} ")
        return stream.getvalue()

    compiles_whole(run, numbers(), [])


def test_a_map_that_is_unpacked_and_an_identity_matrix():
    def halved(x, k):
        return x / 2 + k

    def run(a, b):
        for i in range(N):
            c, d = map(np.array, (a[:3], [1.0, 2.0, i]))
            b += sum(map(halved, (c, d), (i, 1))) @ np.eye(3)

    compiles_whole(run, numbers(), np.zeros(3))


def test_an_error_within_a_map_is_raised_by_python():
    def following(a, k):
        return a[k] + 1

    def run(a):
        for i in range(N):
            a[i], a[0] = map(following, (a, a), (i, 2 * i))

    compiles_whole(run, numbers(), raises=IndexError)


def midpoint(slope, u, dt):
    return u + dt * slope(u + dt / 2 * slope(u))


def test_functions_that_are_made_on_every_trip():
    def damped(u, rate):
        def slope(v, offset=rate / 2):
            return offset - rate * v

        return midpoint(slope, u, 0.25)

    def run(u):
        for step in range(300):
            force = step % 4
            u = midpoint(lambda v: np.roll(v, 1) - v + force, u, 0.125)  # noqa: B023
            u = damped(u, 0.5)
        return u

    assert not agrees(run, numbers(200)).python_trips


def test_a_function_that_leaves_the_loop_keeps_its_variables():
    def scaler(k):
        return lambda x: x * k

    def run(u):
        for step in range(300):
            late, early = (lambda: step), scaler(u[step % 5])  # noqa: B023
            u[0] += late() + early(1 / (step - 290))
        return u

    def caught(u):
        for step in range(300):
            late, early = (lambda: step), scaler(u[step % 5])  # noqa: B023
            u[0] += 1
        step = 7
        return late(), early(2), early.__name__

    agrees(run, numbers(5), raises=ZeroDivisionError)
    agrees(caught, numbers(5))


def test_a_captured_variable_that_changes_later():
    def shifted(u):
        k = 1
        add = lambda v: v + k  # noqa: E731
        k = 2
        return add(u)

    def run(u):
        for _ in range(300):
            u[0] += 1
            u = shifted(u)
        return u

    agrees(run, numbers(5))


def test_a_defaultdict_of_histories():
    def run(u):
        histories = defaultdict(list)
        for step in range(300):
            u[0] += 1
            histories["first"].append(u[0])
            if step > 200:
                histories["late"].append(step)
        return dict(histories)

    agrees(run, numbers(5))


def test_a_handler_works_on_a_number_that_changes():
    def run(u):
        for step in range(300):
            u = u + 0.125 * np.gradient(u, 1.0 + step % 2)
        return u

    counts = agrees(run, numbers(200), fused=fusejit.fuse(run, backend="cpu", strict=True))
    assert not counts.python_trips


class Scheme:
    def advance(self, u, dt):
        u[0] += dt


class Counting(Scheme):
    def advance(self, u, dt):
        u[1] += 1 / (float(u[0]) - 35)
        super().advance(u, dt)


class Limited(Counting):
    rule = "half"

    def limit_half(self, dt):
        return dt / 2

    def advance(self, u, dt):
        super().advance(u, getattr(self, "limit_" + self.rule)(dt))
        if not hasattr(self, "count"):
            self.count = 0
        setattr(self, "count", self.count + getattr(self, "stride", 1))  # noqa: B010


def advanced(scheme, u):
    for _ in range(300):
        scheme.advance(u, 2.0)
    return vars(scheme)


def test_super_and_attributes_by_name():
    assert agrees(advanced, Limited(), np.full(2, 100.0)).python_trips <= 1


def test_super_after_an_exit_in_a_method_that_never_names_self():
    class Careful(Scheme):
        def advance(self, u, dt):
            u[1] = len(sorted(u))
            super().advance(u, dt)

    agrees(advanced, Careful(), np.zeros(2))


def test_replacing_fields_and_rearranging_new_lists():
    Pair = namedtuple("Pair", "u v")

    def run(u, histories):
        pair = Pair(u, u * 2)
        for step in range(N):
            stages = [pair.u]
            stages.extend([pair.v, pair.u + step])
            stages.insert(0, stages.pop())
            pair = Pair(*(each - 1 for each in pair))._replace(v=stages[0])
            histories.setdefault("v", []).append(pair.v[0])
        return pair

    assert agrees(run, numbers(3), {"v": []}).python_trips <= 1


def test_an_iterator_is_an_instance_of_its_own_class():
    def run(a, out):
        for i in range(N):
            out[i] = isinstance(enumerate(a), zip) + 2 * isinstance(reversed(a), reversed)

    agrees(run, numbers(), np.zeros(N))


@pytest.mark.parametrize(
    "first", [lambda a: reversed(a)[0], lambda a: zip(a, a, strict=True)[0][0]]
)
def test_an_iterator_has_no_items_by_index(first):
    def run(a, out):
        for i in range(N):
            out[i] = 1
            out[i] = first(a)

    agrees(run, numbers(), np.zeros(N), raises=TypeError)


@pytest.mark.parametrize("is_own", [False, True])
def test_a_reversed_view_of_a_dict_sees_stores_ahead(is_own):
    def run(a, given):
        for i in range(N):
            table = {"x": a[i], "y": a[0], "z": a[1]} if is_own else given
            for name, value in reversed(table.items()):
                table["x"] = (table["x"] + value) % 7
                a[i] += value * len(name)

    compiles_whole(run, numbers(), dict(zip("xyz", numbers(3), strict=True)))


@pytest.mark.parametrize("last", ["x", "y"])
def test_a_dict_may_not_grow_under_a_loop(last):
    def forwards(a, table):
        for i in range(N):
            for name, value in table.items():
                a[i] += value
                if i == 30 and name == last:
                    table["z"] = 1.0

    def backwards(a, _):
        for i in range(N):
            table = {"x": a[i], "y": 2.0}
            for name in reversed(table):
                a[i] += table[name]
                if i == 30 and name == last:
                    table["z"] = 1.0

    for run in (forwards, backwards):
        want, got = numbers(), numbers()
        for function, a in ((run, want), (fusejit.fuse(run, backend="cpu"), got)):
            with counting() as counts, pytest.raises(RuntimeError, match="changed size"):
                function(a, {"x": 1.0, "y": 2.0})
        assert counts.entries
        assert got.tolist() == want.tolist()


class Declining:
    def __init__(self, value):
        self.value = value

    def __mul__(self, other):
        return NotImplemented

    def __eq__(self, other):
        return True

    def __array__(self, dtype=None, copy=None):
        return np.array(self.value)


class Whole(int):
    def __radd__(self, other):
        return 7.0


class Swapped(NamedTuple):
    x: float
    y: float

    def __iter__(self):
        return iter((self.y, self.x))


class Unturned(tuple):
    def __reversed__(self):
        return iter(self)


WHOLE, UNTURNED = Whole(3), Unturned((1.0, 2.0))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: isinstance(Declining(2.0) * x, float),
        lambda x: Declining(x) == None,  # noqa: E711
        lambda x: (2.0 + WHOLE) * (2 + WHOLE),
        lambda x: Pair(*Swapped(x, 1.0)).low,
        lambda x: Pair(*reversed(UNTURNED)).low,
    ],
)
def test_special_methods_are_chosen_as_python_chooses(function):
    def run(a):
        for i in range(N):
            a[i] += 1
            a[i] += function(a[i])

    agrees(run, numbers())
