"""Library calls that CuPy makes in NumPy's place, when the caller's arrays are CuPy's."""

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fusejit.runtime.cuda.foreign import Foreign, describe
from fusejit.runtime.cuda.mirrors import Mirrors

# Only functions that make a new array and raise no error that depends on data: CuPy's `solve`,
# for one, does not report a singular matrix. Each has the counts of positional arguments with
# which it neither takes `out` nor returns a view.
_TRANSFORMS = [f"{kind}fft{rank}" for kind in ("", "i", "r", "ir") for rank in ("", "2", "n")]
_FUNCTIONS: dict[Any, tuple[str, range]] = {
    **{getattr(np.fft, name): (f"fft.{name}", range(1, 5)) for name in _TRANSFORMS},
    **{getattr(np, name): (name, range(1, 3)) for name in ("sort", "cumsum", "cumprod")},
    **{getattr(np, name): (name, range(2, 3)) for name in ("matmul", "dot")},
    operator.matmul: ("matmul", range(2, 3)),
    np.tensordot: ("tensordot", range(2, 4)),
    np.einsum: ("einsum", range(3, 33)),
}
_KEYWORDS = frozenset({"axis", "axes", "n", "s", "norm", "optimize"})


def has_counterpart(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    known = next((entry for key, entry in _FUNCTIONS.items() if key is function), None)
    return known is not None and len(args) in known[1] and _KEYWORDS.issuperset(kwargs)


def call_counterpart(
    mirrors: Mirrors, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Takes and returns NumPy arrays whose values are on the device."""
    counterpart: Any = sys.modules["cupy"]
    for name in _FUNCTIONS[function][0].split("."):
        counterpart = getattr(counterpart, name)
    args = [mirrors.export(value) if isinstance(value, np.ndarray) else value for value in args]
    result = describe(counterpart(*args, **kwargs))
    assert isinstance(result, Foreign)
    _, (mirror,) = mirrors.mirror([result])
    if mirror.ndim:
        return mirror
    mirrors.residency.fetch(mirror)
    return mirror[()]
