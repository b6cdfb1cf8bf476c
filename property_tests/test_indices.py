"""The index simplifier agrees with plain integers, and the bounds that it claims hold."""

import itertools
import operator
from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st

from fusejit.ir import simplify
from fusejit.ir.index import Size, Var, as_index
from fusejit.ir.intervals import interval, whole_range
from fusejit.ir.ranges import evaluate, fails, holds, lower, span, upper
from property_tests.settings import seeded

# Each operation on indices, and on plain integers.
OPERATIONS = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "min": (simplify.minimum, min),
    "max": (simplify.maximum, max),
    "//": (simplify.floordiv, operator.floordiv),
    "%": (simplify.modulo, operator.mod),
    "ceildiv": (simplify.ceildiv, lambda a, b: -(-a // b)),
}

factors = st.sampled_from([2, 3, 4, 6, 8, -1, -2, 12, "n"])
divisors = st.sampled_from([2, 3, 4, 6, 8, 1, 12, "n", ("+", "n", 2), ("*", "n", 2)])
terms = st.sampled_from(["i", "j", "k", "n"]) | st.integers(-9, 9)


def larger(trees):
    sums = st.tuples(st.just("+"), st.tuples(st.just("*"), trees, factors), trees)
    return st.one_of(
        sums,
        st.tuples(st.sampled_from(["//", "%", "ceildiv"]), sums | trees, divisors),
        st.tuples(st.sampled_from(["+", "-", "min", "max", "*"]), trees, trees),
    )


trees = st.recursive(terms, larger, max_leaves=6)


@dataclass(frozen=True)
class Space:
    """`i` runs to the size `n`, and `j` and `k` to constants. `k` may start below zero."""

    n: int
    j_stop: int
    k_start: int

    def symbols(self):
        n = Size("n", self.n)
        return {
            "n": n,
            "i": Var("i", n.index),
            "j": Var("j", as_index(self.j_stop)),
            "k": Var("k", as_index(2), as_index(self.k_start)),
        }

    def points(self):
        ranges = range(self.n), range(self.j_stop), range(self.k_start, 2)
        for values in itertools.product(*ranges):
            yield {"n": self.n, **dict(zip("ijk", values, strict=True))}


spaces = st.builds(Space, st.integers(1, 11), st.integers(1, 4), st.integers(-2, 0))


def built(tree, symbols):
    if not isinstance(tree, tuple):
        return as_index(symbols.get(tree, tree))
    name, left, right = tree
    return OPERATIONS[name][0](built(left, symbols), built(right, symbols))


def plain(tree, point):
    if not isinstance(tree, tuple):
        return point.get(tree, tree)
    name, left, right = tree
    return OPERATIONS[name][1](plain(left, point), plain(right, point))


def value(index, symbols, point):
    return evaluate(index, {symbols[name]: point[name] for name in "ijk"})


@seeded(600)
@given(trees, spaces)
def test_simplifying_keeps_the_value_and_ranges_hold(tree, space):
    symbols = space.symbols()
    index = built(tree, symbols)
    values = [plain(tree, point) for point in space.points()]
    assert [value(index, symbols, point) for point in space.points()] == values
    for exact in (False, True):
        for least, most in (span(index, exact), (lower(index, exact), upper(index, exact))):
            assert least <= min(values) <= max(values) <= most


@seeded(300)
@given(trees, trees, spaces)
def test_what_is_proved_from_a_fact_is_true(tree, fact, space):
    symbols = space.symbols()
    condition, facts = built(tree, symbols), [built(fact, symbols)]
    truths = {plain(tree, point) >= 0 for point in space.points() if plain(fact, point) >= 0}
    assert not (holds(condition, facts) and False in truths)
    assert not (fails(condition, facts) and True in truths)


@seeded(300)
@given(trees, spaces, st.sets(st.sampled_from("ijk"), min_size=1))
def test_intervals_hold_as_some_variables_run(tree, space, names):
    symbols = space.symbols()
    running = {symbols[name] for name in names}
    low, high = interval(
        built(tree, symbols), lambda var: whole_range(var) if var in running else None
    )
    assert running.isdisjoint(low.variables | high.variables)
    for point in space.points():
        assert value(low, symbols, point) <= plain(tree, point) <= value(high, symbols, point)
