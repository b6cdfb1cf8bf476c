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
        found = _in_memory.get((key, where))
        if found is None:
            found = _in_memory[key, where] = load(_on_disk(key, build))
            if len(_in_memory) > MOST_IN_MEMORY:
                del _in_memory[next(iter(_in_memory))]
        return found


def _on_disk(key: str, build: Callable[[], bytes]) -> bytes:
    data = disk.load(key)
    if data is None:
        data = build()
        disk.store(key, data)
    return data
