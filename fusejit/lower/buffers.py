"""The public description of a stage's storage."""

from fusejit.immutable import immutable
from fusejit.schedule.nest import Memory


@immutable
class Buffer:
    """Where a stage is kept.

    `shape` is one slot's box, without padding. `halo` gives, for each axis, how far the box
    reaches before and after the tile that it serves.
    """

    memory: Memory
    shape: tuple[int, ...]
    halo: tuple[tuple[int, int], ...]
