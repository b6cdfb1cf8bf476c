"""Which accesses of some consecutive stores may move out of them, into vector loads and stores."""

from collections.abc import Iterable, Iterator, Mapping

from fusejit.ir.expr import Expr, Select
from fusejit.ir.reducer import Reduce
from fusejit.ir.rewrite import post_order, rewrite, walk
from fusejit.lower.kernel_ir import Body, Read, Storage, Store

_LEAST_VECTOR_BYTES = 4


def has_vectors(node: Read) -> bool:
    in_memory = node.storage.memory in ("array", "shared")
    return in_memory and node.dtype.kind != "c" and not node.address.lookups


def is_wide_enough(storage: Storage, lanes: int) -> bool:
    return lanes > 1 and lanes * storage.dtype.itemsize >= _LEAST_VECTOR_BYTES


def always_evaluated(values: Iterable[Expr]) -> Iterator[Expr]:
    """The subexpressions outside any choice or inner loop, whose loads are safe to make early."""
    return post_order(values, lambda e: () if isinstance(e, Select | Reduce) else e.operands)


def movable_storages(targets: Iterable[Expr], values: Iterable[Expr]) -> set[Storage]:
    """Those whose accesses may pass each other. An array in place never reads its new values."""
    written = {node.storage for node in targets if isinstance(node, Read)}
    read = {node.storage for node in walk(values) if isinstance(node, Read)}
    return {s for s in read | written if s.memory == "array" or s not in read & written}


def on_registers(
    stores: Iterable[Store], loaded: Mapping[Expr, Expr], stored: Mapping[Expr, Expr]
) -> Body:
    """`stores`, with a register in place of each access that a vector has `loaded` or `stored`."""
    return tuple(
        Store(
            tuple(stored.get(target, target) for target in store.targets),
            rewrite(store.values, lambda node: loaded.get(node, node)),
        )
        for store in stores
    )
