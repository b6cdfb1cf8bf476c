"""Hand-written kernels, for testing the runtime apart from the compiler."""

import ast
import re
import textwrap

import numpy as np

from fusejit.backends import prepare
from fusejit.emit.code import KernelCode, Launches, Parameter, TaskBound
from fusejit.ir.expr import Scalar
from fusejit.ir.index import Var, as_index
from fusejit.ir.program import Array


def array(like, slot, temporary=False):
    """The `Array` that describes an ndarray."""
    shape = tuple(map(as_index, like.shape))
    strides = tuple(as_index(stride // like.itemsize) for stride in like.strides)
    phase = like.ctypes.data % 16
    return Array(f"array{slot}", like.dtype, shape, strides, slot, slot, phase, temporary)


def arrays(*buffers):
    return [array(buffer, slot) for slot, buffer in enumerate(buffers)]


def scalar(dtype, slot):
    return Scalar(f"scalar{slot}", np.dtype(dtype), slot)


def counter(start, stop):
    return Var("step", as_index(stop), as_index(start))


def kernel(source, *values, grid=1, block=1, work=1, fastmath=False, index_type=None):
    """A kernel whose parameters take `values`. It is for the CPU if it has a range of tasks."""
    source = textwrap.dedent(source)
    tree = ast.parse(source)
    (function,) = tree.body
    names = [argument.arg for argument in function.args.args]
    target = "cpu" if "first_task" in names else "cuda"
    if target == "cpu":
        values = (*values, TaskBound(False), TaskBound(True))
    parameters = tuple(
        Parameter(name, value, _is_written(name, source))
        for name, value in zip(names, values, strict=True)
    )
    index_type = np.dtype(index_type or (np.int64 if target == "cpu" else np.int32))
    return KernelCode(
        function.name, target, tree, parameters, index_type, _triple(grid), _triple(block),
        shared_bytes=0, buffers={}, stages=(), work=work, fastmath=fastmath,
    )  # fmt: skip


def _is_written(name, source):
    return bool(re.search(rf"(?m)^\s*{name}\[.*\] [+*]?= |store_vector\({name},", source))


def _triple(extents):
    return (*np.atleast_1d(extents).tolist(), 1, 1)[:3]


def run(backend, steps, buffers, scalars=()):
    steps = steps if isinstance(steps, list) else [steps]
    prepare(Launches(tuple(steps)), backend).run(buffers, scalars)


def aligned(values, dtype=np.float32, phase=0):
    """A copy of `values` that starts `phase` bytes past a 64-byte boundary."""
    values = np.asarray(values, dtype)
    block = np.zeros(values.nbytes + 128, np.uint8)
    start = -block.ctypes.data % 64 + phase
    result = block[start : start + values.nbytes].view(dtype).reshape(values.shape)
    result[...] = values
    return result
