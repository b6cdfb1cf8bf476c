"""The public description of a call: its kernels, and what runs outside them."""

import ast
import os
from collections.abc import Mapping
from pathlib import Path

from fusejit import backends
from fusejit.emit.code import KernelCode, Triple
from fusejit.explain import page, text
from fusejit.explain.loops import Loop
from fusejit.explain.report import Report
from fusejit.frontend.recorder import LibraryCall
from fusejit.lower.buffers import Buffer


class Kernel:
    """One generated kernel."""

    def __init__(self, code: KernelCode) -> None:
        self._code = code

    @property
    def name(self) -> str:
        return self._code.name

    @property
    def tree(self) -> ast.Module:
        return ast.fix_missing_locations(self._code.tree)

    @property
    def source(self) -> str:
        return self._code.source

    @property
    def grid(self) -> Triple:
        """Blocks along x, y and z. On the CPU, x counts the tasks that threads share out."""
        return self._code.grid

    @property
    def block(self) -> Triple:
        """Threads in a block along x, y and z."""
        return self._code.block

    @property
    def shared_bytes(self) -> int:
        return self._code.shared_bytes

    @property
    def buffers(self) -> Mapping[str, Buffer]:
        """The storage of each stage that is not inlined, by the stage's name."""
        return self._code.buffers

    def ptx(self, cc: tuple[int, int] = (9, 0)) -> str:
        """Compile for compute capability `cc`. This needs the CUDA toolkit, but no GPU."""
        return backends.ptx(self._code, cc)

    def __repr__(self) -> str:
        return f"<Kernel {self.name} grid={self.grid} block={self.block}>"


class Plan:
    """What a call would run. Print it, show it in a notebook, or save it as a page."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._kernels = tuple(Kernel(use.code) for use in report.kernels)

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """The distinct kernels, in the order of their first launch.

        Those that a bare `@fuse` finds too small to be worth running are among them.
        """
        return self._kernels

    @property
    def loops(self) -> tuple[Loop, ...]:
        """Each loop that may be compiled whole: its `line`, `is_compiled`, and `obstacles`."""
        return self._report.loops

    @property
    def library_calls(self) -> tuple[LibraryCall, ...]:
        """The array work that runs outside kernels, each with its `line` and `reason`."""
        return self._report.library_calls

    @property
    def schedule(self) -> str:
        """Each segment's schedule, as a function to paste, edit and pass as `schedule=`."""
        return self._report.schedule

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write the plan as one self-contained page."""
        Path(path).write_text(page.render(self._report, whole_page=True), encoding="utf-8")

    def _repr_html_(self) -> str:
        return page.render(self._report, whole_page=False)

    def __repr__(self) -> str:
        return text.describe(self._report)
