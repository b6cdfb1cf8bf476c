"""Calls back into Python from native code, for what touches nothing that the region holds.

That is printing, appending, clocks, random draws, and library functions of arrays and numbers.
"""

from __future__ import annotations

import io
import operator
import random
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fusejit.frontend.capture import allocation, sequences
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import beside_arrays
from fusejit.frontend.capture.exits import Boxer
from fusejit.frontend.capture.integers import fixed, hint, is_fixable
from fusejit.frontend.capture.joins import resolved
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
    NewList,
    Range,
    Reduced,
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

_PRINTABLE = ("builtins", "numpy")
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
_NOT_STEPS = {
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
_DISPATCHER = type(np.sum)


def is_pure(function: Any) -> bool:
    """Whether a library's function does nothing but work on its arguments."""
    name, module = getattr(function, "__name__", ""), str(getattr(function, "__module__", ""))
    if name in _NOT_STEPS or name.startswith("unique"):
        return False
    return (
        isinstance(function, np.ufunc | _DISPATCHER)
        or isinstance(getattr(function, "__self__", None), np.ufunc)
        or getattr(function, "__objclass__", None) is np.ndarray
        or function
        in (operator.getitem, operator.setitem, operator.matmul, np.arange, np.eye, np.array)
        or module.startswith(_PURE_PACKAGES)
    )


def is_generator(value: Value) -> bool:
    """Of random numbers. NumPy's are not imported for a program that has none."""
    numpys = sys.modules.get("numpy.random")
    return type_of(value) in (
        random.Random,
        *((numpys.Generator, numpys.RandomState) if numpys else ()),
    )


def is_bystander(value: Value) -> bool:
    """A progress bar, whose methods touch nothing of the user's."""
    return isinstance(value, Invariant) and type(value.value).__module__.startswith("tqdm.")


def is_operator(value: Value) -> bool:
    """A sparse matrix, which a product only reads."""
    return isinstance(value, Invariant) and type(value.value).__module__.startswith(
        "scipy.sparse._"
    )


def require_plain(c: Capture, *values: Value) -> None:
    """Only such values can be printed or formatted without running the user's code."""
    for value in inside(values, c.values):
        if isinstance(value, Closure):
            raise Refusal("it formats a function")
        if c.on_device and isinstance(value, Array):
            raise Refusal("it formats an array that is on a GPU")
        if isinstance(value, Invariant) and type(value.value) not in (*NUMBERS, str, *STREAMS):
            raise Refusal(f"it formats an object of type {type(value.value).__name__}")
        if isinstance(value, NewList | Entries) and type_of(value) not in (list, dict):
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


def question(c: Capture, template: str, item: Value, table: Invariant) -> Computed:
    """Whether an expression holds, of a plain value and an object that is always up to date."""
    require_plain(c, item)
    if any(isinstance(part, Array | Lazy | NewList) for part in inside(c.settled(item), c.values)):
        raise Refusal("it raises TypeError")
    with c.holding(item):
        _settle(c)
    boxer = Boxer(c.guards, c.values, escape=False)
    lines = [f"result = {template.format(boxer.box(item), boxer.box(table))}"]
    c.spend(-_STEP_SECONDS)
    answer: Computed = _taken_back(c, boxer, lines, True, "()", True)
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


def draw(
    c: Capture, generator: Invariant, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    if name in _NOT_STEPS or (name == "shuffle" and not isinstance(args[0], Array)):
        raise Refusal(f"it calls {name}")
    c.will_have_effect()
    kind = type(generator.value)
    spare = np.random.default_rng(0) if kind.__name__ == "Generator" else kind(0)
    return library_call(
        c,
        (generator, name),
        getattr(spare, name, None),
        args,
        kwargs,
        "it draws random numbers",
        False,
    )


def library_call(
    c: Capture,
    callee: tuple[Value, str | None],
    function: Any,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    reason: str,
    repeatable: bool = True,
) -> Value:
    """Call an object or its method. `function` does the same, on samples, to show what it gives.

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
        result = _result(c, function, parts, len(args), repeatable)
        arrays = [value for value in inside(parts, c.values) if isinstance(value, Array)]
        if result is None:
            if name not in _WRITERS:
                raise Refusal(f"it calls {name}")
            for array in arrays if kwargs else [part for part in parts[:1] if part in arrays]:
                c.will_write(array.memory)
        if arrays or isinstance(result, np.ndarray):
            c.note(f"{name} is a library call: {reason}", False)
        boxer = Boxer(c.guards, c.values, escape=False)
        owner, method = callee
        called = (
            boxer.box(owner)
            if method is None
            else f"getattr({boxer.box(owner)}, {boxer.box(method)})"
        )
        lines = [f"result = {called}({template.format(*map(boxer.box, parts))})"]
        lines += ["run.count_library_call()"] * bool(arrays or isinstance(result, np.ndarray))
        found = _taken_back(c, boxer, lines, result, boxer.box(tuple(arrays)), repeatable)
    if result is None or not repeatable:
        c.forget_exit()
    c.spend(-_STEP_SECONDS * (1 + len(arrays) + isinstance(result, np.ndarray)))
    return found


def _taken_back(
    c: Capture, boxer: Boxer, lines: list[str], result: Any, arguments: str, repeatable: bool
) -> Value:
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
    if is_plain or is_number(value) or isinstance(value, Array) or is_operator(value):
        return value
    raise Refusal(f"it passes an object of type {type_of(value).__name__} to a library")


def _result(
    c: Capture, function: Any, parts: tuple[Value, ...], count: int, repeatable: bool
) -> Any:
    """What a call gives for samples, if that does not depend on the integers that change."""
    changes = any(_is_changing_integer(value) for value in inside(parts, c.values))
    results: list[Any] = []
    for first, step in ((0, 1), (1, 1), (2, 2))[: 3 if changes else 1]:
        made: list[Any] = []
        samples = _sample(c, parts, iter(range(first, 1 << 30, step)), made)
        key = (function if repeatable else function.__name__, _description(samples))
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            if key not in c.trials:
                c.trials[key] = None
                found = function(
                    *samples[:count],
                    **dict(zip(samples[count::2], samples[count + 1 :: 2], strict=True)),
                )
                leaves = found if type(found) is tuple else (found,)
                if not any(np.may_share_memory(a, b) for a in leaves for b in made):
                    c.trials[key] = [found]
            results += c.trials[key] or ()
    forms = {_description(result, values=False) for result in results}
    has_shape = any(np.ndim(result) for result in results if type(result) is not tuple)
    if len(forms) != 1 or (changes and has_shape and not repeatable and len(results) < 2):
        raise Refusal(
            f"what {getattr(function, '__name__', 'a call')} gives is not known beforehand"
        )
    if has_shape:
        for value in inside(parts, c.values):
            if (
                isinstance(value, Invariant)
                and is_number(value)
                and dtype_of(type(value.value)).kind in "iub"
                and is_fixable(value)
            ):
                fixed(c, value)
    return results[0]


def _is_changing_integer(value: Value) -> bool:
    is_changing = is_number(value) and not is_fixable(value)
    return is_changing and dtype_of(type_of(value)).kind in "iu"


def _sample(c: Capture, value: Value, integers: Iterator[int], made: list[Any]) -> Any:
    sample: Callable[[Value], Any] = lambda part: _sample(c, part, integers, made)  # noqa: E731
    if isinstance(value, Array):
        made.append(_sample_array(c, value))
        return made[-1]
    if isinstance(value, NewList):
        found = list(map(sample, sequences.items(c, value)))
        if len(set(map(type, found))) > 1:
            raise Refusal("it passes a list of mixed types to a library")
        return found
    if type(value) in (tuple, slice):
        return with_parts(value, (map(sample, parts_of(value))))
    if _is_changing_integer(value):
        return type_of(value)(next(integers))
    return type_of(value)(0.5) if isinstance(value, Computed | Reduced) else hint(value)


def _sample_array(c: Capture, array: Array) -> Any:
    """It has the array's form. Floats differ from each other, so that no matrix is singular."""
    shape, strides = fixed(c, (array.shape, array.strides))
    given, itemsize = array.memory.given, array.dtype.itemsize
    reaches = [
        (extent - 1) * stride for extent, stride in zip(shape, strides, strict=True) if extent
    ]
    before = -sum(reach for reach in reaches if reach < 0)
    count = (sum(map(abs, reaches)) + itemsize) // itemsize + 1
    values = (
        1 + np.sin(np.arange(count, dtype=float) ** 1.5) / 2
        if array.dtype.kind in "fc"
        else np.zeros(count)
    )
    sample = np.ndarray(shape, array.dtype, values.astype(array.dtype), before, strides)
    if given and array.is_owner is True:
        sample[...] = given.value
    return sample


def _description(value: Any, values: bool = True) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides
    if type(value) in (tuple, list):
        return type(value), *(_description(item, values) for item in value)
    return (
        (repr(value) if type(value).__module__ in _PRINTABLE else id(value))
        if values
        else type(value)
    )
