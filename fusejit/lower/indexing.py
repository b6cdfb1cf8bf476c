"""Indexing: loads and stores by coordinates become accesses to flat storage."""

from collections.abc import Mapping, Sequence
from functools import partial

from fusejit.ir.expr import Expr
from fusejit.ir.index import Index, Mod, Var, dot, within
from fusejit.ir.program import Array, Load, Stage, Write
from fusejit.ir.ranges import holds
from fusejit.ir.simplify import floordiv, substitute
from fusejit.lower.allocation import Layout
from fusejit.lower.definitions import Definitions
from fusejit.lower.frames import LoopVariables
from fusejit.lower.halos import Inference
from fusejit.lower.kernel_ir import Body, Read, Storage, rewrite_stores


def index_accesses(
    body: Body, inference: Inference, layouts: Mapping[Stage, Layout], storage: Sequence[Write]
) -> Body:
    writes = {(write.stage, write.component): write for write in reversed(storage)}
    pointers: dict[Array, Storage] = {}

    def locate(node: Load) -> tuple[Storage, Index]:
        source, at = node.source, node.at
        if isinstance(source, Stage) and source in layouts:
            position = inference.regions[source].position(at)
            return layouts[source].storages[node.component], layouts[source].address(position)
        if isinstance(source, Stage):
            write, point = writes[source, node.component], dict(zip(source.axes, at, strict=True))
            source, at = write.array, tuple(substitute(index, point) for index in write.at)
        if source not in pointers:
            pointers[source] = Storage(source.name, source.dtype, "array", array=source)
        return pointers[source], dot(at, source.strides)

    def index(node: Expr) -> Expr:
        if not isinstance(node, Load):
            return node
        found, address = locate(node)
        pairs = zip(node.at, node.source.shape, strict=True)
        bounds = (bound for at, stop in pairs for bound in within(at, 0, stop))
        valid = tuple(bound for bound in bounds if not holds(bound, exact=True))
        return Read(found, undo_divisions(_undo_merges(address, inference.variables)), valid)

    return rewrite_stores(body, index)


def _undo_merges(address: Index, variables: LoopVariables) -> Index:
    """Where merged axes are contiguous, address by the merged loop and spare the division.

    With `inner = whole - outer * extent`, `outer` cancels exactly when they are.
    """
    definitions = variables.definitions
    for inner, (outer, plain) in variables.merges.items():
        parts = {inner, *outer.variables}
        spelled = definitions.expand(address, partial(_is_built_from, parts, definitions))
        if inner in spelled.factors:
            slope, rest = spelled.separate(inner)
            if (joined := slope * plain + rest).variables.isdisjoint(parts):
                address = joined
    return address


def undo_divisions(address: Index) -> Index:
    """`x // d * d + x % d` is `x`. This serves merges that `rfactor` has put in a body."""
    for atom in reversed(address.factors):
        if isinstance(atom, Mod) and atom in address.factors:
            quotient = floordiv(atom.left, atom.right)
            slope, rest = address.separate(atom)
            joined = slope * (atom.left - quotient * atom.right) + rest
            if set(quotient.factors).isdisjoint(joined.factors):
                return undo_divisions(joined)
    return address


def _is_built_from(parts: set[Var], definitions: Definitions, var: Var) -> bool:
    return var in definitions and any(
        used in parts or _is_built_from(parts, definitions, used)
        for used in definitions[var].variables
    )
