"""An `argmax` of a run of terms as two plain reductions: the extreme, then its first position."""

from collections.abc import Callable

import numpy as np

from fusejit.ir.expr import BOOL, INT64, Apply, Expr, Position, cast, const, where
from fusejit.ir.index import ONE, Lookup, Var, as_index
from fusejit.ir.program import Load, Stage
from fusejit.lower.definitions import Definitions
from fusejit.lower.kernel_ir import Body, If, Read, Storage, Store, register

# A search keeps its loop's values, and ends each of its two loops by joining a vector's lanes.
SHORTEST_SEARCH, LONGEST_SEARCH = 16, 1 << 14
_COUNT = np.dtype(np.int16)


def search(
    stage: Stage,
    term: tuple[Expr, ...],
    counter: Var,
    loop: Callable[[Body], Body],
    total: tuple[Expr, ...],
    definitions: Definitions,
) -> Body:
    """Joins to `total` the `term` for each value of `counter`. `loop` makes a loop over that."""
    assert stage.reducer is not None
    value, position = term
    worst, nowhere = stage.reducer.identity((value.dtype, INT64))
    best = register(f"{stage.name}_best", value.dtype)
    keep: Body = ()
    if not isinstance(value, Load):
        terms = Storage(f"{stage.name}_terms", value.dtype, "local", counter.stop - counter.start)
        kept = Read(terms, counter.index - counter.start, ())
        keep, value = (Store((kept,), (value,)),), kept
    is_best: Expr = Apply("equal", (value, best), BOOL)
    if value.dtype.kind == "f":
        # A NaN is the extreme wherever there is one.
        is_best = Apply("logical_or", (is_best, Apply("isnan", (value,), BOOL)), BOOL)

    # Where the position rises with the counter, that is searched for, in a quarter of the lanes.
    index = definitions.expand(position.index) if isinstance(position, Position) else None
    place, last = position, nowhere
    found: Expr = (first := register(f"{stage.name}_at", INT64))
    is_max = stage.reducer.kinds == ("argmax",)
    is_worse = Apply("less" if is_max else "greater", (best, total[0]), BOOL)
    if index is not None and index.slope(counter) is ONE and not index.lookups:
        first, last = register(f"{stage.name}_at", _COUNT), const(np.iinfo(_COUNT).max, _COUNT)
        place = cast(Position(counter.index), _COUNT)
        found = Apply("add", (Position(index - counter), cast(first, INT64)), INT64)
        found = where(Apply("equal", (first, last), BOOL), nowhere, found)
        if value.dtype.kind != "f":
            # Integers often tie, and the earlier position wins.
            start = Position(index - counter + counter.start)
            is_later = Apply("less", (total[1], start), BOOL)
            is_tie = Apply("logical_and", (Apply("equal", (best, total[0]), BOOL), is_later), BOOL)
            is_worse = Apply("logical_or", (is_worse, is_tie), BOOL)

    extreme = Apply("maximum" if is_max else "minimum", (best, value), value.dtype)
    earliest = Apply("minimum", (first, where(is_best, place, last)), first.dtype)
    has_lost = register(f"{stage.name}_lost", INT64)
    finish = (
        *loop((Store((first,), (earliest,)),)),
        Store(total, stage.reducer.combine(total, (best, found))),
    )
    return (
        Store((best, first), (worst, last)),
        *loop((*keep, Store((best,), (extreme,)))),
        Store((has_lost,), (cast(is_worse, INT64),)),
        If((-Lookup(has_lost, as_index(2)).index,), finish),
    )
