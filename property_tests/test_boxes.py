"""Inferred boxes hold every element that a tile reads, and no more where accesses are shifts.

The elements are found by running the same accesses in NumPy, on an array of coordinates.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import fusejit
from fusejit.testing import assert_matches_numpy
from property_tests.settings import seeded

SHAPE = (17, 19)
OUTSIDE = -1

pairs = st.tuples(st.integers(-2, 2), st.integers(-2, 2))
tiles = st.tuples(st.integers(1, 4), st.integers(1, 4))


@dataclass(frozen=True)
class Access:
    kind: str
    by: tuple[int, int]

    def __call__(self, x):
        """The elements of `x`, in an array of its shape."""
        (rows, columns), (m, n) = map(abs, self.by), x.shape
        match self.kind:
            case "shift":
                return fusejit.shift(x, self.by, fill=OUTSIDE)
            case "roll":
                return np.roll(x, self.by, (0, 1))
            case "flip":
                return x[::-1]
            case "stride":
                return np.pad(x[:, ::2], ((0, 0), (0, n // 2)), constant_values=OUTSIDE)
        return np.pad(x, ((rows, 0), (0, columns)), self.kind)[:m, columns:]


def chains(kinds):
    """Two layers of accesses: `middle` sums some of `staged`, and `out` some of `middle`."""
    layer = st.lists(st.builds(Access, st.sampled_from(kinds), pairs), min_size=1, max_size=2)
    return st.tuples(layer, layer)


def box_of_staged(chain, tile):
    """The inferred shape, after a run in which the checker has seen every read land inside it."""

    def function(x):
        staged = x + 1
        middle = sum(access(staged) for access in chain[0])
        return sum(access(middle) for access in chain[1])

    def schedule(s):
        out = s.outputs[0]
        (ib, it), (jb, jt) = (out.split(axis, n) for axis, n in zip(out.axes, tile, strict=True))
        out.reorder(ib, jb, it, jt)
        out.bind({ib: "blockIdx.y", jb: "blockIdx.x"})
        for stage in (s["middle"], s["staged"]):
            stage.compute_at(out, jb, memory="shared")
            # With loops of its own, a stage keeps a box and does not mirror its readers' loops.
            stage.merge(*stage.axes)

    x = np.arange(np.prod(SHAPE)).reshape(SHAPE)
    assert_matches_numpy(function, x, backend="checker", schedule=schedule)
    (kernel,) = fusejit.fuse(function, backend="checker", schedule=schedule).explain(x).kernels
    return kernel.buffers["staged"].shape


def coordinates_read(chain, tile):
    """For each axis and tile, the coordinates of `staged` that are needed."""
    found = []
    for coordinates in np.indices(SHAPE):
        reads = np.stack([outer(inner(coordinates)) for inner, outer in itertools.product(*chain)])
        corners = itertools.product(*map(range, (0, 0), SHAPE, tile))
        needed = (reads[:, i : i + tile[0], j : j + tile[1]] for i, j in corners)
        found.append([np.unique(read[read != OUTSIDE]) for read in needed])
    return found


@seeded(30)
@given(chains(["shift", "roll", "edge", "reflect", "symmetric", "wrap", "flip", "stride"]), tiles)
def test_boxes_hold_all_that_is_read(chain, tile):
    box = box_of_staged(chain, tile)
    for size, per_tile in zip(box, coordinates_read(chain, tile), strict=True):
        assert size >= max(map(len, per_tile))


@seeded(30)
@given(chains(["shift"]), tiles)
def test_boxes_are_exact_for_shifts(chain, tile):
    spans = [
        max(read[-1] - read[0] + 1 for read in per_tile if read.size)
        for per_tile in coordinates_read(chain, tile)
    ]
    assert box_of_staged(chain, tile) == tuple(spans)
