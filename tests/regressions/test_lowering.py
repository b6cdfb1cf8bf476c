import numpy as np

from tests.regressions.helpers import check, numbers


def test_wrapped_index_is_computed_outside_its_guard(backend):
    def function(a):
        b = np.roll(a + 1, -1, 0)
        return b * 2

    def schedule(s):
        out = s.outputs[0]
        i, j = out.axes
        _, ii = out.split(i, 32)
        out.reorder(j, ii)
        out.bind({ii: "threadIdx.x"})

    check(function, numbers(8, 13), backend=backend, schedule=schedule)
