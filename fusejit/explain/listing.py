"""The user's source, with each line marked by where its work went."""

import ast
import linecache
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from fusejit.explain.report import Report
from fusejit.ir.line import Line

_LABELS = ("library", "NumPy", "native", "Python")


@dataclass(frozen=True)
class Row:
    """A line, with the numbers of the kernels that have its work, and where else that went."""

    number: int
    text: str
    kernels: tuple[int, ...]
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Listing:
    """One function's lines."""

    file: str
    rows: tuple[Row, ...]


def listings(report: Report) -> list[Listing]:
    """Each function that has a marked line, and whose source can be found."""
    marks: dict[str, dict[int, set[int | str]]] = defaultdict(lambda: defaultdict(set))
    for line, mark in _marks(report):
        if line and line.number <= len(linecache.getlines(line.file)):
            marks[line.file][line.number].add(mark)
    return [listing for file, own in marks.items() for listing in _listings_of(file, own, report)]


def _marks(report: Report) -> Iterator[tuple[Line | None, int | str]]:
    """Each is a kernel's number or a label."""
    for segment in (each for each in report.segments if each.first_call):
        numbers = report.kernel_numbers(segment)
        stages = [stage for stage in segment.planned.stages if stage.kernel in numbers]
        yield from ((stage.line, numbers[stage.kernel]) for stage in stages)
        # Some operations, such as a copy or a pad, leave no stage of their own.
        unseen = segment.lines - {stage.line for stage in stages}
        yield from ((line, number) for line in unseen for number in numbers.values())
    yield from ((call.line, "library") for call in report.library_calls)
    plain = (segment for segment in report.segments if not segment.first_call)
    yield from ((line, "NumPy") for segment in plain for line in sorted(segment.lines, key=str))
    for loop in report.loops:
        yield loop.line, "native" if loop.is_compiled else "Python"
        yield from ((obstacle.line, "Python") for obstacle in loop.obstacles)


def _listings_of(file: str, marks: dict[int, set[int | str]], report: Report) -> Iterator[Listing]:
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except SyntaxError:  # A notebook cell, or a file that was edited since it was imported.
        nodes = []
    spans = _spans(nodes, set(marks))
    for statement in filter(None, map(_own_lines, nodes)):
        found = set[int | str]().union(*(marks.get(number, ()) for number in statement))
        line = Line(file, statement.start)
        around = [loop for loop in report.loops if loop.holds(line)]
        if around and not found:
            is_native = max(around, key=lambda loop: loop.line.number).is_whole
            found = {"native" if is_native else "Python"}
        marks |= dict.fromkeys(statement, found)

    def row(number: int) -> Row:
        found = marks.get(number, set())
        kernels = tuple(sorted(mark for mark in found if isinstance(mark, int)))
        labels = [mark for mark in _LABELS if mark in found]
        # A library call in a compiled loop is a step into Python.
        labels = ["library"] if labels == ["library", "Python"] else labels
        return Row(number, linecache.getline(file, number).rstrip(), kernels, tuple(labels))

    return (Listing(os.path.basename(file), tuple(map(row, span))) for span in spans)


def _own_lines(node: ast.AST) -> range | None:
    """All of a simple statement's, or those of the head of one that has a body."""
    if not isinstance(node, ast.stmt) or isinstance(node, ast.FunctionDef | ast.ClassDef):
        return None
    heads = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
    last = heads if hasattr(node, "body") or isinstance(node, ast.Match) else [node]
    return range(node.lineno, max([node.lineno, *(part.end_lineno or 0 for part in last)]) + 1)


def _spans(nodes: list[ast.AST], numbers: set[int]) -> list[range]:
    """The lines of the innermost function around each of `numbers`, in order and once each."""
    functions = [
        range(node.lineno, (node.end_lineno or node.lineno) + 1)
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.Lambda)
    ]
    spans = {
        min((span for span in functions if n in span), key=len, default=range(n, n + 1))
        for n in numbers
    }
    outermost = [a for a in spans if not any(a != b and a[0] in b and a[-1] in b for b in spans)]
    return sorted(outermost, key=lambda span: span.start)
