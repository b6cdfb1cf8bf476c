"""Calls back into Python from native code, for what touches nothing that the region holds.

That is printing, appending, clocks, random draws, and library functions of arrays and numbers.
"""

from __future__ import annotations

import io
import operator
import random
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fusejit.frontend.capture import allocation, sequences
from fusejit.frontend.capture.choices import resolved
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import beside_arrays
from fusejit.frontend.capture.exits import Boxer
from fusejit.frontend.capture.integers import fixed
from fusejit.frontend.capture.samples import sample_result
from fusejit.frontend.capture.values import (
    GREATEST_INT,
    LEAST_INT,
    NUMBERS,
    NUMPY_NUMBERS,
    Array,
    Base,
    Built,
    Choice,
    Closure,
    Computed,
    Entries,
    Invariant,
    Lazy,
    Memory,
    Method,
    NewObject,
    Range,
    Refusal,
    Text,
    Value,
    dtype_of,
    inside,
    is_constant,
    is_number,
    parts_of,
    type_of,
    with_parts,
)
from fusejit.host import frame
from fusejit.host.program import Call, Exit, Variable

STREAMS = (io.TextIOWrapper, io.StringIO)
CLOCKS = (time.time, time.perf_counter, time.monotonic, time.process_time)

_STEP_SECONDS = 1.5e-6
_PURE_PACKAGES = (
    "numpy.fft",
    "numpy.linalg",
    "scipy.fft",
    "scipy.linalg",
    "scipy.ndimage",
    "scipy.signal",
    "scipy.special",
)
# These do more than compute, or give arrays whose shapes depend on the data.
NOT_STEPS = {
    *("save", "savez", "savez_compressed", "savetxt", "tofile", "dump", "resize", "setflags"),
    *("nonzero", "flatnonzero", "argwhere", "where", "compress", "extract", "trim_zeros", "delete"),
    *("seed", "set_state", "setstate", "spawn", "set_workers", "byteswap", "setfield"),
}
# These write to an argument and give nothing.
_WRITERS = {
    "at",
    "sort",
    "partition",
    "put",
    "put_along_axis",
    "place",
    "shuffle",
    "setitem",
    "fill",
    "copyto",
    "putmask",
    "fill_diagonal",
}
# These take no array, so NumPy does not dispatch them.
_MAKERS = {"triu_indices", "tril_indices", "diag_indices", "indices", "identity", "tri"}
_MAKERS |= {"hanning", "hamming", "blackman", "bartlett", "kaiser"}
_DISPATCHER = type(np.sum)


def is_pure(function: Any) -> bool:
    """Whether a library's function does nothing but work on its arguments."""
    name, module = getattr(function, "__name__", ""), str(getattr(function, "__module__", ""))
    if name in NOT_STEPS or name.startswith("unique"):
        return False
    return (
        isinstance(function, np.ufunc | _DISPATCHER)
        or isinstance(getattr(function, "__self__", None), np.ufunc)
        or getattr(function, "__objclass__", None) is np.ndarray
        or function
        in (operator.getitem, operator.setitem, operator.matmul, np.arange, np.eye, np.array)
        or (module == "numpy" and name in _MAKERS)
        or module.startswith(_PURE_PACKAGES)
    )


def is_random_generator(value: Value) -> bool:
    """NumPy's are not imported for a program that has none."""
    numpys = sys.modules.get("numpy.random")
    return type_of(value) in (
        random.Random,
        *((numpys.Generator, numpys.RandomState) if numpys else ()),
    )


def is_progress_bar(value: Value) -> bool:
    """Its methods touch nothing of the user's."""
    return isinstance(value, Invariant) and type(value.value).__module__.startswith("tqdm.")


def is_sparse_matrix(value: Value) -> bool:
    """A product only reads it."""
    return isinstance(value, Invariant) and type(value.value).__module__.startswith(
        "scipy.sparse._"
    )


def is_sparse_dot(owner: Value, name: str) -> bool:
    return name == "dot" and is_sparse_matrix(owner)


def require_plain(c: Capture, *values: Value) -> None:
    """Only such values can be printed or formatted without running the user's code."""
    for value in inside(values, c.values):
        if isinstance(value, Closure):
            raise Refusal("it formats a function")
        if c.on_device and isinstance(value, Array):
            raise Refusal("it formats an array that is on a GPU")
        if isinstance(value, Invariant) and type(value.value) not in (*NUMBERS, str, *STREAMS):
            raise Refusal(f"it formats an object of type {type(value.value).__name__}")
        if isinstance(value, NewObject | Entries) and type_of(value) not in (list, dict):
            raise Refusal(f"it formats an object of type {type_of(value).__name__}")


def effect(c: Capture, template: str, *parts: Value) -> None:
    """Run a statement whose result is not used. It may keep what it is given."""
    c.will_have_effect()
    with c.holding(*parts):
        _settle(c)
    boxer = Boxer(c.guards, c.values)
    line = template.format(*map(boxer.box, parts))
    _emit(c, Call(boxer.source([line, "return True"]), boxer.outputs, (), c.exit()))
    c.forget_exit()
    c.spend(-_STEP_SECONDS)


def question(
    c: Capture, template: str, item: Value, table: Invariant, sample: Any = True
) -> Computed:
    """A number like `sample`, worked out from a plain value and an object that is up to date."""
    require_plain(c, item)
    if any(isinstance(part, Array | Lazy | NewObject) for part in inside(c.loaded(item), c.values)):
        raise Refusal("it raises TypeError")
    with c.holding(item):
        _settle(c)
    boxer = Boxer(c.guards, c.values, escape=False)
    lines = [f"result = {template.format(boxer.box(item), boxer.box(table))}"]
    c.spend(-_STEP_SECONDS)
    answer: Computed = _step_with_result(c, boxer, lines, sample, "()", True)
    return answer


def _settle(c: Capture) -> None:
    """What a call raises is raised at its exit, which must therefore be at the call itself."""
    c.settle()
    c.forget_exit()


def call_template(
    args: Sequence[Value], kwargs: Mapping[str, Value]
) -> tuple[str, tuple[Value, ...]]:
    """Source for the arguments of a call, and its parts."""
    template = "{}, " * len(args) + ("**{{" + "{}: {}, " * len(kwargs) + "}}" if kwargs else "")
    return template, (*args, *(part for pair in kwargs.items() for part in pair))


def library_call(
    c: Capture,
    function: Any,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    reason: str,
    repeatable: bool = True,
    method: Method | None = None,
) -> Value:
    """Call `function`, or a `method` for which it stands in on samples.

    A `repeatable` call is made again by Python if it comes to give something else.
    """
    name = getattr(function, "__name__", "a function")
    if any(option in kwargs for option in ("out", "output")) or any(
        "overwrite" in o for o in kwargs
    ):
        raise Refusal(f"it calls {name} with an array to write to")
    if any(isinstance(n, Range) for n in args) or c.ignores_errors:
        raise Refusal(f"it calls {name}, and {reason}")
    template, parts = call_template(
        [_argument(c, v) for v in args], {k: _argument(c, v) for k, v in kwargs.items()}
    )
    with c.holding(*parts):
        _settle(c)
        result = sample_result(c, function, parts, len(args), repeatable)
        arrays = [value for value in inside(parts, c.values) if isinstance(value, Array)]
        if result is None:
            if name not in _WRITERS:
                raise Refusal(f"it calls {name}")
            for array in arrays if kwargs else [part for part in parts[:1] if part in arrays]:
                c.will_write(array.memory)
        has_arrays = bool(arrays) or isinstance(result, np.ndarray)
        if has_arrays:
            c.note(f"{name} is a library call: {reason}", False)
        boxer = Boxer(c.guards, c.values, escape=False)
        called = boxer.box(method or function)
        lines = [f"result = {called}({template.format(*map(boxer.box, parts))})"]
        lines += ["run.count_library_call()"] * has_arrays
        found = _step_with_result(c, boxer, lines, result, boxer.box(tuple(arrays)), repeatable)
    if result is None or not repeatable:
        c.forget_exit()
    c.spend(-_STEP_SECONDS * (1 + len(arrays) + isinstance(result, np.ndarray)))
    return found


def _step_with_result(
    c: Capture, boxer: Boxer, lines: list[str], result: Any, arguments: str, repeatable: bool
) -> Value:
    """Emits a step whose `lines` assign `result`, which must be like this sample of it."""
    is_tuple = type(result) is tuple
    leaves = result if is_tuple else () if result is None else (result,)
    names = [f"result[{at}]" if is_tuple else "result" for at in range(len(leaves))]
    checks = [f"type(result) is tuple and len(result) == {len(leaves)}"] * is_tuple
    values: list[Value] = []
    stores, packed, variables, in_use = [], [], [], c.memories_in_use()
    for name, leaf in zip(names, leaves, strict=True):
        if type(leaf) is np.ndarray and leaf.dtype.type in NUMPY_NUMBERS and leaf.dtype.isnative:
            form = leaf.dtype, leaf.shape, leaf.strides
            base = Base(Memory(), *form)
            owner = allocation.take_slot(c, base.memory, ("result", form), in_use)
            in_use.add(base.memory)
            others = "".join(f"{other}, " for other in names if other != name)
            checks.append(f"is_own_result({name}, {boxer.box(form)}, (*{arguments}, {others}))")
            stores.append(f"run.put({boxer.operand(owner)}, {name})")
            values.append(Array.of(base))
        elif type(leaf) in NUMBERS:
            variables.append(Variable(dtype_of(type(leaf))))
            checks.append(f"type({name}) is {boxer.box(type(leaf))}")
            checks += [f"{LEAST_INT} <= {name} <= {GREATEST_INT}"] * (type(leaf) is int)
            packed.append(f"{name}.real, {name}.imag" if variables[-1].dtype.kind == "c" else name)
            values.append(Computed(type(leaf), variables[-1]))
        else:
            raise Refusal(f"a call gives an object of type {type(leaf).__name__}")
    if packed:
        formats = frame.exchange_format(variable.dtype for variable in variables)
        stores.append(
            f"pack_into({formats!r}, run.words, {frame.EXCHANGE * frame.WORD}, {', '.join(packed)})"
        )
    failed = "return False" if repeatable else "run.result = result; return False"
    lines += [f"if not ({check}): {failed}" for check in checks] + [*stores, "return True"]
    exit = c.exit() if repeatable else _exit_with_result(c)
    _emit(c, Call(boxer.source(lines), boxer.outputs, tuple(variables), exit))
    for value in values:
        if isinstance(value, Array):
            assert value.memory.owner is not None
            value.base.pointer = allocation.data_of(c, value.memory.owner)
    return tuple(values) if is_tuple else next(iter(values), None)


def _emit(c: Capture, step: Call) -> None:
    c.findings.lines_of_steps[step.source] = c.place
    c.emit(step)


def _exit_with_result(c: Capture) -> Exit:
    """Python goes on from just after the call, with whatever it gave."""
    assert c.frame.calling
    c.frame.operands.append((c.frame.calling, Built("run.result", ())))
    c.forget_exit()
    exit = c.exit()
    c.frame.operands.pop()
    return exit


def _argument(c: Capture, value: Value) -> Value:
    """A value in a form of which a sample can be made."""
    value = value if value is None else resolved(c, value)
    if isinstance(value, Lazy):
        return value.force()
    if isinstance(value, Choice):
        return beside_arrays(c, value, ())
    if type_of(value) is list:
        return sequences.new_list(c, [_argument(c, item) for item in sequences.items(c, value)])
    if type(value) in (tuple, slice):
        return with_parts(value, (_argument(c, part) for part in parts_of(value)))
    if type_of(value) is str and not isinstance(value, Text):
        return fixed(c, value)
    is_plain = is_constant(value) and (isinstance(value, type) or not callable(value))
    if is_plain or is_number(value) or isinstance(value, Array) or is_sparse_matrix(value):
        return value
    raise Refusal(f"it passes an object of type {type_of(value).__name__} to a library")
