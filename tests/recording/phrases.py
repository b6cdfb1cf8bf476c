"""Makes a function and its arguments from one line of NumPy, for table-driven tests."""

import collections
import copy
import functools
import hashlib
import json
import math
import pickle
import re

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from fusejit import gather, shift

NAMESPACE = {
    "np": np,
    **{
        module.__name__: module
        for module in (collections, copy, functools, hashlib, json, math, pickle)
    },
    **{f.__name__: f for f in (as_strided, sliding_window_view, gather, shift)},
}


def arrays(rng):
    """The arrays that a phrase can name."""
    a = rng.standard_normal((5, 6))
    holes = a.copy()
    holes[1, 2] = holes[3] = np.nan
    unaligned = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    records = np.zeros(a.shape, [("p", "u1"), ("x", "f8"), ("v", "f4", (2,))])
    unaligned[...] = records["x"] = a
    return {
        "a": a,
        "b": rng.standard_normal((5, 6)),
        "f": np.asfortranarray(rng.standard_normal((5, 6))),
        "t": rng.standard_normal((3, 4, 5)).astype(np.float32),
        "p": rng.standard_normal((4, 5, 3)).transpose(2, 0, 1),
        "v": rng.standard_normal(6),
        "i": rng.integers(-5, 5, (5, 6)),
        "u": rng.integers(0, 255, (5, 6)).astype(np.uint8),
        "m": rng.random((5, 6)) > 0.5,
        "z": a + 1j * a[::-1],
        "h": a.astype(np.float16),
        "k": np.array([4, 0, -1, 2]),
        "s": np.array(2.5),
        "holes": holes,
        "empty": np.zeros((0, 6)),
        "backward": rng.standard_normal((10, 12))[::-2, ::-2],
        "swapped": a.astype(">f8"),
        "unaligned": unaligned,
        "records": records,
    }


_NAMES = list(arrays(np.random.default_rng(0)))


def parse(phrase, **namespace):
    """A function that runs `phrase` and returns its last part, if that is an expression."""
    *statements, last = phrase.split("; ")
    try:
        compile(last, "<phrase>", "eval")
    except SyntaxError:
        statements.append(last)
    else:
        statements.append(f"return {last}")
    used = [name for name in _NAMES if re.search(rf"(?<![\w.'])\b{name}\b(?!['=])", phrase)]
    namespace |= NAMESPACE
    exec(f"def phrase({', '.join(used)}):\n    " + "\n    ".join(statements), namespace)
    return namespace["phrase"], lambda rng: tuple(map(arrays(rng).get, used))


def table(text):
    return [line.strip() for line in text.strip().splitlines() if line.strip()]
