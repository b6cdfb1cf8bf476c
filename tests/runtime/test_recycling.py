"""Large results reuse the memory of freed ones, and are ordinary arrays all the same."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import fusejit
from fusejit.allocation import large_array
from fusejit.runtime.cpu import recycler_layout as layout
from fusejit.runtime.cpu import recycling
from fusejit.runtime.cpu.pool import shared_pool
from tests.runtime.workers import outcome, start

MEGABYTE = 1 << 20
LIMIT = 512 * MEGABYTE


@pytest.fixture
def state():
    shared_pool()
    words = recycling._recycler().words
    limit, words[layout.MOST_BYTES] = words[layout.MOST_BYTES], LIMIT
    large_array(limit + 1, np.uint8)  # A miss of this size frees every kept block.
    yield words
    words[layout.MOST_BYTES] = limit


def test_a_freed_result_gives_its_memory_to_the_next(state):
    double = fusejit.fuse(lambda x: x * 2, backend="cpu", strict=True)
    x = np.arange(MEGABYTE, dtype=np.float32)
    first, second = double(x), double(x + 1)
    address, view = first.ctypes.data, second[5:]
    del first, second
    assert state[layout.BYTES_KEPT] == x.nbytes
    third, fourth = double(x + 2), double(x + 3)
    assert (third.ctypes.data, state[layout.BYTES_KEPT]) == (address, 0)
    for result, expected in ((view, x[5:] + 1), (third, x + 2), (fourth, x + 3)):
        np.testing.assert_array_equal(result, expected * 2)
    assert get_handler_name() == "default_allocator"


def test_large_and_small_results_in_turn_both_keep_their_blocks(state):
    for megabytes in (40, 4, 40, 4):
        large_array(megabytes * MEGABYTE, np.uint8)
    assert state[layout.BYTES_KEPT] == 44 * MEGABYTE


def test_small_results_that_add_up_free_a_large_block(state):
    large_array(40 * MEGABYTE, np.uint8)
    held = []
    for kept in (40, 40, 0):
        held.append(large_array(4 * MEGABYTE, np.uint8))
        assert state[layout.BYTES_KEPT] == kept * MEGABYTE


def test_nearly_equal_sizes_share_a_block_that_holds_the_largest(state):
    array = large_array(8 * MEGABYTE + 1, np.uint8)
    array.resize(16 * MEGABYTE + 1, refcheck=False)
    address = array.ctypes.data
    del array
    larger = large_array(18 * MEGABYTE, np.uint8)
    larger[:] = 3
    assert (larger.ctypes.data, larger.min()) == (address, 3)
    del larger
    assert state[layout.BYTES_KEPT] == 18 * MEGABYTE


def test_a_result_owns_its_data_and_can_be_resized(state):
    array = large_array(MEGABYTE, np.int32)
    assert array.flags.owndata and array.base is None
    array[:] = 7
    array.resize(3 * MEGABYTE, refcheck=False)
    assert array.sum() == 7 * MEGABYTE
    array.resize(2, refcheck=False)
    assert array.tolist() == [7, 7]


def test_kept_memory_is_bounded_and_gives_way(state):
    for size in (MEGABYTE, 96 * MEGABYTE):
        arrays = [large_array(size, np.uint8) for _ in range(6 if size > MEGABYTE else 50)]
        del arrays
        assert state[layout.COUNT] == min(layout.MOST_BLOCKS, LIMIT // size)
    kept = state[layout.BYTES_KEPT]
    other = large_array(LIMIT // 2, np.uint8)
    assert state[layout.BYTES_KEPT] + other.nbytes <= kept


def test_a_failed_allocation_is_numpys_error(state):
    with pytest.raises(MemoryError):
        large_array(1 << 60, np.uint8)
    assert get_handler_name() == "default_allocator"


def test_threads_never_share_a_block(state):
    def fill(value):
        array = large_array(5 * MEGABYTE, np.uint8)
        array[:] = value
        return array.min() == array.max() == value

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(fill, range(60)))


def test_results_can_outlive_the_interpreters_modules():
    code = """
import fusejit
sys.kept = fusejit.fuse(lambda x: x + 1, backend="cpu")(np.zeros(1 << 20))
print(sys.kept.sum())
"""
    assert outcome(start(code)) == 1 << 20


def test_a_large_view_shares_its_bases_memory(state):
    def tail(x):
        y = x + 1
        return y, y[1:], x[:-1]

    x = np.arange(float(MEGABYTE))
    y, of_result, of_argument = fusejit.fuse(tail, backend="cpu", strict=True)(x)
    assert np.shares_memory(of_result, y) and np.shares_memory(of_argument, x)
    np.testing.assert_array_equal(of_result, x[1:] + 1)
