"""Sets the stage for running a finished call again, to follow its varying numbers.

The call is known to be pure along its path, so it can be repeated from its old state with no
kernel launched. Stand-ins for numbers therefore never take part in a run whose result counts.
"""

import functools
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import CellType, MappingProxyType, SimpleNamespace
from typing import Any

from fusejit.frontend.replay.purity import REAL_TYPES, is_plain_class
from fusejit.frontend.replay.reach import Reach
from fusejit.frontend.replay.slots import Attribute, Kind, Node, Slot
from fusejit.frontend.replay.state import State
from fusejit.frontend.replay.varying import following


def replaceable_numbers(reach: Reach) -> list[Node]:
    """The real numbers that lie where a stand-in can be put."""
    holders = {node: slot for slot, node in reach.slots.items()}

    def is_replaceable(node: Node) -> bool:
        # Recursion would make this closure a cycle, and keep the call's arrays alive.
        while node not in reach.roots and isinstance(holders[node].owner.value, tuple):
            node = holders[node].owner
        return node in reach.roots or _is_writable(holders[node])

    return [node for node in holders if type(node.value) in REAL_TYPES and is_replaceable(node)]


@contextmanager
def rewound(reach: Reach, before: State, stand_ins: Mapping[Node, Any]) -> Iterator[list[Any]]:
    """Bring back the state from before the call, and yield the function and its arguments."""
    with ExitStack() as undo:
        undo.callback(State(reach).restore)
        before.restore()
        replaced = {**_math_stand_ins(reach), **stand_ins}
        # In reverse, a tuple's items come before the slot that holds the tuple.
        for slot, node in reversed(reach.slots.items()):
            if node not in replaced:
                continue
            if isinstance(owner := slot.owner.value, tuple):
                items = list(replaced.get(slot.owner, owner))
                items[int(slot.key)] = replaced[node]
                replaced[slot.owner] = tuple.__new__(type(owner), items)
            elif _is_writable(slot):
                undo.callback(_put_back, slot, replaced[node], node.value)
                slot.write(replaced[node])
        yield [replaced.get(root, root.value) for root in reach.roots]


def _put_back(slot: Slot, stand_in: object, value: object) -> None:
    if slot.read() is stand_in:
        slot.write(value)


def _is_writable(slot: Slot) -> bool:
    owner = slot.owner.value
    if isinstance(slot, Attribute):
        return type(owner) is CellType or slot.key == "__defaults__" or is_plain_class(type(owner))
    return type(owner) is not MappingProxyType and owner is not vars(math)


def _math_stand_ins(reach: Reach) -> dict[Node, object]:
    stand_ins = _followers()
    constants = (node for node in reach.slots.values() if node.kind is Kind.CONSTANT)
    return {node: stand_ins[id(node.value)] for node in constants if id(node.value) in stand_ins}


@functools.cache
def _followers() -> dict[int, object]:
    public = {name: value for name, value in vars(math).items() if not name.startswith("_")}
    functions = {name: following(value) for name, value in public.items() if callable(value)}
    return {
        id(math): SimpleNamespace(**(public | functions)),
        **{id(public[name]): function for name, function in functions.items()},
    }
