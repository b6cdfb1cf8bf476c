"""A plan as text for a terminal."""

import textwrap
from collections.abc import Iterator

from fusejit.explain import wording
from fusejit.explain.listing import Listing, listings
from fusejit.explain.report import KernelUse, Report

_WIDTH = 96


def describe(report: Report) -> str:
    lines = [f"{report.name} on {report.backend}: {wording.headline(report)}"]
    lines += textwrap.wrap(report.verdict, _WIDTH)
    if report.running_kernels:
        lines.append(f"Estimated memory traffic: {wording.traffic(report)}")
    for listing in listings(report):
        lines += ["", *_source_lines(listing)]
    if report.loops:
        lines += ["", "Loops", *(f"  {line}" for loop in report.loops for line in loop.describe())]
    for use in report.kernels:
        lines += ["", *_kernel_lines(use)]
    if report.library_calls:
        lines += ["", "Library calls", *(f"  {call}" for call in report.library_calls)]
    if report.kernels:
        lines += ["", "Schedule", textwrap.indent(report.schedule, "  ")]
    return "\n".join(lines)


def _source_lines(listing: Listing) -> Iterator[str]:
    marks = [" ".join([*map(str, row.kernels), *row.labels]) for row in listing.rows]
    texts = textwrap.dedent("\n".join(row.text for row in listing.rows)).split("\n")
    width = max(map(len, marks))
    yield f"Source in {listing.file}"
    for row, mark, text in zip(listing.rows, marks, texts, strict=True):
        yield f"  {mark:{width}} {row.number:4}  {text}".rstrip()


def _kernel_lines(use: KernelUse) -> Iterator[str]:
    code = use.code
    yield f"Kernel {use.number}: {code.name} ({wording.launch(use)})"
    width = max(map(len, code.buffers), default=0)
    for name, buffer in code.buffers.items():
        storage = f"{buffer.memory:6}  {wording.box(buffer.shape)}  {wording.halo(buffer)}"
        yield f"  {name:{width}}  {storage}".rstrip()
    if use.inlined:
        yield textwrap.shorten("inlined: " + ", ".join(use.inlined), _WIDTH, initial_indent="  ")
