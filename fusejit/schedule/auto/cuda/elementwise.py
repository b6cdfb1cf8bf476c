"""Kernels with a thread for each element: flat ones, and tiles with halos in shared memory."""

from fusejit.schedule.auto.fusion import Fusion, Part, arrange, merged
from fusejit.schedule.nest import Axis

THREADS = 256
WARP = 32


def schedule_pointwise(fusion: Fusion) -> None:
    root = fusion.root.handle
    axes = [root.axes[axis] for axis in fusion.root.profile.order]
    if axes:
        block, thread = root.split(merged(root, axes), THREADS)
        root.bind({block: "blockIdx.x", thread: "threadIdx.x"})
        root.unswitch(block)


def schedule_tiles(fusion: Fusion) -> None:
    root, own = fusion.root.handle, fusion.root.handle.axes
    tiled, batch = fusion.long_axes[-2:], fusion.long_axes[:-2]
    sizes = (THREADS // WARP, WARP) if len(tiled) == 2 else (THREADS,)
    bindings: dict[Axis, str] = {}
    if batch:
        bindings[merged(root, [own[axis] for axis in batch])] = "blockIdx.z"
    letters = dict(zip(tiled, "yx"[-len(tiled) :], strict=True))
    tiles = [root.split(own[axis], size) for axis, size in zip(tiled, sizes, strict=True)]
    for kind, half in (("blockIdx", 0), ("threadIdx", 1)):
        bindings |= {t[half]: f"{kind}.{x}" for t, x in zip(tiles, letters.values(), strict=True)}
    arrange(root, [*bindings, *(axis for axis in root.axes if axis not in bindings)])
    root.bind(bindings)
    block = tiles[-1][0]
    for part in fusion.staged:
        part.handle.compute_at(root, block, memory="shared")
        _bind_like_root(part, letters)
    root.unswitch(block)


def _bind_like_root(part: Part, letters: dict[int, str]) -> None:
    pairs = zip(part.handle.axes, part.footprint, strict=True)
    part.handle.bind({a: f"threadIdx.{letters[s.axis]}" for a, s in pairs if s.axis in letters})
