"""Finds everything that a call could read or change.

Code gets hold of an object only as an argument, a default, a global, a cell, an item, or an
attribute whose name is in its bytecode. So following all of those, with every attribute name of
every function met on the way, gives more than the call can touch. An object that is not
understood is opaque, and the lines that could fetch it become tripwires.
"""

import builtins
import functools
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass, field
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from fusejit.frontend.current import Transparent
from fusejit.frontend.numpy.nesting import leaves
from fusejit.frontend.python.containers import ENDS
from fusejit.frontend.python.sites import home_package
from fusejit.frontend.replay import purity
from fusejit.frontend.replay.bytecode import Chain, Names, Spot, names_in
from fusejit.frontend.replay.slots import ABSENT, Attribute, Item, Kind, Node, Slot
from fusejit.ir.rewrite import post_order

# Past this size, checking guards costs about as much as recording.
MOST_SLOTS = 4096
# The recorder looks at only the ends of a longer list or dict.
MOST_ITEMS = 2 * ENDS


# The attributes that make up each of Python's own composite objects.
_PARTS: dict[type, tuple[str, ...]] = {
    slice: ("start", "stop", "step"),
    range: ("start", "stop", "step"),
    MethodType: ("__func__", "__self__"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    functools.partial: ("func", "args", "keywords"),
}
# Any other special method of a user's class is a tripwire.
_FOLLOWED_SPECIALS = ("__call__", "__getitem__", "__setitem__", "__len__", "__iter__")
_CONSTRUCTORS = ("__new__", "__init__")
# Identity means nothing for these, and some are made afresh at each access.
_UNSHARED = (tuple, slice, range, MethodType)
_TUPLE_FIELD = type(vars(namedtuple("Pair", "first second"))["first"])


@dataclass(eq=False)
class Reach:
    """What a call can touch, as it was before the call.

    `roots` are the function, its arguments and its keyword arguments. `slots` lists each owner
    before what it holds, and `vacant` the empty slots that would hide one of those. `stored` are
    the attributes, globals and cells that the code might assign. `shared` has the objects whose
    identity matters, by their `id`.
    """

    roots: tuple[Node, ...] = ()
    slots: dict[Slot, Node] = field(default_factory=dict)
    vacant: set[Item] = field(default_factory=set)
    stored: set[Slot] = field(default_factory=set)
    shared: dict[int, Node] = field(default_factory=dict)
    tripwires: set[Spot] = field(default_factory=set)

    def of_type(self, *types: type) -> list[Node]:
        return [node for node in self.shared.values() if type(node.value) in types]


def find_reach(fn: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Reach | None:
    """None if the call is handed something opaque, or reaches too much."""
    return _Search(home_package(fn)).run(fn, args, kwargs)


class _Search:
    def __init__(self, own_package: str) -> None:
        self._own_package = own_package
        self._reach = Reach()
        self._unexplored: deque[Node] = deque()
        self._scopes: dict[int, Node] = {}
        self._members: dict[type, list[Node]] = {FunctionType: []}
        self._attributes: dict[str, set[Spot]] = defaultdict(set)
        self._stored_attributes: set[str] = set()
        # Each object that has attributes, and the names already looked up on it.
        self._holders: dict[Node, set[str]] = {}
        # For each node: the lines that can fetch it, and the nodes that yield it with no name.
        self._gates: dict[Node, list[set[Spot]]] = defaultdict(list)
        self._parents: dict[Node, list[Node]] = defaultdict(list)

    def run(self, *roots: object) -> Reach | None:
        reach = self._reach
        reach.roots = tuple(self._node(value, (n,)) for n, value in enumerate(roots))
        # Guards follow this order, and it is mostly the arguments that differ between calls.
        self._unexplored.rotate(-1)
        while self._unexplored:
            if len(reach.slots) > MOST_SLOTS:
                return None
            self._explore(self._unexplored.popleft())
            if not self._unexplored:
                self._follow_new_attributes()
        opaque = [
            node for node in (*reach.roots, *reach.slots.values()) if node.kind is Kind.OPAQUE
        ]
        tainted = set(post_order(opaque, self._parents.__getitem__))
        reach.tripwires.update(*(gate for node in tainted for gate in self._gates[node]))
        return reach if tainted.isdisjoint(reach.roots) else None

    def _node(self, value: object, path: tuple[object, ...]) -> Node:
        if id(value) in self._reach.shared:
            return self._reach.shared[id(value)]
        if purity.is_value(value):
            return Node(value, Kind.VALUE, path)
        if purity.is_constant(value):
            return Node(value, Kind.CONSTANT, path)
        node = Node(value, self._kind(value), path)
        if node.kind is not Kind.OPAQUE:
            self._unexplored.append(node)
            if not isinstance(value, _UNSHARED):
                self._reach.shared[id(value)] = node
        return node

    def _kind(self, value: Any) -> Kind:
        cls: Any = type(value)
        if cls is np.ndarray:
            kind, is_known = Kind.ARRAY, value.dtype.kind in "biufc"
        elif cls is list or issubclass(cls, tuple):
            kind, is_known = Kind.SEQUENCE, len(value) <= MOST_ITEMS
            is_known &= cls is list or self._is_plain(cls)
        elif cls is dict:
            kind, is_known = Kind.MAPPING, len(value) <= MOST_ITEMS and all(map(_is_key, value))
        elif cls is FunctionType:
            kind, is_known = Kind.RECORD, purity.is_users(value, self._own_package)
        elif issubclass(cls, type):
            kind, is_known = Kind.CONSTANT, self._is_plain(value)
        elif cls is functools.partial:
            # The recorder cannot put stand-ins among these arguments.
            kind, is_known = Kind.RECORD, np.ndarray not in map(type, leaves(value.args))
        else:
            kind, is_known = Kind.RECORD, cls in _PARTS or cls is CellType
            is_known = is_known or issubclass(cls, Transparent) or self._is_plain(cls)
        return kind if is_known else Kind.OPAQUE

    def _is_plain(self, cls: type) -> bool:
        return purity.is_plain_class(cls) and all(
            purity.is_users(base, self._own_package) for base in purity.written_bases(cls)
        )

    def _link(self, slot: Slot, source: set[Spot] | Node) -> Node:
        """Add `slot`, which code can fetch on the lines in `source`, or whenever it has that."""
        if slot not in self._reach.slots:
            self._reach.slots[slot] = self._node(slot.read(), (*slot.owner.path, slot.key))
        node = self._reach.slots[slot]
        if isinstance(source, Node):
            self._parents[node].append(source)
        else:
            self._gates[node].append(source)
        return node

    def _scope(self, value: object, slot: Slot | None = None) -> Node:
        """An object that the code is not handed, so that only some of its slots count."""
        node = self._scopes.setdefault(id(value), Node(value, Kind.CONSTANT, (id(value),)))
        return self._reach.slots.setdefault(slot, node) if slot else node

    def _own_dict(self, holder: Node) -> Node:
        owner = self._scope(holder.value) if isinstance(holder.value, type) else holder
        namespace = Node(vars(holder.value), Kind.NAMESPACE, owner.path)
        return self._reach.slots.setdefault(Attribute(owner, "__dict__"), namespace)

    def _explore(self, node: Node) -> None:
        value, cls = node.value, type(node.value)
        if node.kind in (Kind.SEQUENCE, Kind.MAPPING):
            for key in value if cls is dict else range(len(value)):
                self._link(Item(node, key), node)
        if cls in _PARTS:
            for name in _PARTS[cls]:
                self._link(Attribute(node, name), node)
        elif cls not in (tuple, list, dict, np.ndarray, CellType):
            self._holders[node] = set()
            if cls is FunctionType:
                self._explore_function(node, names_in(value.__code__))
            elif issubclass(cls, Transparent):
                self._link(Attribute(node, "__wrapped__"), node)
            else:
                self._explore_special_methods(node)

    def _explore_function(self, node: Node, names: Names) -> None:
        self._reach.tripwires |= names.unsafe
        self._stored_attributes |= names.stored_attributes
        for name, spots in names.attributes.items():
            self._attributes[name] |= spots
        self._scope(node.value.__code__, Attribute(node, "__code__"))
        for name in ("__defaults__", "__kwdefaults__"):
            self._link(Attribute(node, name), node)
        for chain, spots in names.globals.items():
            self._follow_variable(self._global(node, chain[0]), chain, spots, names)
        free = node.value.__code__.co_freevars
        for chain, spots in names.cells.items():
            if chain[0] in free:
                self._follow_variable(self._cell(node, free.index(chain[0])), chain, spots, names)

    def _global(self, function: Node, name: str) -> Slot:
        scope = self._scope(function.value.__globals__, Attribute(function, "__globals__"))
        slot = Item(scope, name)
        if slot.read() is ABSENT and name in function.value.__builtins__:
            self._reach.vacant.add(slot)
            return Item(self._scope(function.value.__builtins__), name)
        return slot

    def _cell(self, function: Node, position: int) -> Slot:
        closure = self._link(Attribute(function, "__closure__"), function)
        return Attribute(self._link(Item(closure, position), closure), "cell_contents")

    def _follow_variable(self, slot: Slot, chain: Chain, spots: set[Spot], names: Names) -> None:
        if chain[0] in names.stored_variables:
            self._reach.stored.add(slot)
            if slot.owner.value is vars(builtins):  # The store would go to the globals instead.
                self._reach.tripwires |= spots
        self._follow_chain(slot, chain[1:], spots)

    def _follow_chain(self, slot: Slot, rest: Chain, spots: set[Spot]) -> None:
        """A module is understood only where an attribute that it already has is taken at once."""
        value = slot.read()
        if type(value) is ModuleType and rest and rest[0] in vars(value):
            self._scope(value, slot)
            self._follow_chain(Item(self._scope(vars(value)), rest[0]), rest[1:], spots)
        elif isinstance(value, ModuleType):
            self._reach.tripwires |= spots
        elif value is not ABSENT:
            self._link(slot, spots)

    def _explore_special_methods(self, holder: Node) -> None:
        is_class = isinstance(holder.value, type)
        for members in self._class_dicts(holder):
            for name, member in members.value.items():
                if not name.startswith("__") or (name in _CONSTRUCTORS and not is_class):
                    continue
                if name in _FOLLOWED_SPECIALS + _CONSTRUCTORS:
                    self._follow_members(holder, name, holder)
                elif isinstance(function := getattr(member, "__func__", member), FunctionType):
                    self._reach.tripwires.add((id(function.__code__), None))
                elif callable(member) and name.endswith("__"):
                    self._follow_members(holder, name, holder)

    def _follow_new_attributes(self) -> None:
        for holder, done in self._holders.items():
            for name in sorted(self._attributes.keys() - done):
                done.add(name)
                self._follow_attribute(holder, name)
            for name in self._stored_attributes:
                if own := self._own_slot(holder, name):
                    self._reach.stored.add(own)

    def _follow_attribute(self, holder: Node, name: str) -> None:
        spots = self._attributes[name]
        own = self._own_slot(holder, name)
        if own and own.read() is not ABSENT:
            self._link(own, spots)
        elif not any(name in members.value for members in self._class_dicts(holder)):
            return
        elif isinstance(own, Item):
            self._reach.vacant.add(own)
        self._follow_members(holder, name, spots)

    def _follow_members(self, holder: Node, name: str, source: set[Spot] | Node) -> None:
        """Every class that defines `name` counts, since `super` can reach any of them."""
        for members in self._class_dicts(holder):
            slot = Item(members, name)
            member = slot.read()
            if member is ABSENT:
                self._reach.vacant.add(slot)
            elif type(member) in (MemberDescriptorType, _TUPLE_FIELD):
                self._scope(member, slot)
            else:
                self._link(slot, source)
                if type(member) is classmethod and not isinstance(holder.value, type):
                    self._link(Attribute(holder, "__class__"), source)

    def _own_slot(self, holder: Node, name: str) -> Slot | None:
        for members in self._class_dicts(holder):
            if type(members.value.get(name)) is MemberDescriptorType:
                return None if isinstance(holder.value, type) else Attribute(holder, name)
        return Item(self._own_dict(holder), name) if hasattr(holder.value, "__dict__") else None

    def _class_dicts(self, holder: Node) -> list[Node]:
        cls = holder.value if isinstance(holder.value, type) else type(holder.value)
        if cls not in self._members:
            bases = purity.written_bases(cls)
            self._members[cls] = [self._own_dict(self._scope(base)) for base in bases]
        return self._members[cls]


def _is_key(key: object) -> bool:
    if type(key) is tuple:
        return all(map(_is_key, key))
    return type(key) in (str, int) or purity.is_constant(key)
