"""Facts about a CPU kernel's innermost loops, whose bodies have no test and no loop."""

from collections.abc import Iterator

from fusejit.ir.expr import Expr
from fusejit.ir.index import ONE, Index
from fusejit.ir.ranges import upper
from fusejit.ir.rewrite import walk
from fusejit.lower.definitions import Definitions
from fusejit.lower.kernel_ir import (
    For,
    Let,
    Read,
    Store,
)


def is_straight(loop: For) -> bool:
    is_plain = loop.mode == "serial" and loop.step == 1 and not loop.ordered
    return is_plain and all(
        isinstance(each, Let) or (isinstance(each, Store) and each.form == "scalar")
        for each in loop.body
    )


def longest(loop: For, lets: Definitions) -> int:
    """A named bound keeps the range of its tile, which may be far larger than the array."""
    length = loop.stop - loop.start
    return min(upper(each, exact=True) for each in (length, lets.expand(length)))


def is_run(address: Index, loop: For) -> bool:
    return not address.lookups and address.slope(loop.var) is ONE


def can_be_cut(loop: For) -> bool:
    """Not if it has an accumulator, whose sum would be taken in another order."""
    read: set[Expr] = set()
    for store in stores_in(loop):
        read.update(walk(store.values))
        (target,) = store.targets
        if target in read and not target.variables:
            return False
    return True


def stores_in(loop: For) -> Iterator[Store]:
    return (each for each in loop.body if isinstance(each, Store))


def array_reads(loop: For) -> list[Read]:
    nodes = walk(value for store in stores_in(loop) for value in store.values)
    return [node for node in nodes if isinstance(node, Read) and node.storage.memory == "array"]


def with_lets(outer: Definitions, loop: For) -> Definitions:
    lets = outer.copy()
    for let in (each for each in loop.body if isinstance(each, Let)):
        lets.add(let.var, let.value)
    return lets
