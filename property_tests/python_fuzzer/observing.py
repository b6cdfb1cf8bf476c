"""Runs a script's session and notes all that it can observe. Reproducers hold a copy of this."""

import contextlib
import io
import random
import sys
import traceback
import types
import warnings

import numpy as np


def observe(source, filename, fuse, **names):
    """For each call, what it returned, raised, printed and left behind, by the path to each value.

    A `filename` in angle brackets runs as `exec` does, with no source to be found.
    """
    module, calls, results = types.ModuleType("drawn"), [], []
    vars(module).update(names, **{} if filename.startswith("<") else {"__file__": filename})

    def call(function, *args):
        seen, result = {"exception": None}, None
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                result = function(*args)
            except Exception as error:
                frames = traceback.walk_tb(error.__traceback__)
                lines = [line for frame, line in frames if frame.f_code.co_filename == filename]
                # Python 3.11 joins a load to the store before it, and then blames that one's line.
                if type(error) is UnboundLocalError and sys.version_info < (3, 12):
                    lines.clear()
                seen["exception"] = f"{type(error).__name__} at line {lines[-1:]}: {error}"
        # Earlier results stay in sight, since a later call must not reuse their memory.
        results.append(result)
        state = {name: value for name, value in vars(module).items() if name.isupper()}
        state |= {"results": results, **sys._getframe(1).f_locals}
        calls.append(seen | {"output": printed.getvalue()} | describe(state))
        return result

    sys.modules["drawn"] = module
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        exec(compile(source, filename, "exec"), vars(module))
        module.session(fuse, call)
    return calls


def describe(state, home="drawn"):
    """It looks into objects whose classes are from the module `home`."""
    seen, paths, arrays = {}, {}, {}

    def visit(path, value):
        kind = type(value)
        is_mutable = kind in (np.ndarray, list, dict) or kind.__module__ == home
        if is_mutable and paths.setdefault(id(value), path) != path:
            seen[path] = f"the same object as {paths[id(value)]}"
            return
        seen[path] = kind.__name__
        if kind is np.ndarray:
            shared = [other for other, array in arrays.items() if np.shares_memory(array, value)]
            arrays[path] = value
            seen[path] = f"{value.dtype} array of shape {value.shape}: {value.tolist()}"
            seen[f"{path} shares memory with"] = shared
            seen[f"{path}.flags.writeable"] = value.flags.writeable
        elif isinstance(value, list | tuple | dict):
            seen[path] += f" of {len(value)}"
            for key, item in value.items() if kind is dict else enumerate(value):
                visit(f"{path}[{key!r}]", item)
        elif kind.__module__ == home:
            for name, item in vars(value).items():
                visit(f"{path}.{name}", item)
        elif kind is random.Random:
            seen[path] += f": {hash(value.getstate()[1])}"
        elif kind is np.random.Generator:
            seen[path] += f": {value.bit_generator.state}"
        elif isinstance(value, int | float | complex | str | np.generic):
            seen[path] += f": {value:#x}" if kind is int and abs(value) >> 200 else f": {value!r}"

    for name, value in state.items():
        if not callable(value):
            visit(name, value)
    return seen


def first_difference(expected, actual):
    """The number of a call, a path, and what NumPy and fusejit have there. None if they agree."""
    for number, (wanted, found) in enumerate(zip(expected, actual, strict=True), 1):
        for path in wanted | found:
            if wanted.get(path) != found.get(path):
                return number, path, wanted.get(path), found.get(path)
    return None
