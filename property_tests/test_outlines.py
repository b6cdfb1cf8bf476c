"""What the outlines of other shapes foretell of a segment is what translating it gives."""

from contextlib import suppress

import numpy as np
from hypothesis import event, given
from hypothesis import strategies as st

from fusejit.driver.outlines import outline_of
from fusejit.driver.resizing import AffineMap
from fusejit.frontend import recorder
from fusejit.graph.structure import Structure
from fusejit.graph.symbols import with_symbols
from fusejit.testing import programs
from fusejit.testing.choices import independent
from property_tests.settings import seeded

SHAPES = [(41, 53), (70, 70), (130, 23), (12, 300), (4100,), (34, 3, 66), (40, 45, 3)]
# Each list grows the first axis, the last, or both, and passes through near and equal lengths.
GROWTHS = st.sampled_from(
    [
        [(n, 0) for n in (0, 1, 3, 12, 13, 23, 40, 300)],
        [(0, n) for n in (0, 2, 5, 11, 30, 257, 700)],
        [(n, n) for n in (0, 1, 2, 7, 24, 90)],
        [(0, 0), (30, 31), (33, 35), (38, 33), (50, 38), (45, 100), (400, 60), (31, 33)],
    ]
)


def grown(value, first, last):
    if not isinstance(value, np.ndarray) or not value.ndim:
        return value
    shape = list(value.shape)
    for axis, extra in ((0, first), (-1, last)):
        shape[axis] += extra * (shape[axis] > 32)
    made = np.empty_like(value, shape=shape)
    made[...] = np.resize(value, shape)
    return made


def keys_of(function, args):
    keys = []
    options = recorder.Options(lambda segment: keys.append(segment.key), explain=True)
    # Drawn programs may spell out a shape, which other arguments do not fit.
    with suppress(ValueError, IndexError), np.errstate(all="ignore"):
        recorder.record(function, args, {}, options)
    return keys


@seeded(25, thorough=600)
@given(independent(programs(SHAPES)), GROWTHS)
def test_a_structure_follows_from_other_shapes(drawn, growths):
    known = {}
    for growth in growths:
        for key in keys_of(drawn.function, [grown(arg, *growth) for arg in drawn.args]):
            if (outline := outline_of(key.trace)) is None:
                continue
            structure = Structure(with_symbols(key.program))
            slots, maps = known.setdefault(outline.pattern, ([r.slot for r in key.regions], {}))
            assert list(key.regions) == [(at, key.trace.slots[at].form, 0) for at in slots]
            for text, sizes_of in maps.items():
                if (sizes := sizes_of(outline.lengths)) is not None:
                    event("foretold")
                    assert (text, sizes) == (structure.text, structure.sizes)
            if not structure.divides_by_product:
                example = outline.lengths, structure.sizes
                maps.setdefault(structure.text, AffineMap(*example)).add(*example)
