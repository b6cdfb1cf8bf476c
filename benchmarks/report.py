"""Tables of figures, as Markdown that also reads well in a terminal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.race import Absent, Times

Figure = float | Absent
_UNITS = {"s": 1, "ms": 1e3, "µs": 1e6, "KiB": 2**-10, "MiB": 2**-20, "x": 1, "%": 100}


@dataclass(frozen=True)
class Bars:
    """A bar chart: for each program, a figure for each contender."""

    title: str
    figures: dict[str, dict[str, Figure]]


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    charts: Sequence[Bars] = ()

    @property
    def failed(self) -> bool:
        return any(Absent.FAILED in row for row in self.rows)

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

        def line(cells):
            padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
            return f"| {' | '.join(padded)} |"

        grid = "\n".join(map(line, [self.header, rule, *self.rows]))
        return "\n\n".join([f"## {self.title}", grid, *self.notes]) + "\n"


def ratio(numerator: Figure, denominator: Figure) -> Figure:
    for figure in (denominator, numerator):
        if isinstance(figure, Absent):
            return figure
    return numerator / denominator


def mean_ratio(races: Iterable[Times], numerator: str, denominator: str) -> Figure:
    """The geometric mean, unless a figure is absent: a mean of the rest would mislead."""
    ratios = [ratio(times[numerator], times[denominator]) for times in races]
    absences = [figure for figure in ratios if isinstance(figure, Absent)]
    return absences[0] if absences else geometric_mean(ratios)


def show(figure: Figure, unit: str) -> str:
    """Seconds, bytes or a ratio in the given unit, to about three digits."""
    if isinstance(figure, Absent):
        return figure
    value = figure * _UNITS[unit]
    decimals = 0 if abs(value) >= 100 or unit == "%" else 1 if abs(value) >= 10 else 2
    return f"{value:.{decimals}f}{'' if unit in 'x%' else ' '}{unit}"
