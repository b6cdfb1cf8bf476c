from tests.regressions.helpers import check, numbers


def test_short_axes_count_towards_a_tiles_shared_memory(backend):
    def function(a):
        b = a + 1
        return b[:, :, :-2] * b[:, :, 2:]

    check(function, numbers(4, 2, 11, dtype="float64"), backend=backend)
