"""The part of a call's reach that Python code can change, as it is at one moment."""

from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

from fusejit.frontend.replay.reach import Reach
from fusejit.frontend.replay.slots import ABSENT, Item, Slot
from fusejit.frontend.replay.source import NotReplayable


class State:
    def __init__(self, reach: Reach) -> None:
        self.slots = {slot: slot.read() for slot in reach.stored}
        self.contents = {node: node.value.copy() for node in reach.of_type(list, dict)}

    def changes(self) -> Iterator[tuple[Slot, Any]]:
        """The stores that lead from this state to the present one."""
        for slot, before in self.slots.items():
            if (now := slot.read()) is not before:
                if now is ABSENT or type(slot.owner.value) is MappingProxyType:
                    raise NotReplayable("an attribute was deleted, or set on a class")
                yield slot, now
        for node, before in self.contents.items():
            now = node.value
            if type(now) is list and len(now) != len(before):
                yield Item(node, _WHOLE), now.copy()
            elif type(now) is list:
                pairs = enumerate(zip(before, now, strict=True))
                yield from ((Item(node, at), new) for at, (old, new) in pairs if new is not old)
            elif [*now][: len(before)] == [*before]:
                items = now.items()
                yield from ((Item(node, k), v) for k, v in items if v is not before.get(k, ABSENT))
            else:
                raise NotReplayable("a key was removed from a dict")

    def restore(self) -> None:
        for slot, value in self.slots.items():
            if slot.read() is not value:
                slot.write(value)
        for node, items in self.contents.items():
            if type(items) is list:
                node.value[:] = items
            else:
                if [*node.value] != [*items]:
                    node.value.clear()
                node.value.update(items)


_WHOLE = slice(None)
