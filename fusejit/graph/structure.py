"""A program apart from the values of its sizes: what the plans for its many shapes share."""

import dataclasses
import io
import pickle
from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from types import FunctionType, NoneType
from typing import Any

import numpy as np

from fusejit.ir.index import Div, Index, Mod, Monomial, Size, Var, new_serial, polynomial
from fusejit.ir.line import Line
from fusejit.ir.program import Program, Stage
from fusejit.ir.ranges import LEAST_SIZE
from fusejit.ir.rewrite import walk


class Structure:
    """Programs with the same `text` differ only in their `sizes` and the lines of their source."""

    def __init__(self, symbolic: Program) -> None:
        self.sizes: list[int] = []
        self._nodes: list[Any] = []
        self._names: dict[int, str] = {}
        self._lines: list[str] = []
        self._describe(symbolic)
        numbered = (node for node in self._nodes if type(node) in (Var, Size))
        self._by_serial = sorted(numbered, key=attrgetter("serial"))
        self._lines.append("".join([self._names[id(node)] for node in self._by_serial]))
        self.text = "\n".join(self._lines)

    @property
    def divides_by_product(self) -> bool:
        divisors = (node.right for node in self._nodes if type(node) in (Div, Mod))
        return any(len(monomial) > 1 for divisor in divisors for monomial, _ in divisor.terms)

    def _describe(self, value: Any) -> str:
        if (name := self._names.get(id(value))) is not None:
            return name
        kind: Any = type(value)
        if kind is tuple:
            return f"({','.join([self._describe(item) for item in value])})"
        if kind in (int, str, bytes, bool):
            return repr(value)
        if kind in (Line, NoneType):
            return ""
        if isinstance(value, np.dtype):
            return value.str
        if kind in (type, FunctionType):
            assert "<" not in value.__qualname__, f"{value} has no name to key a plan by"
            return f"{value.__module__}.{value.__qualname__}"
        if kind is Stage:
            # Operands first, so that a long chain needs no recursion.
            for node in walk(value.body):
                self._describe(node)
        if kind is Size and _may_vary(value):
            self.sizes.append(value.value)
            fields = [repr(value.name)]
        else:
            fields = [self._describe(getattr(value, field)) for field in _fields(kind)]
        name = self._names[id(value)] = f"#{len(self._nodes)}"
        self._nodes.append(value)
        self._lines.append(f"{kind.__name__} {','.join(fields)}")
        return name

    def program_with(self, sizes: Sequence[int]) -> Program:
        """A copy in new symbols, about which nothing has been worked out and remembered."""
        serials = {id(node): new_serial() for node in self._by_serial}
        values = iter(sizes)
        copies: dict[int, Any] = {}

        def copy(value: Any) -> Any:
            return tuple(map(copy, value)) if type(value) is tuple else copies.get(id(value), value)

        for node in self._nodes:
            kind: Any = type(node)
            fields = [copy(getattr(node, field)) for field in _fields(kind)]
            if kind is Size and _may_vary(node):
                fields[1] = next(values)
            if id(node) in serials:
                fields.append(serials[id(node)])
            copies[id(node)] = _sorted_index(*fields) if kind is Index else kind(*fields)
        program: Program = copies[id(self._nodes[-1])]
        return program

    def packed(self) -> bytes:
        """For `unpack` in another process. Operands come first, so that nothing recurses far."""
        stream = io.BytesIO()
        _NodePickler(stream).dump(self._nodes)
        return stream.getvalue()


def unpack(data: bytes) -> Program:
    """The very structure that was packed, fit only to be copied by `program_with`."""
    program: Program = pickle.loads(data)[-1]
    return program


class _NodePickler(pickle.Pickler):
    """Sends each node as a call of its constructor, so that it is interned where it arrives."""

    def reducer_override(self, node: Any) -> Any:
        if not dataclasses.is_dataclass(type(node)):
            return NotImplemented
        return type(node), tuple([getattr(node, field.name) for field in dataclasses.fields(node)])


def _sorted_index(terms: Sequence[tuple[Monomial, int]], constant: int) -> Index:
    order = attrgetter("order")
    return polynomial([(tuple(sorted(atoms, key=order)), k) for atoms, k in terms], constant)


def _may_vary(size: Size) -> bool:
    """Proofs use the values of the smallest sizes, so those are part of the structure."""
    return size.value >= LEAST_SIZE


@cache
def _fields(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind) if field.name != "serial")
