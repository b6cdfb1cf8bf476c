"""All of capture that a compiled loop needs, so that one from the disk imports no more.

That is what a capture is asked and what it reports, and what its guards, steps and exits call.
"""

from __future__ import annotations

import cmath
import ctypes
import functools
import itertools
import math
import operator
import re
import struct
import sys
import threading
from collections.abc import Container, Mapping, Sequence
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from fusejit.frontend.python.cursors import Product, Turned, Zipped
from fusejit.frontend.python.script import UNBOUND, Statement, Unbound, contents, script_of

# Bits of `ndarray.flags.num`.
ALIGNED, WRITEABLE = 0x100, 0x400

# Going into native code and out again: at the end of a loop, and in the middle of a trip.
ENTRY_SECONDS, EXIT_SECONDS = 2.5e-5, 5e-5
# An entry takes this much more for each item that it copies into a `table`.
TABLE_ITEM_SECONDS = 5e-8
_SAMPLED_ITEMS = 4096

# The reason for an exit that costs next to nothing.
SELDOM = "it runs too seldom to repay compiling"
# The reason for an exit after which shapes are likely to be others.
CHANGING_SHAPE = "there is no kernel for it on an array whose shape changes"
# The reason for an exit that a request asks for.
OWN_REGION = "that loop is compiled on its own"
# About how long a capture takes for each expression that it reads.
EXPRESSION_SECONDS = 7e-5


class Note(NamedTuple):
    """What stays in Python at a line of the user's source, as an exit or as a step, and why.

    It is reached from statement number `root` of the function that the region is in.
    """

    file: str
    line: int
    reason: str
    is_exit: bool
    root: int
    needs_constant: bool = False


class Request(NamedTuple):
    """What to capture. `hints` has the numbers that each earlier capture there loaded.

    If it `insists`, kernels are used even where NumPy would be faster. If it `may_wait`, a loop
    whose first trip differs in kind from the rest is left until Python has run that trip.
    With `on_device`, the values of arrays are on a GPU, where Python cannot look at them.
    If it `loosens`, each extent that differed in an earlier capture is taken to keep changing.
    If it `stops_at_loops`, each long loop within it is left to a region of its own.
    """

    statement: Statement
    is_loop: bool
    hints: list[Mapping[str, Any]]
    insists: bool
    on_device: bool
    may_wait: bool
    loosens: bool
    stops_at_loops: bool
    most_expressions: float


class Summary(NamedTuple):
    """All of a captured region but its program.

    `guards` is the source of `enter` and `estimate`, which use `constants` and `pins`. Python and
    the program exchange at most so many `words`. `prices` has about how many seconds compiling
    takes: for its kernels by their lines, and under None for the program itself. If it is a loop,
    it `comes_round` if a trip can end with no exit, and `waits` if Python is to run a trip first.
    It `is_loose` if it takes an extent to keep changing. `capture_seconds` is an estimate.
    `largest` is the most bytes that one launch is given. It `was_cut_off` if it read more
    `expressions` than the request allowed. `consulted` has the counts that guided its form and
    have no guard, by the number of each invariant.
    """

    guards: str
    constants: tuple[Any, ...]
    pins: tuple[str, ...]
    hints: dict[str, Any]
    consulted: dict[int, int]
    notes: tuple[Note, ...]
    words: int
    pools: int
    prices: dict[frozenset[tuple[str, int]] | None, float]
    is_exact: bool
    comes_round: bool
    has_work: bool
    waits: bool
    is_loose: bool
    capture_seconds: float
    largest: int
    expressions: int
    most_expressions: float
    # For the profile, with each line as a file and a number. The strings are source.
    savings_of_lines: dict[tuple[str, int], str]
    lines_of_steps: dict[str, tuple[str, int]]

    @property
    def has_kernels(self) -> bool:
        return len(self.prices) > 1

    @property
    def was_cut_off(self) -> bool:
        return self.expressions > self.most_expressions

    @property
    def stops(self) -> list[int]:
        """The statements that Python must run, if that is known."""
        return [note.root for note in self.notes if note.is_exit and not self.was_cut_off]


INVARIANT = re.compile(r"\bv(\d+)\b")


def in_table(source: str) -> str:
    """`source`, reading invariants from the tuple that `enter` gave."""
    return INVARIANT.sub(r"V[\1]", source)


def class_attribute(kind: type, name: str, after: type | None = None) -> Any:
    """What a class or its bases hold under `name`, with no descriptor run.

    For `super`, only the bases `after` one count.
    """
    for owner in kind.__mro__[kind.__mro__.index(after) + 1 if after else 0 :]:
        if name in owner.__dict__:
            return owner.__dict__[name]
    return UNBOUND


def fingerprint(value: Any) -> str | None:
    """Equal in any process only for objects that compiled code may take for one another."""
    if type(value) is CodeType:
        script = script_of(value)
        return script.digest if script else None
    if isinstance(value, ModuleType):
        return f"module {value.__name__}"
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    homes = (
        ("numpy", "scipy.special")
        if type(value) is np.ufunc
        else (getattr(value, "__module__", None),)
    )
    for home in homes:
        if type(home) is str and type(name) is str and _is_named(value, home, name):
            package = sys.modules.get(home.partition(".")[0])
            return f"{home}.{name} {getattr(package, '__version__', '')}"
    # Nothing is assumed of a class that its own guards do not check.
    return f"class {name}" if isinstance(value, type) else None


def _is_named(value: Any, module: str, name: str) -> bool:
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found is value


def overlap(arrays: Sequence[Any], allowed: Container[tuple[int, int]]) -> bool:
    """Whether two arrays may share memory, apart from the `allowed` pairs of positions."""
    views = [array.base is not None for array in arrays]
    return any(views) and any(
        (views[i] or views[j]) and (i, j) not in allowed and np.may_share_memory(a, b)
        for (i, a), (j, b) in itertools.combinations(enumerate(arrays), 2)
    )


def table(items: Sequence[Any], kind: type) -> Any:
    """An array of the items, which must all be numbers of one type."""
    if set(map(type, items)) != {kind}:
        raise TypeError("its items are not all numbers of one type")
    return np.array(items, kind)


def sample_of(items: Sequence[Any]) -> Sequence[Any]:
    return items[:: len(items) // _SAMPLED_ITEMS + 1]


def table_like(items: Sequence[Any], kind: type) -> Any:
    """Stands for a `table` where no native code is to run, and takes no time to make."""
    sample = table(sample_of(items), kind)
    return sample if len(sample) == len(items) else np.zeros(len(items), kind)


def codes(text: str | bytes) -> Any:
    if isinstance(text, bytes):
        return np.frombuffer(text, np.uint8)
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def build(kind: Any, contents: tuple[Any, ...]) -> Any:
    """A list of some items, or another object with some names and values."""
    if kind is list or kind is dict:
        return kind(contents)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, [value for _, value in contents])
    made = kind.__new__(kind)
    for name, value in contents:
        object.__setattr__(made, name, value)
    return made


def closure(
    outer: Any, place: int, defaults: tuple[Any, ...], free: Sequence[tuple[bool, Any]]
) -> FunctionType:
    """The function whose code is a constant of `outer`'s. Each of `free` says if it is a cell."""
    cells = tuple(value if is_cell else CellType(value) for is_cell, value in free)
    code = outer.__code__.co_consts[place]
    return FunctionType(code, outer.__globals__, None, defaults or None, cells or None)


def is_only_thread() -> bool:
    """Apart from fusejit's own."""
    if threading.active_count() == 1:
        return True
    return sum([not thread.name.startswith("fusejit-") for thread in threading.enumerate()]) == 1


@functools.cache
def distribution(name: str) -> int:
    """The address of a function of NumPy's C interface for random numbers."""
    library = ctypes.CDLL(sys.modules["numpy.random._generator"].__file__)
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


def rounds_each_operation() -> bool:
    """Whether NumPy's C code is for a processor on which compilers do not fuse operations."""
    return bool(np._core._multiarray_umath.__cpu_features__["SSE2"])  # type: ignore[attr-defined]


def reports_floating_point_errors() -> bool:
    """Whether `np.errstate` asks for more than a warning, which compiled code cannot give."""
    state = _error_state.get()
    if state is not _quiet_state[0]:
        if not {"ignore", "warn"}.issuperset(np.geterr().values()):
            return True
        _quiet_state[0] = state
    return False


_error_state: Any = np._core.umath._extobj_contextvar  # type: ignore[attr-defined]
_quiet_state: list[object] = [None]


def is_own_result(result: Any, form: tuple[Any, ...], arguments: Sequence[Any]) -> bool:
    """Whether a library call gave a new array of the form that it gave before."""
    return (
        type(result) is np.ndarray
        and (result.dtype, result.shape, result.strides) == form
        and result.flags.num & (ALIGNED | WRITEABLE) == ALIGNED | WRITEABLE
        and not any(np.may_share_memory(result, argument) for argument in arguments)
    )


NAMESPACE: dict[str, Any] = {
    **{module.__name__: module for module in (cmath, math, operator)},
    **{"MethodType": MethodType, "Unbound": Unbound, "Turned": Turned, "Zipped": Zipped},
    **{f.__name__: f for f in (contents, class_attribute, overlap, table, is_own_result, closure)},
    **{f.__name__: f for f in (codes, build, is_only_thread, distribution, rounds_each_operation)},
    "reports_floating_point_errors": reports_floating_point_errors,
    "Product": Product,
    "UNBOUND": UNBOUND,
    "np": np,
    "ndarray": np.ndarray,
    "pack_into": struct.pack_into,
    "unpack_from": struct.unpack_from,
}
