"""Facts about a CPU kernel's innermost loops, whose bodies have no test and no loop."""

from fusejit.ir.expr import Expr
from fusejit.ir.index import ONE, Index
from fusejit.ir.ranges import upper
from fusejit.ir.rewrite import walk
from fusejit.lower.definitions import Definitions
from fusejit.lower.kernel_ir import For, Let, Read, Store, stores_in


def is_straight(loop: For) -> bool:
    is_plain = loop.mode == "serial" and loop.step == 1 and not loop.ordered
    return is_plain and all(
        isinstance(each, Let) or (isinstance(each, Store) and each.form == "scalar")
        for each in loop.body
    )


def longest(loop: For, lets: Definitions) -> int:
    """The most trips that `loop` can make.

    A named bound keeps the range of its tile, which may be far larger than the array.
    """
    length = loop.stop - loop.start
    return min(upper(each, exact=True) for each in (length, lets.expand(length)))


def is_run(address: Index, loop: For) -> bool:
    """Whether `loop` takes the address through consecutive elements."""
    return not address.lookups and address.slope(loop.var) is ONE


def can_be_cut(loop: For) -> bool:
    """Whether it may run in chunks. An accumulator's sum would be taken in another order."""
    read: set[Expr] = set()
    for store in stores_in(loop.body):
        read.update(walk(store.values))
        (target,) = store.targets
        if target in read and not target.variables:
            return False
    return True


def array_reads(loop: For) -> list[Read]:
    nodes = walk(value for store in stores_in(loop.body) for value in store.values)
    return [node for node in nodes if isinstance(node, Read) and node.storage.memory == "array"]
