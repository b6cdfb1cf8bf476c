"""Programs as bytes, which are the same for programs that differ only in their variables."""

import dataclasses
import io
import pickle
import zlib
from typing import Any

from fusejit.ir.index import Index, Var, polynomial
from fusejit.ir.program import Program


class _Pickler(pickle.Pickler):
    """Sends each node as a call of its constructor, so that it is interned where it arrives."""

    def reducer_override(self, node: Any) -> Any:
        if isinstance(node, Var):
            return Var, (node.name, node.stop, node.start)
        if isinstance(node, Index):
            return polynomial, ([((*atoms,), k) for atoms, k in node.terms], node.constant)
        if dataclasses.is_dataclass(node) and not isinstance(node, type):
            values = (getattr(node, field.name) for field in dataclasses.fields(node))
            # Pickle notes which tuples are one object, so each gets a copy.
            return type(node), tuple((*v,) if type(v) is tuple else v for v in values)
        return NotImplemented


def pack(program: Program) -> bytes:
    """Producers come before their consumers, so a long chain of stages needs no recursion."""
    stream = io.BytesIO()
    _Pickler(stream).dump(program)
    return zlib.compress(stream.getvalue(), 1)


def unpack(data: bytes) -> Program:
    program: Program = pickle.loads(zlib.decompress(data))
    return program
