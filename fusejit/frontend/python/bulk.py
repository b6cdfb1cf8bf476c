"""Tells which containers are left to Python whole, since hooks take microseconds for each item.

A wrong guess costs only speed.
"""

from __future__ import annotations

from collections.abc import Iterable
from types import GeneratorType
from typing import Any

from fusejit.frontend.numpy.array import Recorded
from fusejit.frontend.numpy.nesting import MANY_ITEMS, items_within
from fusejit.frontend.python.cursors import ITERATOR_MODULES
from fusejit.frontend.python.heap import Heap
from fusejit.frontend.python.lengths import DICT_VIEWS, plain_length
from fusejit.frontend.python.overlay import DictView
from fusejit.frontend.python.script import is_comprehension
from fusejit.frontend.tape.memory import HOST

TOO_LONG = "it goes through too many items to record each"
# A list of numbers takes no hooks on its way to a kernel, which may gain much from a table.
_MANY_NUMBERS = 1 << 16


def may_leave(heap: Heap) -> bool:
    """Whether work may be left to Python for the sake of speed."""
    return not heap.session.options.strict and heap.session.memory is HOST


def is_bulky(heap: Heap, value: Any) -> bool:
    """Whether it is a container that holds many items, at any depth."""
    value = value.table if type(value) is DictView else value
    count = len(value) if type(value) in DICT_VIEWS else items_within(value)
    return count > MANY_ITEMS and may_leave(heap)


def is_bulky_data(heap: Heap, value: Any) -> bool:
    if not is_bulky(heap, value):
        return False
    is_table = type(value) in (list, tuple) and type(value[0]) in (int, float)
    return not (is_table and len(value) <= _MANY_NUMBERS)


def length_of(value: Any) -> int:
    """`plain_length`, for what a function with hooks has in hand."""
    if type(value) is Recorded:
        return len(value) if value.ndim else 0
    return plain_length(value.table if type(value) is DictView else value)


def is_foreign_iterator(heap: Heap, value: Any) -> bool:
    """Each of its items would end a segment, and there is no telling how many it has."""
    kind = type(value)
    if not (heap.is_outside(value) and hasattr(kind, "__next__") and may_leave(heap)):
        return False
    # With a backend named, work is compiled at once. So it must come from `map` or the like.
    is_generator_function = kind is GeneratorType and not is_comprehension(value.gi_code)
    is_pythons = kind.__module__ in ITERATOR_MODULES and not is_generator_function
    return is_pythons or heap.session.options.may_give_up


def any_is_long(heap: Heap, iterables: Iterable[Any]) -> bool:
    return any(
        (length_of(each) > MANY_ITEMS and may_leave(heap)) or is_foreign_iterator(heap, each)
        for each in iterables
    )
