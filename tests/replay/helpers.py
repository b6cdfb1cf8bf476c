import functools

import numpy as np

import fusejit

fuse = functools.partial(fusejit.fuse, backend="checker", strict=True)


def ramp(n=6, dtype=np.float64):
    return np.arange(1, n + 1).astype(dtype)


def assert_same(got, want):
    """Equal in type, structure and every bit."""
    assert type(got) is type(want)
    if isinstance(want, np.ndarray | np.generic):
        assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())
    elif isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif isinstance(want, dict):
        assert_same(list(got.items()), list(want.items()))
    elif hasattr(want, "__dict__") and not callable(want):
        assert_same(vars(got), vars(want))
    else:
        assert repr(got) == repr(want)
