"""The environment variables that every call looks at."""

import os
from collections.abc import Callable
from functools import partial


def reader(name: str) -> Callable[[], object]:
    """A function whose result is true if the variable is set and not empty.

    `os.environ.get` takes as long as the rest of a warm call's guards, so this reads its table.
    """
    return partial(os.environ._data.get, os.environ.encodekey(name))  # type: ignore[attr-defined]
