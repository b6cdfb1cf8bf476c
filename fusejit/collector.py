"""Keeps Python's garbage collector out of fusejit's own work."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# So many new objects take the collector a millisecond or more.
_MANY_OBJECTS = 4000
# Python 3.12 starts with a few hundred frozen objects. More than this are the user's.
_MOST_FROZEN = 1000


class _Collector:
    is_paused = False
    # About a tenth of what is promoted is garbage, which waits for a full collection.
    promotions_left = 1_500_000


@contextmanager
def without_collections() -> Iterator[None]:
    """Importing and compiling make many small objects and few cycles.

    They would set off a collection of the whole heap, which takes 0.1 s once SciPy is loaded.
    Even one of the young objects takes a tenth as long as making them, so they are promoted.
    """
    if not gc.isenabled():
        yield
        return
    try:
        gc.disable()
        _Collector.is_paused = True
        yield
    finally:
        try:
            _promote_if_many()
        finally:
            _Collector.is_paused = False
            gc.enable()


def collect_young() -> None:
    """For garbage that holds the user's arrays, which must not be promoted."""
    if _Collector.is_paused:
        gc.collect(0)


def _promote_if_many() -> None:
    young, collections, _ = gc.get_count()
    # Each collection of the youngest has left about its threshold in the next generation.
    count = young + collections * gc.get_threshold()[0]
    if not _MANY_OBJECTS < count < _Collector.promotions_left:
        return
    if gc.get_freeze_count() > _MOST_FROZEN:
        # They must stay frozen, and counting them again would visit each.
        _Collector.promotions_left = 0
        return
    _Collector.promotions_left -= count
    # Frozen objects come back into the oldest generation, and neither call visits any.
    gc.freeze()
    gc.unfreeze()
