"""Results that outgrow the cache are stored past it, and their next rows are fetched early."""

import numpy as np
import pytest

import fusejit
from benchmarks.programs.core import blur, harris, softmax
from fusejit import processor
from property_tests.planning import planned_for, streaming_everything
from tests.planning.helpers import check, field, plan_of


@pytest.fixture
def streaming():
    with planned_for("cpu"), streaming_everything():
        yield


def source_of(function, *args):
    (kernel,) = plan_of(function, *args).kernels
    return kernel.source


def test_only_a_large_result_streams(monkeypatch):
    monkeypatch.setattr(processor, "has_fast_streaming_stores", lambda: True)
    large = field(2200, 2100, dtype=np.float32)
    assert "stream_store(out" in source_of(blur, large)
    assert "stream_store" not in source_of(blur, large[:100].copy())
    check(blur, large, backend="cpu")


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int16, np.float32, np.complex128])
def test_a_run_may_start_and_stop_anywhere_in_a_line(streaming, dtype):
    def into(out, a, b):
        out[...] = a > b

    fused = fusejit.fuse(into, backend="cpu", strict=True)
    for width in (9, 63, 127, 128, 129, 256, 515):
        a, b = field(70, width), field(70, width, seed=1)
        # An odd pitch starts some row at each place in a line, between margins that must stay.
        actual, expected = (np.full((70, 531), 1, dtype) for _ in range(2))
        fused(actual[:, 3 : 3 + width], a, b)
        into(expected[:, 3 : 3 + width], a, b)
        np.testing.assert_array_equal(actual, expected)
    assert "stream_store(out" in source_of(into, actual[:, 3 : 3 + width], a, b)


def test_an_array_that_is_also_read_goes_through_the_cache(streaming):
    def scale(a):
        a *= 2

    assert "stream_store" not in source_of(scale, field(40, 500))


@pytest.mark.parametrize(("function", "rows"), [(blur, 1), (harris, 2), (softmax, 1)])
def test_each_new_row_is_fetched_once(streaming, function, rows):
    assert source_of(function, field(40, 500, dtype=np.float32)).count("prefetch(") == rows


def test_a_sum_has_the_same_bits_with_and_without():
    x = field(40, 1500, dtype=np.float32)
    with planned_for("cpu"):
        expected = fusejit.fuse(softmax, backend="cpu", strict=True)(x)
    with planned_for("cpu"), streaming_everything():
        actual = fusejit.fuse(softmax, backend="cpu", strict=True)(x)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("sizes", "mebibytes"), [((), 16), (("48K", "1024K", "8192K"), 4), (("266240K",), 16)]
)
def test_the_cache_is_half_of_the_last_one_listed(tmp_path, sizes, mebibytes):
    for number, size in enumerate(sizes):
        (tmp_path / f"index{number}").mkdir()
        (tmp_path / f"index{number}" / "size").write_text(f"{size}\n")
    assert processor.cached_bytes(tmp_path) == mebibytes << 20


def test_short_rows_and_borders_are_not_streamed(monkeypatch):
    monkeypatch.setattr(processor, "has_fast_streaming_stores", lambda: True)

    def padded(a):
        return np.pad(a, 1)

    assert "stream_store" not in source_of(padded, np.zeros((600_000, 4)))
    assert source_of(padded, np.zeros((600, 4000))).count("stream_store") == 1


def test_a_transpose_fetches_past_the_end_of_its_array_harmlessly(streaming):
    def transpose_add(a, b):
        return a.T + b

    a, b = field(600, 300, dtype=np.float32), field(300, 600, dtype=np.float32)
    assert "prefetch(a," in source_of(transpose_add, a, b)
    check(transpose_add, a, b, backend="cpu")
