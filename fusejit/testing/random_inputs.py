"""Small arrays of any type and layout, as the source that makes them."""

import math

import numpy as np

from fusejit.testing.choices import Chooser

DTYPES = (
    *["float32"] * 5,
    *["float64", "int32"] * 3,
    *("int64", "uint8", "int16", "bool", "float16", "int8", "uint32", "uint64", "complex64"),
)

# Extents from 8 up become symbols, and shorter ones constants.
_EXTENTS = (3, 5, 2, 4, 7, 9, 11, 13, 8, 12, 6, 1, 17, 10, 16, 37, 67)
_MOST_ELEMENTS = 120


def draw_shape(choose: Chooser) -> tuple[int, ...]:
    shape: list[int] = []
    rank = choose.among((1, 2, 2, 2, 1, 2, 3, 3, 4))
    for left in reversed(range(rank)):
        # Leave room for the axes that are yet to come.
        room = _MOST_ELEMENTS // (math.prod(shape) * (1, 5, 9, 18)[left])
        shape.append(choose.among([extent for extent in _EXTENTS if extent <= room]))
    if choose.chance(1, 50):
        shape[choose.below(rank)] = 0
    return tuple(reversed(shape))


def draw_array(choose: Chooser, name: str, shape: tuple[int, ...], dtype: str) -> list[str]:
    """Lines that bind `name`. Its values are small whole numbers, but for a few extremes."""
    layout = choose.among((*["dense"] * 6, "fortran", "offset", "reversed", "strided", "repeated"))
    *rows, columns = shape
    match layout:
        case "fortran":
            stored, view = shape[::-1], ".T"
        case "offset":
            stored, view = (*rows, columns + 1), "[..., 1:]"
        case "reversed":
            stored, view = shape, choose.among(("[::-1]", "[..., ::-1]"))
        case "strided":
            stored, view = (*rows, 2 * columns), "[..., ::2]"
        case _:
            stored, view = shape, ""
    low, high = (0, 2) if dtype == "bool" else (0, 20) if dtype.startswith("u") else (-9, 10)
    lines = [f"{name} = rng.integers({low}, {high}, {stored}).astype({dtype!r}){view}"]
    if math.prod(shape) and dtype != "bool" and choose.chance(1, 5):
        for _ in range(1 + choose.below(3)):
            position = choose.below(math.prod(shape))
            lines.append(f"{name}.flat[{position}] = {choose.among(_extremes(dtype))}")
    if layout == "repeated":
        lines.append(f"{name} = np.broadcast_to({name}[:1], {shape})")
    return lines


def _extremes(dtype: str) -> tuple[str, ...]:
    if np.dtype(dtype).kind in "iu":
        return str(np.iinfo(dtype).max), str(np.iinfo(dtype).min)
    return "np.nan", "np.inf", "-np.inf", "-0.0"
