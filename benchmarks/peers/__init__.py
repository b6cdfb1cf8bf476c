"""The core workloads in other compilers, each in the fastest ordinary form that we found.

Each module imports its own library, and has `contender(workload, inputs, device)`, where `device`
is "cpu" or "cuda".
"""

import importlib
from collections.abc import Callable
from types import FunctionType, ModuleType


def entry(peer: str, workload, inputs, device: str) -> Callable:
    """A race entry, which imports the peer only when it is built."""
    return lambda: importlib.import_module(f"{__name__}.{peer}").contender(workload, inputs, device)


def ported(function: FunctionType, library: ModuleType) -> FunctionType:
    """The same code, with `library` standing where it says `np`."""
    return FunctionType(function.__code__, function.__globals__ | {"np": library})
