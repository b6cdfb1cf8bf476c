"""Does a recorded segment by giving the buffers that it writes new Dask arrays."""

from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np

from fusejit.errors import FusejitError
from fusejit.frontend.recorder import HOST, Segment
from fusejit.frontend.tape.ops import Buffer, View
from fusejit.frontend.tape.registry import is_exposed
from fusejit.frontend.tape.trace import Role
from fusejit.interop.chunked.assignments import assignments
from fusejit.interop.chunked.graphs import GraphBuilder, Value
from fusejit.interop.chunked.memory import MOST_LOCAL_ELEMENTS, RETIRED, DaskMemory


def submit(memory: DaskMemory, segment: Segment) -> None:
    key, buffers = segment.key, segment.buffers
    stored = {
        slot: buffers[slot].stored(memory)
        for slot, description in enumerate(key.trace.slots)
        if description.role is Role.STORED
    }
    hosted = frozenset(slot for slot, array in stored.items() if isinstance(array, np.ndarray))
    program = assignments(key, hosted - key.written)
    inputs = {
        array: View(buffers[slot], form, offset).array(memory)
        for (slot, form, offset), array in program.arrays.items()
        if slot in stored
    }
    models = [array for slot, array in stored.items() if slot not in hosted]
    remote = {array for region, array in program.arrays.items() if buffers[region.slot].is_remote}
    values = {array: _value(found, models, array in remote) for array, found in inputs.items()}
    outputs = {r.slot: array for r, array in program.arrays.items() if r.slot in key.written}
    builder = GraphBuilder(memory.submission, program, values, inputs, segment.scalars)
    builder.run(program.steps, frozenset(outputs.values()), {})

    local = {}
    for slot, array in outputs.items():
        buffer, value = buffers[slot], builder.values[array]
        buffer.is_remote |= not value.is_local
        is_small = value.is_local and buffer.form.size <= MOST_LOCAL_ELEMENTS
        is_eager = memory.was_computed and not buffer.is_remote
        is_visible = buffer.given or buffer.peers or is_exposed(buffer)
        if is_visible and slot not in hosted:
            _replace_contents(buffer.storage, value.array)
        elif is_visible or is_eager or (is_small and slot not in key.trace.returned):
            _require_local(buffer, value)
            local[buffer] = value.array
        else:
            buffer.storage, buffer.address = memory.laid_out(value.array, buffer.form), RETIRED
    for buffer, result in zip(local, dask.compute(*local.values(), scheduler="sync"), strict=True):
        if not isinstance(buffer.storage, np.ndarray):
            buffer.storage, buffer.address = HOST.allocate(buffer.form), 0
        buffer.storage[...], buffer.is_remote = result, False


def _value(array: Any, models: Sequence[Any], is_remote: bool) -> Value:
    if not isinstance(array, np.ndarray):
        return Value(array.copy(), is_local=not is_remote)
    chunks = next((model.chunks for model in models if model.shape == array.shape), "auto")
    # Dask takes a copy, so the caller is free to change the array before computing.
    return Value(da.from_array(np.asarray(array), chunks, name=False), is_local=True)


def _replace_contents(target: Any, value: Any) -> None:
    """Rebinds the object in place, as assigning to part of a Dask array does."""
    da.core.handle_out(target, value.astype(target.dtype))


def _require_local(buffer: Buffer, value: Value) -> None:
    name = f"the NumPy array '{buffer.name}'" if buffer.name else "a NumPy array"
    if not value.is_local:
        raise FusejitError(
            f"writing to {name} would gather values from a Dask array into memory. Pass a Dask "
            "array in its place, or return the values."
        )
    if buffer.peers:
        raise FusejitError(
            f"{name} is written and overlaps another, which a call on Dask arrays cannot follow. "
            "Pass a copy."
        )
