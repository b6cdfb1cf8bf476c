"""Single random numbers, from the very code that NumPy or Python would run.

Any other draw is a step back into Python.
"""

from __future__ import annotations

import operator
import random
from collections.abc import Mapping, Sequence

import numpy as np

from fusejit.frontend.capture import steps
from fusejit.frontend.capture.arithmetic import FLOAT64, apply, require
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import as_index, converted, is_index
from fusejit.frontend.capture.values import (
    Array,
    Computed,
    Invariant,
    Refusal,
    Value,
    named_method,
    type_of,
)
from fusejit.host.program import BOOL, INT64, Draw, DType, Operand, Variable

# What a call takes in NumPy, for a float and for an integer, and in Python's own generator.
_FLOAT_SECONDS, _INTEGER_SECONDS, _PYTHONS_SECONDS = 3e-7, 1.5e-6, -3e-8
_UNIFORM = ("random", "rand", "random_sample")
_NORMAL = ("standard_normal", "randn")
_REALS = (int, float, np.float64)


def draw(
    c: Capture, generator: Invariant, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    kind = type(generator.value)
    args = [c.loaded(arg) for arg in args]
    found = None
    if hasattr(kind, name) and not kwargs and c.barrier is None:
        if name in ("integers", "randint") and kind is not random.Random:
            found = _integer(c, generator, args)
        elif all(type_of(arg) in _REALS for arg in args):
            found = _real(c, generator, name, args)
    return _step(c, generator, name, args, kwargs) if found is None else found


def _step(
    c: Capture, generator: Invariant, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    if name in steps.NOT_STEPS or (name == "shuffle" and not isinstance(args[0], Array)):
        raise Refusal(f"it calls {name}")
    c.will_have_effect()
    kind = type(generator.value)
    # Samples must not advance the user's generator.
    spare = np.random.default_rng(0) if kind.__name__ == "Generator" else kind(0)
    function, method = getattr(spare, name, None), named_method(name, generator)
    reason = "it draws random numbers"
    return steps.library_call(c, function, args, kwargs, reason, repeatable=False, method=method)


def _real(c: Capture, generator: Invariant, name: str, args: Sequence[Value]) -> Value:
    is_pythons = type(generator.value) is random.Random
    if not args and name in (*_UNIFORM, *_NORMAL):
        return _standard(c, generator, "random" if name in _UNIFORM else "standard_normal")
    if name not in ("uniform", "normal") or len(args) not in ((2,) if is_pythons else (0, 2)):
        return None
    a, b = args or (0.0, 1.0)
    if not is_pythons:
        a, b = converted(c, float, a), converted(c, float, b)
    scale = apply(c, operator.sub, b, a) if name == "uniform" else b
    if not is_pythons:
        # NumPy raises for some others.
        require(c, apply(c, operator.gt, scale, 0.0))
        require(c, apply(c, operator.lt, scale, np.inf))
    # Where C compilers fuse this product and sum, only NumPy's own code gives the same bits.
    if not (is_pythons or c.guards.fix(c.guards.derive("rounds_each_operation()"))):
        return None
    factor, offset = (c.operand(converted(c, float, each)) for each in (scale, a))
    unit = _standard(c, generator, "random" if name == "uniform" else "standard_normal")
    total = c.compute("add", FLOAT64, offset, c.compute("multiply", FLOAT64, factor, unit.variable))
    return Computed(np.float64 if np.float64 in map(type_of, (a, b)) else float, total)


def _standard(c: Capture, generator: Invariant, name: str) -> Computed:
    kind = type(generator.value)
    c.spend(_PYTHONS_SECONDS if kind is random.Random else _FLOAT_SECONDS)
    # NumPy's old normal numbers come in pairs, and it keeps the second where only it can reach.
    is_in_c = kind.__name__ == "Generator" or (kind is not random.Random and name == "random")
    if is_in_c and _is_alone(c):
        symbol = "random_standard_uniform" if name == "random" else "random_standard_normal"
        return Computed(float, _in_c(c, generator, symbol, FLOAT64))
    if kind is random.Random:
        c.guards.assume("'random' not in vars({})", generator)
    method = c.guards.derive("getattr({}, {})", generator, name)
    address = c.operand(c.guards.derive("id({})", method))
    c.settle()
    c.emit(Draw(target := Variable(FLOAT64), address, (), c.exit()))
    c.forget_exit()
    return Computed(float, target)


def _integer(c: Capture, generator: Invariant, args: Sequence[Value]) -> Value:
    """The old generator rejects under a mask, and the new one multiplies."""
    is_old = type(generator.value).__name__ != "Generator"
    is_64_bits = not is_old or np.dtype("l") == INT64
    if not (1 <= len(args) <= 2 and all(map(is_index, args)) and is_64_bits and _is_alone(c)):
        return None
    low, high = (as_index(c, end) for end in (0, *args)[-2:])
    span = apply(c, operator.sub, apply(c, operator.sub, high, low), 1)
    require(c, apply(c, operator.ge, span, 0))
    mask = c.operand(span)
    for shift in (1, 2, 4, 8, 16, 32):
        mask = c.compute(
            "bitwise_or", INT64, mask, c.compute("right_shift", INT64, mask, np.int64(shift))
        )
    c.spend(_INTEGER_SECONDS)
    operands = c.operand(low), c.operand(span), mask, BOOL.type(is_old)
    found = _in_c(c, generator, "random_bounded_uint64", INT64, *operands)
    return Computed(int if is_old else np.int64, found)


def _is_alone(c: Capture) -> bool:
    """Native code does not take a generator's lock."""
    return bool(c.guards.fix(c.guards.derive("is_only_thread()")))


def _in_c(c: Capture, generator: Invariant, symbol: str, dtype: DType, *args: Operand) -> Variable:
    function = c.operand(c.guards.derive("distribution({})", symbol))
    state = c.operand(c.guards.derive("{}._bit_generator.ctypes.bit_generator.value", generator))
    c.settle()
    c.emit(Draw(target := Variable(dtype), function, (state, *args), None))
    c.forget_exit()
    return target
