"""Gathered windows, pooling and convolutions. Numbered as in nvFuser's suite."""

import numpy as np
import pytest

from fusejit import gather
from tests.schedules.harness import also_simulated, kernel, kernels
from tests.schedules.patterns import (
    BLOCKS,
    BX,
    BY,
    THREADS,
    TX,
    TY,
    TZ,
    gpu_tile,
    leave_alone,
    merge,
    share,
    spread,
    tile,
)

ALONG_ROWS = ((0, 0), (1, 1))


def windows_into_corner(window, pad, strides):
    """Returns the windows, and also writes them into a larger array whose rest must stay."""

    def function(x, out):
        windows = gather(x, window, pad, strides)
        out[: windows.shape[0], : windows.shape[1]] = windows
        return windows

    return function


@pytest.mark.parametrize(
    ("window", "pad", "strides", "positions"),
    [
        pytest.param((1, 3), ALONG_ROWS, 1, (11, 13), id="36"),
        pytest.param((1, 3), 0, 1, (11, 11), id="38"),
        pytest.param((3, 3), 0, 1, (9, 11), id="39"),
        pytest.param((3, 3), ((1, 0), (0, 1)), 1, (10, 12), id="40"),
        pytest.param((2, 3), 0, (3, 3), (4, 4), id="43"),
        pytest.param((1, 3), ALONG_ROWS, (1, 3), (11, 5), id="69"),
        pytest.param((1, 3), ALONG_ROWS, (1, 2), (11, 7), id="73"),
    ],
)
def test_windows_left_alone(check, window, pad, strides, positions):
    function = windows_into_corner(window, pad, strides)
    check(function, leave_alone, (11, 13), (11, 13, *window), windows=positions + window)


@pytest.mark.parametrize(
    ("pad", "strides", "box"),
    [
        pytest.param(0, 1, (10, 19), id="41"),
        pytest.param(((0, 2), (2, 1)), 1, (10, 19), id="42"),
        pytest.param(0, (2, 2), (17, 34), id="44"),
    ],
)
def test_windows_from_a_shared_tile(check, pad, strides, box):
    def function(x, out):
        windows = gather(x, (3, 4), pad, strides)
        out[: windows.shape[0], : windows.shape[1]] = windows + 1

    def schedule(s):
        out = s.outputs[0]
        outer, inner = tile(out, 8, 16, axes=out.axes[:2])
        spread(out, outer, BLOCKS)
        spread(out, inner, THREADS)
        share(s.cache("x"), out, outer[-1])
        s["windows"].compute_at(out, inner[-1])

    check(function, schedule, (21, 39), (21, 39, 3, 4), x=box)


@also_simulated
def test_37_window_sums_from_shared_memory(check):
    def function(x):
        t = x + 1
        return gather(t, (1, 3), ALONG_ROWS).sum(axis=(2, 3))

    def schedule(s):
        share(s["t"], s.outputs[0], gpu_tile(s.outputs[0], 32), rank=1)

    check(function, schedule, (5, 69), t=(1, 34))


def convolve(x, filters, pad, stride=1):
    """Channels first, and one channel of the result for each filter."""
    pad = ((0, 0), *np.broadcast_to(pad, (2, 2)).tolist())
    windows = gather(x, (1, *filters.shape[2:]), pad, (1, stride, stride))[:, :, :, 0]
    return (windows * filters[:, :, None, None]).sum(axis=(1, 4, 5))


@pytest.mark.parametrize(
    ("window", "pad", "stride", "channels"),
    [
        pytest.param((3, 3), 1, 1, 8, id="45"),
        pytest.param((3, 3), 0, 1, 8, id="46"),
        pytest.param((2, 2), 0, 2, 8, id="47"),
        pytest.param((2, 2), (0, 1), 1, 8, id="49"),
        pytest.param((4, 4), 1, 1, 8, id="50"),
        pytest.param((4, 5), ((1, 1), (2, 2)), 1, 8, id="51"),
        pytest.param((4, 4), 1, 4, 2, id="52"),
        pytest.param((3, 3), 1, 3, 2, id="79"),
    ],
)
def test_convolution_with_channels_on_threads(check, window, pad, stride, channels):
    def function(x, filters):
        return convolve(x, filters, pad, stride)

    def schedule(s):
        out, cache = s.outputs[0], s.cache("x")
        (_, column), inner = tile(out, 4, 16)
        if channels == 2:
            column, _ = out.split(column, 1)
            out.unswitch(column)
        channel, *within = out.reduce_axes
        serial, lane = out.split(channel, channels)
        out.reorder(serial, lane, *inner)
        partial = out.rfactor(serial, *within)
        out.bind({out.axes[0]: BX, lane: TZ, inner[0]: TY, inner[1]: TX})
        share(cache, partial, serial, rank=3)

    box = (channels, 3 * stride + window[0], 15 * stride + window[1])
    shape = (channels + 1, box[1] + stride, box[2] + stride)
    inputs = shape, (2, shape[0], *window)
    check(function, schedule, *inputs)
    assert kernel(function, schedule, *inputs).buffers["x"].shape == box


def test_48_chain_of_convolutions(check):
    def function(x, first, second):
        hidden = convolve(x, first, 2)
        return convolve(hidden, second, 1)

    def schedule(s):
        out = s.outputs[0]
        (_, column), inner = tile(out, 4, 16)
        out.bind({out.axes[0]: BX, inner[0]: TY, inner[1]: TX})
        share(s["hidden"], out, column)
        share(s["x"], out, column)

    inputs = (2, 11, 23), (3, 2, 5, 5), (2, 3, 3, 3)
    check(function, schedule, *inputs, rtol=1e-4, x=(2, 10, 22), hidden=(3, 6, 18))


def test_53_image_to_columns(check):
    def function(x):
        windows = gather(x, (1, 1, 3, 3), ((0, 0), (0, 0), (1, 1), (1, 1)))
        return np.ascontiguousarray(windows[:, :, :, :, 0, 0].transpose(0, 1, 4, 5, 2, 3))

    def schedule(s):
        out = s.outputs[0]
        image, channel, *window, _, _ = out.axes
        (row, column), inner = tile(out, 4, 16)
        out.reorder(row, column, *inner, *window)
        spread(out, (image, channel, row), BLOCKS)
        spread(out, inner, THREADS)
        share(s.cache("x"), out, column)

    check(function, schedule, (2, 2, 9, 21), x=(1, 1, 6, 18))


def test_68_windows_of_several_sizes_share_an_unswitched_cache(check):
    def function(x):
        return tuple(gather(x, width, width // 2) * k for k, width in enumerate((3, 5, 3, 5), 2))

    def schedule(s):
        for out in s.outputs:
            run, lane = out.split(out.axes[0], 32)
            out.bind({lane: TX})
            out.unswitch(run)
        share(s.cache("x"), s.outputs[0], s.outputs[0].axes[0], rank=1)

    assert len(check(function, schedule, 100)) == 1


def strided_sums(stride):
    def function(x):
        t = x + 1
        windows = gather(t, 3, 1, stride)
        return windows.sum(axis=1)

    return function


@also_simulated
@pytest.mark.parametrize(("stride", "box"), [(3, 12), (2, 9)], ids=["70", "74"])
def test_strided_window_sums(check, stride, box):
    def schedule(s):
        share(s["t"], s.outputs[0], gpu_tile(s.outputs[0], 4), rank=1)

    check(strided_sums(stride), schedule, 100, t=(box,))


def test_71_strided_window_sums_in_two_parts(check):
    def schedule(s):
        out, windows = s.outputs[0], s["windows"]
        block, lane = out.split(out.axes[0], parts=2)
        out.bind({block: BX, lane: TX})
        share(s["t"], out, block, rank=1)
        windows.compute_at(out, block, memory="shared")
        windows.bind({windows.axes[0]: TX})

    check(strided_sums(3), schedule, 100, t=(51,), windows=(17, 3))


@pytest.mark.parametrize("strides", [(3, 3), (3, 2)], ids=["72", "75"])
def test_two_strided_outputs_share_a_stage(check, strides):
    def function(x):
        t = x + 1
        return gather(t, 3, 1, strides[0]).sum(axis=1), gather(t, 3, 1, strides[1]).max(axis=1)

    def schedule(s):
        runs = [out.split(out.axes[0], 2)[0] for out in s.outputs]
        s["t"].compute_at(s.outputs[0], runs[0])

    check(function, schedule, 101, t=(6,) if strides == (3, 3) else (101,))


def test_76_strided_window_sums_unswitched(check):
    def schedule(s):
        out = s.outputs[0]
        run, lane = out.split(out.axes[0], 32)
        block, unit = out.split(run, 1)
        out.bind({block: BX, lane: TX})
        out.unswitch(unit)
        share(s["t"], out, unit, rank=1)

    check(strided_sums(3), schedule, 1023, t=(96,))


@pytest.mark.parametrize("staged", [False, True])
def test_77_chain_of_strided_windows(check, staged):
    def function(x):
        sums = gather(x + 1, 3, 1, 3).sum(axis=1)
        return gather(sums, 3, 1, 3).sum(axis=1)

    def schedule(s):
        block = gpu_tile(s.outputs[0], 4)
        for name in ("x", "sums"):
            share(s[name], s.outputs[0], block, rank=1)

    shapes = {"x": (36,), "sums": (12,)} if staged else {}
    check(function, schedule if staged else leave_alone, 200, **shapes)


def test_78_strided_max_pooling(check):
    def function(x):
        windows = gather(x, (1, 3, 3), ((0, 0), (1, 1), (1, 1)), (1, 3, 3), fill=-np.inf)
        return windows.max(axis=(3, 4, 5))

    def schedule(s):
        out = s.outputs[0]
        (_, column), inner = tile(out, 8, 32)
        _, unit = out.split(column, 1)
        out.bind({out.axes[0]: BX, inner[0]: TY, inner[1]: TX})
        out.unswitch(unit)
        share(s.cache("x"), out, unit)

    check(function, schedule, (2, 50, 200), x=(1, 24, 96))


def test_81_grid_reduction_with_splits_that_do_not_divide(check):
    def function(x):
        return (x + gather(x, (3, 3), 1).sum(axis=(2, 3))).sum()

    def schedule(s):
        total = s.outputs[0]
        blocks, inner = tile(total, 50, 50, axes=total.reduce_axes)
        serial, lanes = tile(total, 8, 16, axes=inner)
        partial = total.rfactor(*serial)
        total.bind({blocks[0]: BY, blocks[1]: BX, lanes[0]: TY, lanes[1]: TX})
        share(s.cache("x"), partial, serial[-1])

    check(function, schedule, (55, 61))
    assert kernels(function, schedule, (55, 61))[0].buffers["x"].shape == (10, 18)


def test_82_window_means_double_buffered(check):
    def function(x):
        return gather(x, (3, 3), 1).sum(axis=(2, 3)) / 9

    def schedule(s):
        out, cache = s.outputs[0], s.cache("x")
        (row, column), inner = tile(out, 4, 32)
        out.bind({row: BX, inner[0]: TY, inner[1]: TX})
        share(cache, out, column)
        cache.double_buffer()

    check(function, schedule, (11, 101), x=(6, 34))


def test_filled_windows_over_a_reduction_and_over_a_broadcast(check):
    def function(x):
        sums = x.sum(axis=1)
        wide = np.broadcast_to(sums[:, None], x.shape)
        return gather(wide, (4, 2), ((2, 1), (0, 1)), (2, 1), fill=9).max(axis=(2, 3))

    def schedule(s):
        share(s["sums"], s.outputs[0], gpu_tile(s.outputs[0], 4, 8), rank=1)

    check(function, schedule, (21, 11), sums=(10,))


@pytest.mark.parametrize("merged", [False, True])
def test_84_window_axis_is_an_ordinary_axis(check, merged):
    def function(x, y):
        return gather(x, 3, 1) + y

    def schedule(s):
        out = s.outputs[0]
        out.split(merge(out, out.axes), 4)

    check(function, schedule if merged else leave_alone, 11, (11, 3))
