"""The grid and the block: which thread and block indices a kernel has, and their extents."""

import math

from fusejit.errors import ScheduleError
from fusejit.ir.index import ZERO, Index, Var, as_index
from fusejit.ir.ranges import evaluate
from fusejit.schedule.gpu_limits import MOST_ALONG, MOST_THREADS
from fusejit.schedule.nest import BLOCK_AXES, THREAD_AXES, Member, Target, describe


class Hardware:
    """The first stage to bind a hardware axis sets its extent, so the root comes first.

    The CPU has block axes, which number its tasks, and no thread axes.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.indices: dict[str, Index] = {}
        self.extents: dict[str, Index] = {}

    def has(self, axis: str | None) -> bool:
        return axis in BLOCK_AXES or (axis is not None and self.target == "cuda")

    def claim(self, axis: str, wanted: Index, member: Member) -> tuple[Index, Index]:
        """The index and extent of a hardware axis. A longer loop must stride over it."""
        if axis not in self.indices:
            extent = self.extents[axis] = self._extent(axis, wanted, member)
            one = extent.is_constant and extent.constant == 1
            self.indices[axis] = ZERO if one else Var(axis[0] + axis[-1], extent).index
        return self.indices[axis], self.extents[axis]

    def _extent(self, axis: str, wanted: Index, member: Member) -> Index:
        count = evaluate(wanted)
        if axis in BLOCK_AXES:
            fits = self.target == "cpu" or count <= MOST_ALONG[axis]
            return wanted if fits else as_index(MOST_ALONG[axis])
        taken = math.prod(self.dimensions(THREAD_AXES))
        room = min(MOST_ALONG[axis], MOST_THREADS // taken)
        if count > room and member.site is None:
            raise ScheduleError(
                f"{describe(member.definition)} binds {count} threads to {axis}, which makes "
                f"{count * taken} in a block. A block has at most {MOST_THREADS:,} threads, and "
                f"{MOST_ALONG[axis]} along this axis. Split the loop, and bind a part of at most "
                f"{room}."
            )
        return as_index(min(count, room))

    def dimensions(self, axes: tuple[str, ...]) -> tuple[int, int, int]:
        x, y, z = (evaluate(self.extents[axis]) if axis in self.extents else 1 for axis in axes)
        return x, y, z

    def variables(self, axes: tuple[str, ...] = BLOCK_AXES + THREAD_AXES) -> dict[str, Var]:
        """The indices along those of `axes` that are longer than one."""
        atoms = {axis: self.indices.get(axis, ZERO).atom for axis in axes}
        return {axis: atom for axis, atom in atoms.items() if isinstance(atom, Var)}
