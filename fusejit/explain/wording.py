"""How the text and the page word a plan's figures."""

from collections.abc import Iterable

from fusejit.explain.report import KernelUse, Report
from fusejit.lower.buffers import Buffer


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("ch") else "s")
    return f"{count:,} {noun if count == 1 else plural}" if count else f"no {plural}"


def byte_count(count: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024 or unit == "TiB":
            break
        count /= 1024
    return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.1f} {unit}"


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3)):
        if seconds * scale >= 0.9995:
            return f"{seconds * scale:.{2 if seconds * scale < 10 else 0}f} {unit}"
    return f"{seconds * 1e6:.0f} us"


def box(extents: Iterable[int]) -> str:
    return " x ".join(map(str, extents)) or "scalar"


def halo(buffer: Buffer) -> str:
    if not any(before or after for before, after in buffer.halo):
        return ""
    return "halo " + ", ".join(f"{before}+{after}" for before, after in buffer.halo)


def headline(report: Report) -> str:
    parts = [counted(len(report.running_kernels), "kernel")]
    if report.loops:
        compiled = sum(loop.is_compiled for loop in report.loops)
        parts.append(f"{compiled} of {counted(len(report.loops), 'loop')} compiled")
    return ", ".join([*parts, counted(len(report.library_calls), "library call")])


def traffic(report: Report) -> str:
    fused, unfused = report.fused_bytes, report.numpy_bytes
    trip = ", with one trip of each loop" * any(use.is_in_loop for use in report.kernels)
    saved = f" ({unfused / fused:.1f}x less)" if unfused > fused > 0 else ""
    return f"{byte_count(fused)}, against {byte_count(unfused)} in NumPy{saved}{trip}"


def launch(use: KernelUse) -> str:
    code = use.code
    if code.target == "cpu":
        parts = [counted(code.grid[0], "task")]
    else:
        parts = [f"grid {box(code.grid)}", f"block {box(code.block)}"]
        if code.shared_bytes:
            parts.append(f"{byte_count(code.shared_bytes)} shared")
    if use.first_call is None:
        return "not run without backend='cpu'"
    parts.append(counted(use.launches, "launch") + " in a compiled loop" * use.is_in_loop)
    return ", ".join([*parts, *[f"by call {use.first_call:,}"] * (use.first_call > 1)])
