"""Single NumPy operations, each over some dtypes and layouts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

LAYOUTS = {
    "rows": lambda a: a,
    "columns": lambda a: np.asfortranarray(a),
    "strided": lambda a: np.repeat(a, 2, 1)[:, ::2],
    "reversed": lambda a: a[::-1, ::-1],
    "short rows": lambda a: a.reshape(-1, 4),
    "medium rows": lambda a: a.reshape(-1, 64),
    "vector": lambda a: a.ravel(),
}


@dataclass(frozen=True)
class Operation:
    """`expression` is in terms of the arrays `a` and `b`."""

    expression: str
    dtype: np.dtype
    layout: str

    @property
    def function(self) -> Callable:
        return eval(f"lambda a, b: {self.expression}", {"np": np})

    def inputs(self, shape: tuple[int, int]) -> tuple[np.ndarray, ...]:
        """Floats from 0.01 to 0.99, integers from 1 to 99, and as many true as false."""
        values = np.random.default_rng(0).uniform(0.01, 0.99, (2, *shape))
        match self.dtype.kind:
            case "b":
                values = values < 0.5
            case "i" | "u":
                values = values * 100
            case "c":
                values = values + 1j * values[::-1]
        return tuple(map(LAYOUTS[self.layout], values.astype(self.dtype)))


def _each(expressions: str, dtypes: str, *layouts: str) -> list[Operation]:
    return [
        Operation(expression.strip(), np.dtype(dtype), layout)
        for expression in expressions.split(";")
        for dtype in dtypes.split()
        for layout in layouts or ["rows"]
    ]


def _ufuncs(names: str, operands: str = "a") -> str:
    return ";".join(f"np.{name}({operands})" for name in names.split())


_ALONG_AXES = "a.sum(0); a.sum(1); a.max(0); a.max(1); a.argmax(0); a.argmax(1)"

OPERATIONS = {
    "arithmetic": [
        *_each("a + b", "u1 i4 f2 f4 f8 c8"),
        *_each("a + b", "f4", "columns", "strided", "reversed", "short rows"),
        *_each("a * b; a / b; abs(a)", "f4 c8 c16"),
        *_each("a // b; a % b; a // 7; a % 7", "u1 i4 i8 f8"),
        *_each("a < b; np.maximum(a, b); np.where(a < b, a, b); a.clip(0.2, 50)", "u1 f4"),
        *_each("a.astype('f4'); a.astype('i2')", "u1 i8 f2 f8"),
        *_each("a.astype('f2'); np.floor(a); a.round(2); np.isnan(a); np.sign(a)", "f4"),
        *_each("a - b[0]; a - b[:, :1]", "f4", "rows", "short rows"),
        *_each("a & b; ~a", "? i8"),
        *_each("a ** b; np.gcd(a, b); a >> 2", "i4"),
    ],
    "transcendentals": [
        *_each(_ufuncs("sqrt cbrt exp exp2 expm1 log log2 log10 log1p"), "f4 f8"),
        *_each(_ufuncs("sin cos tan arcsin arccos arctan sinh cosh tanh"), "f4 f8"),
        *_each(_ufuncs("arcsinh arctanh") + "; a ** 2.2; 2.5 ** a", "f4 f8"),
        *_each(_ufuncs("power hypot arctan2 logaddexp fmod", "a, b"), "f4 f8"),
        *_each(_ufuncs("sqrt exp log angle"), "c8 c16"),
    ],
    "reductions": [
        *_each("a.sum(); a.max(); a.argmax()", "u1 i8 f4 f8"),
        *_each("a.mean(); a.var(); np.nanmax(a); np.linalg.norm(a); np.ptp(a)", "f4"),
        *_each("a.sum(); np.count_nonzero(a); a.any(1); a.all(0)", "?"),
        *_each(_ALONG_AXES, "f4", "rows", "short rows", "medium rows"),
        *_each(_ALONG_AXES, "u1 f8"),
        *_each("a.std(0); a.std(1); a.cumsum(0); a.cumsum(1)", "f8", "rows", "short rows"),
        *_each("a.sum(); a.max()", "f4", "strided", "reversed"),
    ],
    "copies": [
        *_each("a.copy(); a.T.copy()", "u1 f4 f8"),
        *_each("a.copy()", "u1 f4", "strided", "reversed"),
        *_each("a.T.copy(); a[:, :3].copy(); a[:, ::-1].copy()", "u1 f4", "short rows"),
        *_each("np.tile(a, 2); np.tile(a, (2, 1))", "u1 f4", "rows", "short rows", "medium rows"),
        *_each("np.tile(a[0], len(a))", "f4", "rows", "short rows", "medium rows"),
        *_each("np.stack([a, b, a], -1); np.stack([a, b, a, b], -1)", "u1 f4"),
        *_each("np.stack([a, b]); np.hstack([a, b]); a.repeat(2, 0); a.repeat(3, 1)", "u1 f4"),
        *_each("np.roll(a, 5, 0); np.roll(a, 5, 1); np.roll(a, 5); a[:, 1:].flatten()", "u1 f4"),
        *_each("np.pad(a, 2); np.pad(a, 2, 'reflect'); np.triu(a); np.diff(a)", "u1 f4"),
        *_each("np.hstack([a, b]); np.roll(a, 1, 1); np.pad(a, 1)", "f4", "short rows"),
        *_each("b[0][a]; np.take(b[0], a)", "u1 i8"),
    ],
}
