"""Tells when two kernels of a plan differ only in their arrays, their numbers and their names."""

import dataclasses
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, cast

from fusejit.emit.code import KernelCode
from fusejit.ir.expr import Named, Scalar
from fusejit.ir.index import Size, Var
from fusejit.ir.program import Array, Load, Stage, Write
from fusejit.ir.rewrite import walk
from fusejit.planning.storage import StoredNest
from fusejit.schedule.nest import Member

# The fields that make no difference to machine code.
_UNREAD = {"name", "line", "bundle", "inlined", "slot", "serial"}


class _Node(NamedTuple):
    """The second field keeps it from equalling a tuple of one integer."""

    number: int
    is_node: None = None


class Likeness:
    """Nests with one `key` and equal `sizes` lower to one kernel, with different `arguments`."""

    def __init__(self, stored: StoredNest) -> None:
        self.arguments: list[Array | Scalar | Var] = []
        self.sizes: list[int] = []
        self._numbers: dict[int, _Node] = {}
        self._nodes: list[Hashable] = []
        nest = stored.nest
        own = {m.stage for m in (nest.root, *nest.members)} | {r.stage for r in nest.results}
        # What an earlier kernel has stored whole is read as any other array is.
        self._arrays: dict[tuple[Array | Stage, int], Array] = {
            (write.stage, write.component): write.array
            for write in reversed(stored.storage)
            if write.stage not in own and _is_whole(write)
        }
        others = (w for w in stored.storage if (w.stage, w.component) not in self._arrays)
        self._nodes.append(self._describe((nest, *others)))
        self.key = tuple(self._nodes)

    def with_own_arguments(self, kernel: KernelCode, other: "Likeness") -> KernelCode:
        """The kernel of a like nest, with this one's arguments."""
        own: dict[object, Any] = dict(zip(other.arguments, self.arguments, strict=True))
        parameters = (
            dataclasses.replace(parameter, value=own[parameter.value])
            if isinstance(parameter.value, Array | Scalar | Var)
            else parameter
            for parameter in kernel.parameters
        )
        return dataclasses.replace(kernel, parameters=tuple(parameters))

    def _describe(self, value: Any) -> Hashable:
        kind = type(value)
        if id(value) in self._numbers:
            return self._numbers[id(value)]
        if kind is Named:
            return self._describe(value.value)
        if kind is tuple:
            return tuple(map(self._describe, value))
        if kind is dict or kind is frozenset:
            # These hold loops, which have been met in their order.
            return frozenset(map(self._describe, value.items() if kind is dict else value))
        if not dataclasses.is_dataclass(kind):
            return cast(Hashable, value)
        parts = tuple(map(self._describe, self._parts(value)))
        self._numbers[id(value)] = node = _Node(len(self._nodes))
        self._nodes.append((kind, parts))
        if kind in (Array, Scalar, Var):
            self.arguments.append(value)
        return node

    def _parts(self, value: Any) -> Iterable[Any]:
        if type(value) is Size:
            # Hashing it would tie the plan to this one value.
            self.sizes.append(value.value)
            return ()
        if type(value) is Stage:
            # Only a member's definition is computed here.
            return value.axes, value.reduce_axes, value.dtypes, value.reducer
        if type(value) is Array:
            return value.dtype, value.shape, value.strides, value.phase
        if type(value) is Load and (array := self._arrays.get((value.source, value.component))):
            return array, value.at, 0
        names = (field.name for field in dataclasses.fields(value) if field.name not in _UNREAD)
        parts = [getattr(value, name) for name in names]
        if type(value) is Member:
            # Operands first, so that a long chain needs no recursion.
            nodes = (node for node in walk(value.definition.body) if type(node) is not Named)
            parts += [tuple(nodes), value.definition.body]
        return parts


def _is_whole(write: Write) -> bool:
    return write.at == write.stage.point and write.array.shape == write.stage.shape
