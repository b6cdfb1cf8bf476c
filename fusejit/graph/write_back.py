"""Which arrays a kernel may store whole, though the program changes only a part of them.

Storing an element's own value again is harmless unless another thread or process is changing it,
as when each worker is given the whole array and updates its own band.
"""

from collections.abc import Iterator, Sequence

from fusejit.graph.steps import leaves
from fusejit.ir.index import Index
from fusejit.ir.program import Array, Step, Write, loads
from fusejit.ir.ranges import evaluate, span

# So few positions of an axis, if they are also a small part of it, are ghost cells and no band.
_MOST_UNUSED = 8
_LEAST_RATIO = 4


def may_write_back(steps: Sequence[Step]) -> frozenset[Array]:
    """The temporaries, and the arrays that `steps` read or write from end to end of every axis."""
    found: set[Array] = set()
    hulls: dict[Array, list[tuple[int, int]]] = {}
    for array, at in _accesses(steps):
        if array in found:
            continue
        spans = [span(index, exact=True) for index in at]
        pairs = zip(spans, hulls.get(array, spans), strict=True)
        hull = hulls[array] = [(min(a, c), max(b, d)) for (a, b), (c, d) in pairs]
        if array.temporary or all(map(_is_spanned, array.shape, hull)):
            found.add(array)
    return frozenset(found)


def _accesses(steps: Sequence[Step]) -> Iterator[tuple[Array, tuple[Index, ...]]]:
    for leaf in leaves(steps):
        if isinstance(leaf, Write):
            yield leaf.array, leaf.at
        elif len(leaf.sources) > len(leaf.producers):
            yield from ((n.source, n.at) for n in loads(leaf.body) if isinstance(n.source, Array))


def _is_spanned(extent: Index, used: tuple[int, int]) -> bool:
    length = evaluate(extent)
    unused = max(0, used[0]) + max(0, length - 1 - used[1])
    return unused <= _MOST_UNUSED and unused * _LEAST_RATIO < length
