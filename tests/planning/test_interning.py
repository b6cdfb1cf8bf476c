"""Equal expressions stay one object, and those that nobody holds are freed."""

import gc
import weakref

import pytest

from fusejit.ir import interning
from fusejit.ir.expr import INT64, Apply, Position
from fusejit.ir.index import Var, as_index
from tests.planning.helpers import field, plan_of


def make_many(var):
    for offset in range(3 * interning._MOST_RECENT):
        Position(var.index + offset)


def test_an_expression_that_is_held_stays_the_only_one():
    i = Var("i", as_index(9))
    held = Position(i.index * 3 + 1)
    make_many(Var("j", as_index(9)))
    assert Position(i.index * 3 + 1) is held


def test_a_long_chain_that_nobody_holds_is_freed():
    first = value = Position(Var("i", as_index(9)).index)
    for _ in range(100):
        value = Apply("negative", (value,), INT64)
    first, value = weakref.ref(first), None
    make_many(Var("j", as_index(9)))
    assert first() is None


@pytest.mark.parametrize("is_enabled", [True, False])
def test_planning_leaves_the_collector_as_it_was_after_an_error(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        with pytest.raises(ZeroDivisionError):
            plan_of(lambda a: a + 1, field(5), schedule=lambda s: 1 / 0)
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()
