"""Compiled launches as a plain value, which any process on a like machine can unpickle and load."""

from typing import NamedTuple


class Job(NamedTuple):
    """One kernel, at one place in the launches. `word` is its place in the frame."""

    word: int
    code: bytes
    tasks: int
    work: int
    scratch_bytes: int


class CpuPlan(NamedTuple):
    """`words` are the launcher's instructions, and from `frame_start` the frame's first contents.

    A run is given a workspace, then for each of `scalars` the number in that slot as that NumPy
    type, then the buffers. The threads' scratch follows `workspace_bytes` of the workspace.
    `in_loop` says that a compiled loop runs the plan, so that runs follow one another closely.
    """

    words: tuple[int, ...]
    frame_start: int
    jobs: tuple[Job, ...]
    scalars: tuple[tuple[int, type], ...]
    workspace_bytes: int
    work: int
    launches: int
    in_loop: bool = False
