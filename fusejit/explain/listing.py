"""The user's source, with each line marked by where its work went."""

import ast
import linecache
import os
from collections import defaultdict
from dataclasses import dataclass

from fusejit.explain.report import Report
from fusejit.ir.program import Line


@dataclass(frozen=True)
class Row:
    number: int
    text: str
    kernels: tuple[int, ...]
    calls_library: bool


@dataclass(frozen=True)
class Listing:
    """One function's lines."""

    file: str
    rows: tuple[Row, ...]


def listings(report: Report) -> list[Listing]:
    """Each function that has a marked line, and whose source can be found."""
    kernels: dict[Line, set[int]] = defaultdict(set)
    for segment in report.segments:
        numbers = report.kernel_numbers(segment)
        for stage in segment.planned.stages:
            if stage.line and stage.kernel in numbers:
                kernels[stage.line].add(numbers[stage.kernel])
    library = dict.fromkeys(call.line for call in report.library_calls if call.line)
    marked = [*kernels, *library]

    def row(line: Line) -> Row:
        text = linecache.getline(line.file, line.number).rstrip()
        return Row(line.number, text, tuple(sorted(kernels.get(line, ()))), line in library)

    return [
        Listing(os.path.basename(file), tuple(row(Line(file, number)) for number in span))
        for file in dict.fromkeys(line.file for line in marked)
        for span in _spans(file, {line.number for line in marked if line.file == file})
    ]


def _spans(file: str, numbers: set[int]) -> list[range]:
    """The lines of the innermost function around each of `numbers`, in order and once each."""
    lines = linecache.getlines(file)
    try:
        nodes = list(ast.walk(ast.parse("".join(lines))))
    except SyntaxError:  # A notebook cell, or a file that was edited since it was imported.
        nodes = []
    functions = [
        range(node.lineno, (node.end_lineno or node.lineno) + 1)
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.Lambda)
    ]
    spans = {
        min((span for span in functions if n in span), key=len, default=range(n, n + 1))
        for n in numbers
        if n <= len(lines)
    }
    outermost = [a for a in spans if not any(a != b and a[0] in b and a[-1] in b for b in spans)]
    return sorted(outermost, key=lambda span: span.start)
