"""Coordinates for the page's two drawings: the stage graph, and tiles with their halos."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fusejit.explain import wording
from fusejit.lower.buffers import Buffer
from fusejit.planning import StageInfo

# A larger graph is unreadable, so only its first stages are drawn.
MOST_STAGES = 80
NODE_WIDTH, NODE_HEIGHT, GAP = 132, 40, 26
# Pixels for the longest side of a kernel's largest buffer, and the most for one element.
TILE_PIXELS, CELL_PIXELS = 260, 14


@dataclass(frozen=True)
class Rectangle:
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Node:
    """A stage, or an array that stages read. An array has no kernel."""

    name: str
    detail: str
    placement: str
    kernel: int | None
    box: Rectangle


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]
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
    """Each stage lies one row below the lowest of its producers."""
    rows: dict[str, int] = {}
    nodes: dict[str, Node] = {}
    filled: Counter[int] = Counter()

    def place(name: str, row: int) -> Rectangle:
        rows[name] = row
        x, y = filled[row] * (NODE_WIDTH + GAP / 2), row * (NODE_HEIGHT + GAP)
        filled[row] += 1
        return Rectangle(x, y, NODE_WIDTH, NODE_HEIGHT)

    drawn, edges = [], []
    for stage in stages[:MOST_STAGES]:
        for name in stage.producers:
            if name not in nodes:
                nodes[name] = Node(name, "input", "global", None, place(name, 0))
                drawn.append(nodes[name])
        box = place(stage.name, 1 + max((rows[name] for name in stage.producers), default=-1))
        edges += [(nodes[name].box, box) for name in stage.producers]
        detail = f"{stage.placement}, {wording.box(stage.shape)}"
        # A stage takes over the name of the array that it updates.
        kernel = kernel_numbers.get(stage.kernel)
        nodes[stage.name] = Node(stage.name, detail, stage.placement, kernel, box)
        drawn.append(nodes[stage.name])
    return Graph(
        tuple(drawn),
        tuple(edges),
        width=max((node.box.x for node in drawn), default=0) + NODE_WIDTH,
        height=max((node.box.y for node in drawn), default=0) + NODE_HEIGHT,
        omitted=max(0, len(stages) - MOST_STAGES),
    )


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
