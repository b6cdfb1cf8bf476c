"""A plan as text for a terminal."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from fusejit.explain import wording
from fusejit.explain.report import KernelUse, Report


def describe(report: Report) -> str:
    lines = [f"{report.name} on {report.backend}: {wording.headline(report)}"]
    if report.kernels:
        lines.append(f"Estimated memory traffic: {wording.traffic(report)}")
    for use in report.kernels:
        lines += ["", *_kernel_lines(use)]
    if report.library_calls:
        lines += ["", "Library calls"]
        for call, count in Counter(report.library_calls).items():
            lines.append(f"  {call}" + (f" [{count:,} times]" if count > 1 else ""))
    if report.kernels:
        lines += ["", "Schedule", textwrap.indent(report.schedule, "  ")]
    return "\n".join(lines)


def _kernel_lines(use: KernelUse) -> Iterator[str]:
    code = use.code
    yield f"Kernel {use.number}: {code.name} ({wording.launch(use)})"
    width = max(map(len, code.buffers), default=0)
    for name, buffer in code.buffers.items():
        storage = f"{buffer.memory:6}  {wording.box(buffer.shape)}  {wording.halo(buffer)}"
        yield f"  {name:{width}}  {storage}".rstrip()
    if use.inlined:
        yield textwrap.shorten("inlined: " + ", ".join(use.inlined), 96, initial_indent="  ")
