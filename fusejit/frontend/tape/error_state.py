"""Whether NumPy would do more about a floating-point error than warn, which kernels cannot."""

from functools import lru_cache
from typing import Any

import numpy as np

# `np.seterr` and `np.errstate` give it a new value. Reading it is far cheaper than `np.geterr`.
ERROR_STATE: Any = np._core.umath._extobj_contextvar  # type: ignore[attr-defined]


def errors_matter() -> bool:
    return _matter(ERROR_STATE.get())


@lru_cache(maxsize=16)
def _matter(state: object) -> bool:
    return not {"ignore", "warn"}.issuperset(np.geterr().values())
