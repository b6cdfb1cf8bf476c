"""Drawing the bar charts."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from benchmarks.race import Absent
from benchmarks.report import Bars

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {
    "fusejit": "#d55e00",
    "jax": "#0072b2",
    "torch": "#56b4e9",
    "halide": "#009e73",
    "cupy": "#999999",
    "cupy.fuse": "#009e73",
}


def draw(charts: Sequence[Bars], caption: str) -> Figure:
    figure = Figure(figsize=(11, 0.4 + 3.4 * len(charts)), layout="constrained")
    panels = figure.subplots(len(charts), squeeze=False)[:, 0]
    for axes, chart in zip(panels, charts, strict=True):
        _draw_bars(axes, chart)
    figure.supxlabel(caption, fontsize=8, color="dimgray", wrap=True)
    return figure


def _draw_bars(axes, chart: Bars) -> None:
    contenders = list(next(iter(chart.figures.values())))
    width = 0.84 / len(contenders)
    for rank, name in enumerate(contenders):
        offset = (rank - (len(contenders) - 1) / 2) * width
        heights = {
            position + offset: figures[name]
            for position, figures in enumerate(chart.figures.values())
            if not isinstance(figures[name], Absent)
        }
        if heights:
            bars = axes.bar(*zip(*heights.items(), strict=True), width, color=COLOURS[name])
            bars.set_label(name)
            axes.bar_label(bars, fmt=lambda x: f"{x:.0f}" if x >= 10 else f"{x:.1f}", fontsize=7)
    axes.set_xticks(range(len(chart.figures)), [n.replace("_", "\n") for n in chart.figures])
    axes.set_title(chart.title, loc="left")
    axes.margins(x=0.01, y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=len(contenders), loc="lower right", bbox_to_anchor=(1, 0.98))
