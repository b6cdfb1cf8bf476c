"""What CUDA allows one launch, and what differs from one GPU to another."""

from typing import NamedTuple

WARP = 32
MOST_THREADS = 1024
MOST_ALONG = {
    "threadIdx.x": MOST_THREADS,
    "threadIdx.y": MOST_THREADS,
    "threadIdx.z": 64,
    "blockIdx.x": 2**31 - 1,
    "blockIdx.y": 65_535,
    "blockIdx.z": 65_535,
}


class Card(NamedTuple):
    """`registers` and `shared_bytes` are the most for a block, `threads` for a multiprocessor."""

    cc: tuple[int, int]
    multiprocessors: int
    threads: int
    registers: int
    shared_bytes: int

    @property
    def has_async_copies(self) -> bool:
        return self.cc >= (8, 0)


# What is planned for where no GPU answers. No card has more shared memory.
H100 = Card((9, 0), multiprocessors=132, threads=2048, registers=65_536, shared_bytes=227 * 1024)
