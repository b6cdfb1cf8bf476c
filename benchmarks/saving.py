"""A run's tables and charts as files, under a line that describes the machine."""

import os
import platform
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

import fusejit
from benchmarks.race import progress
from benchmarks.report import Table


def describe_machine(packages: Iterable[str]) -> str:
    versions = [f"Python {platform.python_version()}", f"fusejit {fusejit.__version__}"]
    for package in packages:
        try:
            versions.append(f"{package} {metadata.version(package)}")
        except metadata.PackageNotFoundError:
            versions.append(f"{package} missing")
    return f"{_processor()}, {os.cpu_count()} cores, {platform.system()}. {', '.join(versions)}."


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def save(stem: Path, machine: str, tables: Sequence[Table]) -> None:
    """Write the tables to `stem`.md and their charts to `stem`.png."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    markdown, picture = stem.with_suffix(".md"), stem.with_suffix(".png")
    markdown.write_text("\n".join([machine + "\n", *map(str, tables)]), encoding="utf-8")
    progress(f"wrote {markdown}")
    charts = [chart for table in tables for chart in table.charts]
    if not charts:
        return
    try:
        from benchmarks.plot import draw
    except ModuleNotFoundError as error:
        progress(f"no plot, since {error.name} is not installed")
    else:
        draw(charts, machine).savefig(picture, dpi=110)
        progress(f"wrote {picture}")
