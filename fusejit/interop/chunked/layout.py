"""Chooses the chunks of a stage, by following those of its sources through its index maps."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from dask.array.core import normalize_chunks

from fusejit.ir.expr import DType
from fusejit.ir.index import Binary, Div, Index, Mod, Var
from fusejit.ir.program import Array, Load, Stage, loads

Chunks = tuple[tuple[int, ...], ...]

# A second variable in an index, as in `x[i + k]`, is a window if it moves less than this.
_WIDEST_WINDOW = 1024


@dataclass(frozen=True)
class Guide:
    """An axis on which the boundary `b` between two of `chunks` falls at `scale * b + shift`."""

    chunks: tuple[int, ...]
    mean: Fraction
    scale: Fraction = Fraction(1)
    shift: Fraction = Fraction(0)

    @property
    def spacing(self) -> Fraction:
        return self.mean * abs(self.scale)

    def divide(self, extent: int) -> tuple[int, ...]:
        """Chunks for an axis of `extent`. One as long as the source's is divided like it."""
        if abs(self.scale) == 1 and extent == sum(self.chunks):
            return self.chunks[:: int(self.scale)]
        boundaries = itertools.accumulate(self.chunks[:-1])
        cuts = {math.ceil(self.scale * boundary + self.shift) for boundary in boundaries}
        ends = [0, *sorted(cut for cut in cuts if 0 < cut < extent), extent]
        longest = math.ceil(max(self.chunks) * abs(self.scale))
        pieces = (b - a for a, b in itertools.pairwise(ends))
        return tuple(
            part
            for piece in pieces
            for part in (evenly(piece, longest) if piece >= 2 * longest else (piece,))
        )


Guides = tuple[Guide | None, ...]


def evenly(extent: int, size: int) -> tuple[int, ...]:
    count, rest = divmod(extent, size)
    return (size,) * count + ((rest,) if rest else ())


def guides_of_chunks(chunks: Chunks) -> Guides:
    axes = [tuple(filter(None, sizes)) for sizes in chunks]
    return tuple(Guide(s, Fraction(sum(s), len(s))) if len(s) > 1 else None for s in axes)


def guides_of_stage(stage: Stage, known: Mapping[Array | Stage, Guides]) -> Guides:
    """The finest guide for each axis and then each reduce axis, if any source is cut along it."""
    finest: dict[Var, Guide] = {}
    for node in loads(stage.body):
        for index, guide in zip(node.at, known[node.source], strict=False):
            for var, found in _followed(guide, index, node) if guide else ():
                if var not in finest or found.spacing < finest[var].spacing:
                    finest[var] = found
    return tuple(finest.get(axis) for axis in stage.axes + stage.reduce_axes)


def choose_chunks(
    shape: Sequence[int], dtype: DType, guides: Guides, models: Sequence[Chunks]
) -> Chunks:
    """With no guide at all, a model of the same shape is copied. Dask sizes any other axis."""
    if not any(guides):
        for model in models:
            if tuple(map(sum, model)) == tuple(shape):
                return tuple(tuple(filter(None, sizes)) for sizes in model)
    guided = [guide.divide(n) if guide else None for guide, n in zip(guides, shape, strict=True)]
    sizes = tuple(max(chunks) if chunks else "auto" for chunks in guided)
    automatic = normalize_chunks(sizes, tuple(shape), dtype=dtype)
    return tuple(chunks or free for chunks, free in zip(guided, automatic, strict=True))


def _followed(guide: Guide, index: Index, node: Load) -> list[tuple[Var, Guide]]:
    """The guides that a source's axis gives to the variables that index it."""
    is_reshape = any(isinstance(atom, Div) for at in node.at for atom in at.factors)
    slopes, offset = _trend(index, is_reshape)
    reach = {var: abs(slope) * (var.stop.constant - 1) for var, slope in slopes.items() if slope}
    least = min(max(reach.values(), default=0), max(2 * guide.spacing, Fraction(_WIDEST_WINDOW)))
    return [
        (var, replace(guide, scale=guide.scale / k, shift=(guide.shift - offset - (k < 0)) / k))
        for var, k in slopes.items()
        if k and reach[var] >= least
    ]


def _trend(index: Index, is_reshape: bool) -> tuple[dict[Var, Fraction], Fraction]:
    """The slopes and offset of an index, if rounding and the edges of axes are ignored."""
    slopes: dict[Var, Fraction] = {}
    offset = Fraction(index.constant)
    for (atom, *_), k in index.terms:
        if isinstance(atom, Var):
            slopes[atom] = slopes.get(atom, 0) + Fraction(k)
        elif isinstance(atom, Binary) and not (is_reshape and isinstance(atom, Mod)):
            factor = Fraction(k, atom.right.constant if isinstance(atom, Div) else 1)
            inner, shift = _trend(atom.left, is_reshape)
            slopes |= {var: slopes.get(var, 0) + slope * factor for var, slope in inner.items()}
            offset += shift * factor
    return slopes, offset
