"""Where a kernel's shared arrays go."""

from fusejit.codegen.dialect import Allocation
from fusejit.immutable import immutable
from fusejit.ir.program import VECTOR_BYTES
from fusejit.ir.ranges import round_up

MOST_STATIC_BYTES = 48 * 1024


@immutable
class SharedLayout:
    """Past the static limit, the arrays lie at `offsets` in one block that the launch asks for."""

    offsets: dict[str, int]
    size: int

    @property
    def dynamic_bytes(self) -> int:
        return self.size if self.size > MOST_STATIC_BYTES else 0


def shared_layout(arrays: list[Allocation]) -> SharedLayout:
    offsets, size = {}, 0
    for array in arrays:
        offsets[array.name] = size
        size += round_up(array.bytes, VECTOR_BYTES)
    return SharedLayout(offsets, size)
