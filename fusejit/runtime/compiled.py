"""Compiles each thing once: looks in memory, then on disk, and only then runs a compiler."""

from collections.abc import Callable
from typing import Any, TypeVar

from fusejit.forking import compiler_lock
from fusejit.runtime import cache as disk

Loaded = TypeVar("Loaded")

# Code that an executable still uses outlives its place here.
MOST_IN_MEMORY = 512

_in_memory: dict[tuple[str, object], Any] = {}


def compiled(
    key: str, build: Callable[[], bytes], load: Callable[[bytes], Loaded], where: object = None
) -> Loaded:
    """`load(build())`, loaded once for each `where`.

    The key covers all that the built code depends on, apart from fusejit itself.
    """
    found: Loaded | None = _in_memory.get((key, where))
    if found is not None:
        return found
    with compiler_lock:
        if (found := cached(key, load, where)) is None:
            disk.store(key, data := build())
            found = _remember((key, where), load(data))
        return found


def cached(key: str, load: Callable[[bytes], Loaded], where: object = None) -> Loaded | None:
    """As `compiled`, if nothing needs building. The caller holds the compiler's lock."""
    found: Loaded | None = _in_memory.get((key, where))
    if found is None and (data := disk.load(key)) is not None:
        found = _remember((key, where), load(data))
    return found


def _remember(key: tuple[str, object], loaded: Loaded) -> Loaded:
    _in_memory[key] = loaded
    if len(_in_memory) > MOST_IN_MEMORY:
        del _in_memory[next(iter(_in_memory))]
    return loaded
