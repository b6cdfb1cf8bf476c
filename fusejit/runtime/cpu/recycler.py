"""A NumPy allocator that gives a freed block to the next of about its size. It is compiled.

A large block from `malloc` is fresh pages, which the system takes as long to clear as a kernel
takes to fill. These blocks are still those of NumPy's own allocator, only freed later.
"""

from fusejit.codegen.cpu.words import call, exchange, read, write
from fusejit.runtime.cpu.recycler_layout import (
    ADVICE,
    ADVISE_FUNCTION,
    BLOCKS,
    BYTES_KEPT,
    CALLOC,
    CONTEXT,
    COUNT,
    DEBT,
    DEFAULT,
    FREE,
    IN_USE,
    MALLOC,
    MOST_BLOCKS,
    MOST_BYTES,
    REALLOC,
    SIZES,
)

_HUGE_PAGE = 2 << 20
_SIZES_IN_AN_OCTAVE, _LEAST_ROUNDED, _MOST_ROUNDED = 8, 1 << 20, 1 << 60

# The advice slows the next use of small pages, and `malloc` itself keeps smaller blocks.
_LEAST_ADVISED = 32 << 20
# A block so many times larger is spared, or large and small results would evict each other in turn.
_LARGER_THAN_DEBT = 4


def default(state: int, field: int) -> int:
    return read(read(state, DEFAULT), field)


def block_size(size: int) -> int:
    """Arrays of nearly one size share blocks. The part that is not used takes no pages."""
    step = 1
    while step * _SIZES_IN_AN_OCTAVE <= size >> 1:
        step *= 2
    return size + step - 1 & -step if _LEAST_ROUNDED <= size < _MOST_ROUNDED else size


def take(state: int, place: int) -> int:
    block = read(state, BLOCKS + place)
    write(state, BYTES_KEPT, read(state, BYTES_KEPT) - read(state, SIZES + place))
    for later in range(place, write(state, COUNT, read(state, COUNT) - 1)):
        write(state, BLOCKS + later, read(state, BLOCKS + later + 1))
        write(state, SIZES + later, read(state, SIZES + later + 1))
    return block


def free_oldest(state: int) -> int:
    size = read(state, SIZES)
    call(default(state, FREE), default(state, CONTEXT), take(state, 0), size)
    return size


def shrink(state: int, most_bytes: int) -> int:
    """Frees the oldest blocks, and leaves a place for one more."""
    while read(state, BYTES_KEPT) > max(most_bytes, 0) or read(state, COUNT) == MOST_BLOCKS:
        free_oldest(state)
    return 0


def make_room(state: int, size: int) -> int:
    """Gives back about as much as is newly taken, so that kept blocks hardly raise the peak."""
    debt = read(state, DEBT) + size
    while read(state, COUNT) > 0 and debt * _LARGER_THAN_DEBT >= read(state, SIZES):
        debt -= free_oldest(state)
    return write(state, DEBT, max(debt, 0) if read(state, COUNT) else 0)


def allocate(state: int, wanted: int) -> int:
    block = 0
    size = block_size(wanted)
    if not exchange(state, IN_USE, 1):
        for place in range(read(state, COUNT) - 1, -1, -1):
            if not block and read(state, SIZES + place) == size:
                block = take(state, place)
        if not block:
            make_room(state, size)
        write(state, IN_USE, 0)
    return block if block else call(default(state, MALLOC), default(state, CONTEXT), size)


def release(state: int, block: int, used: int) -> int:
    size = block_size(used)
    if exchange(state, IN_USE, 1) if block and size <= read(state, MOST_BYTES) else 1:
        return call(default(state, FREE), default(state, CONTEXT), block, size)
    shrink(state, read(state, MOST_BYTES) - size)
    # A system that is short of memory may then take the pages back.
    start = block + _HUGE_PAGE - 1 & -_HUGE_PAGE
    stop = block + size & -_HUGE_PAGE
    if read(state, ADVISE_FUNCTION) and size >= _LEAST_ADVISED:
        call(read(state, ADVISE_FUNCTION), start, stop - start, read(state, ADVICE))
    place = write(state, COUNT, read(state, COUNT) + 1) - 1
    write(state, BLOCKS + place, block)
    write(state, SIZES + place, size)
    write(state, BYTES_KEPT, read(state, BYTES_KEPT) + size)
    return write(state, IN_USE, 0)


def allocate_zeros(state: int, count: int, size: int) -> int:
    return call(default(state, CALLOC), default(state, CONTEXT), block_size(count * size), 1)


def reallocate(state: int, block: int, size: int) -> int:
    return call(default(state, REALLOC), default(state, CONTEXT), block, block_size(size))
