"""Memory for the arrays that a region makes.

They are NumPy's own arrays, in a pool for each form. One that no live value refers to is used
again, so memory is flat in the number of trips. One that Python is given leaves its pool.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from fusejit.frontend.capture.arithmetic import apply, require
from fusejit.frontend.capture.context import Capture, TooLarge
from fusejit.frontend.capture.exits import Boxer
from fusejit.frontend.capture.values import Array, Base, Memory, Value
from fusejit.host import frame
from fusejit.host.program import (
    BOOL,
    FRAME,
    INT64,
    Address,
    Call,
    DType,
    Family,
    If,
    Load,
    Operand,
    Step,
    Variable,
)


def new_array(c: Capture, dtype: DType, shape: Sequence[Value]) -> Array:
    """Uninitialised, in C order."""
    strides: list[Value] = [dtype.itemsize]
    for extent in reversed(shape[1:]):
        strides.insert(0, apply(c, operator.mul, strides[0], extent))
    for extent in shape:
        require(c, apply(c, operator.ge, extent, 0))
    base = Base(Memory(), dtype, tuple(shape), tuple(strides[: len(shape)]))
    allocate(c, base, c.memories_in_use())
    return Array.of(base)


def allocate(c: Capture, base: Base, in_use: Iterable[Memory]) -> None:
    """Give a base that is all of a new memory its owner and its pointer."""
    is_static = all(type(extent) is int for extent in base.shape)
    form = (base.shape, base.strides) if is_static else len(base.shape)
    owner = take_slot(c, base.memory, (base.dtype, form), in_use)
    boxer = Boxer(c.guards, {})
    arguments = [boxer.box(base.shape), boxer.box(base.dtype)]
    arguments += [f"strides={boxer.box(base.strides)}"] if is_static else []
    line = f"return run.put({boxer.operand(owner)}, ndarray({', '.join(arguments)}))"
    fill = Call(boxer.source([line]), boxer.outputs, (), c.exit())
    checks = [] if is_static else [("not_equal", extent) for extent in base.shape]
    base.pointer = _filled(c, owner, fill, checks)


def scratch(c: Capture, dtype: DType, shape: Sequence[Value]) -> Array:
    """Memory that Python never sees, which grows but does not shrink."""
    strides: list[Value] = [dtype.itemsize]
    for extent in reversed(shape):
        strides.insert(0, apply(c, operator.mul, strides[0], extent))
    base = Base(Memory(), dtype, tuple(shape), tuple(strides[1:]))
    owner = take_slot(c, base.memory, "scratch", c.memories_in_use())
    boxer = Boxer(c.guards, {})
    line = f"return run.put({boxer.operand(owner)}, ndarray(2 * {boxer.box(strides[0])}, np.uint8))"
    fill = Call(boxer.source([line]), boxer.outputs, (), c.exit())
    base.pointer = _filled(c, owner, fill, [("less", strides[0])])
    return Array.of(base)


def take_slot(c: Capture, memory: Memory, form: Hashable, in_use: Iterable[Memory]) -> Operand:
    """Makes `memory` the first slot of its pool that none in use has."""
    pool, family = c.pools.setdefault(form, (len(c.pools), Family()))
    others = sorted((m for m in in_use if pool in m.pools), key=lambda m: m.serial)
    memory.family, memory.pools = family, frozenset([pool])
    if len(others) >= frame.POOL_SLOTS - 1:
        raise TooLarge("too many arrays of one shape are alive at once")
    first = np.int64(pool * frame.POOL_SLOTS)
    taken: Operand = np.int64(0)
    for other in others:
        assert other.owner is not None
        # A shift by a negative number or by 64 and more, for another pool's slot, gives 0.
        bit = c.compute(
            "left_shift", INT64, np.int64(1), c.compute("subtract", INT64, other.owner, first)
        )
        taken = c.compute("bitwise_or", INT64, taken, bit)
    memory.owner = c.compute("add", INT64, first, c.compute("trailing_ones", INT64, taken))
    return memory.owner


def data_of(c: Capture, owner: Operand) -> Variable:
    return _load(c, Address(_object(c, owner), frame.ARRAY_DATA))


def _filled(
    c: Capture, owner: Operand, fill: Call, misfits: Sequence[tuple[str, Value]]
) -> Variable:
    """The slot's data, after `fill` if it is empty or an extent compares so with one given."""
    held = _object(c, owner)
    present: list[Step] = []
    if misfits:
        with c.emitting(present):
            shape = _load(c, Address(held, frame.ARRAY_SHAPE))
            wrong: Operand = np.False_
            for axis, (op, extent) in enumerate(misfits):
                found = _load(c, Address(shape, axis * frame.WORD))
                wrong = c.compute(
                    "logical_or", BOOL, wrong, c.compute(op, BOOL, found, c.operand(extent))
                )
            c.emit(If(wrong, [fill], []))
    c.emit(If(c.compute("equal", BOOL, held, np.int64(0)), [fill], present))
    return data_of(c, owner)


def _object(c: Capture, owner: Operand) -> Variable:
    slots = _load(c, Address(FRAME, frame.SLOTS * frame.WORD))
    return _load(c, Address(slots, 0, ((owner, np.int64(frame.WORD)),)))


def _load(c: Capture, address: Address) -> Variable:
    word = Variable(INT64)
    c.emit(Load(word, address))
    return word
