"""Coordinates for the page's two drawings: the stage graph, and tiles with their halos."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fusejit.explain import wording
from fusejit.lower.buffers import Buffer

if TYPE_CHECKING:
    from fusejit.planning.summary import StageInfo

# A larger graph is unreadable, so only its first stages are drawn.
MOST_STAGES = 80
NODE_WIDTH, NODE_HEIGHT = 132, 40
COLUMN_PITCH, ROW_PITCH = 146, 66
# Pixels for the longest side of a kernel's largest buffer, and the most for one element.
TILE_PIXELS, CELL_PIXELS = 300, 14


@dataclass(frozen=True)
class Rectangle:
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Label:
    """A stage, or an array that stages read. An array has no kernel."""

    name: str
    detail: str
    placement: str
    kernel: int | None


@dataclass(frozen=True)
class Graph:
    nodes: tuple[tuple[Label, Rectangle], ...]
    edges: tuple[tuple[Rectangle, Rectangle], ...]
    width: float
    height: float
    omitted: int


@dataclass(frozen=True)
class Tile:
    """The last two axes of a buffer, whose elements are squares of `cell` pixels."""

    name: str
    buffer: Buffer
    cell: float
    whole: Rectangle
    interior: Rectangle


def stage_graph(stages: Sequence[StageInfo], kernel_numbers: Mapping[str, int]) -> Graph:
    """Each stage lies one row below the lowest of its producers, and rows are centred."""
    labels, producers = _dependencies(stages[:MOST_STAGES], kernel_numbers)
    rows: list[int] = []
    for sources in producers:
        rows.append(1 + max((rows[source] for source in sources), default=-1))
    lengths, filled = Counter(rows), Counter[int]()
    widest = max(lengths.values(), default=0)
    boxes = []
    for row in rows:
        column = filled[row] + (widest - lengths[row]) / 2
        boxes.append(Rectangle(column * COLUMN_PITCH, row * ROW_PITCH, NODE_WIDTH, NODE_HEIGHT))
        filled[row] += 1
    return Graph(
        nodes=tuple(zip(labels, boxes, strict=True)),
        edges=tuple((boxes[a], boxes[b]) for b, sources in enumerate(producers) for a in sources),
        width=widest * COLUMN_PITCH,
        height=max(rows, default=0) * ROW_PITCH + NODE_HEIGHT,
        omitted=max(0, len(stages) - MOST_STAGES),
    )


def _dependencies(
    stages: Sequence[StageInfo], kernel_numbers: Mapping[str, int]
) -> tuple[list[Label], list[list[int]]]:
    """The nodes in order, and the positions of those that each reads."""
    labels: list[Label] = []
    producers: list[list[int]] = []
    # A stage takes over the name of the array that it updates or caches.
    latest: dict[str, int] = {}

    def add(label: Label, sources: list[int]) -> None:
        latest[label.name] = len(labels)
        labels.append(label)
        producers.append(sources)

    for stage in stages:
        for name in stage.producers:
            if name not in latest:
                add(Label(name, "input", "global", None), [])
        detail = f"{stage.placement}, {wording.box(stage.shape)}"
        label = Label(stage.name, detail, stage.placement, kernel_numbers.get(stage.kernel))
        add(label, [latest[name] for name in stage.producers])
    return labels, producers


def tiles(buffers: Mapping[str, Buffer]) -> list[Tile]:
    """The buffers inside one kernel, all to one scale."""
    staged = {name: buffer for name, buffer in buffers.items() if buffer.memory != "global"}
    longest = max((n for buffer in staged.values() for n in buffer.shape[-2:]), default=1)
    cell = min(CELL_PIXELS, TILE_PIXELS / longest)
    return [_tile(name, buffer, cell) for name, buffer in staged.items()]


def _tile(name: str, buffer: Buffer, cell: float) -> Tile:
    rows, columns = (1, 1, *buffer.shape)[-2:]
    (top, bottom), (left, right) = ((0, 0), (0, 0), *buffer.halo)[-2:]
    whole = Rectangle(0, 0, columns * cell, rows * cell)
    width, height = max(0, columns - left - right), max(0, rows - top - bottom)
    interior = Rectangle(left * cell, top * cell, width * cell, height * cell)
    return Tile(name, buffer, cell, whole, interior)
