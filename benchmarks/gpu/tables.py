"""The GPU figures, by workload and against their aims."""

from benchmarks.gpu.measure import Result
from benchmarks.programs import STENCILS
from benchmarks.programs.core import JACOBI_STEPS
from benchmarks.race import Absent
from benchmarks.report import Bars, Figure, Table, mean_ratio, ratio, show


def times_table(results: dict[str, Result], peer_names) -> Table:
    compilers = ("fusejit", *peer_names)
    shares = {name: {c: _share(result, c) for c in compilers} for name, result in results.items()}
    rows = [
        [
            name,
            *(show(result.times[contender], "ms") for contender in ("copy", *compilers)),
            show(shares[name]["fusejit"], "%"),
            show(_lead(result), "x"),
            show(result.extra_memory, "%"),
        ]
        for name, result in results.items()
    ]
    header = ["Workload", "copy", *compilers, "Share of copy", "Lead", "Extra memory"]
    note = (
        "The copy moves as many bytes as the arguments and results hold, which is the least that "
        "must move. The lead is the fastest peer's time over fusejit's. Extra memory is what a "
        "call takes beyond its results, as a share of the largest argument."
    )
    percentages = {
        name: {compiler: ratio(share, 0.01) for compiler, share in row.items()}
        for name, row in shares.items()
    }
    chart = Bars("Share of copy bandwidth (%)", percentages)
    return Table("The core workloads on device arrays", header, rows, [note], [chart])


def aims_table(results: dict[str, Result], warm_call: Figure) -> Table:
    one_pass = [result for name, result in results.items() if name != "jacobi"]
    stencils = [
        {"fusejit": result.times["fusejit"], "peer": result.best_peer}
        for name, result in results.items()
        if name in (*STENCILS, "jacobi")
    ]
    rows = [
        [
            "Smallest lead over the fastest peer",
            "1x",
            show(_least(map(_lead, results.values())), "x"),
        ]
    ]
    if stencils:
        lead = mean_ratio(stencils, "peer", "fusejit")
        rows.append(["Lead on the stencils, geometric mean", "1.5x", show(lead, "x")])
    if one_pass:
        share = _least(_share(result, "fusejit") for result in one_pass)
        rows.append(["Smallest share of copy bandwidth, jacobi aside", "90%", show(share, "%")])
    if jacobi := results.get("jacobi"):
        gain = ratio(_share(jacobi, "fusejit"), 1 / JACOBI_STEPS)
        rows.append([f"jacobi against {JACOBI_STEPS} passes at copy speed", "3x", show(gain, "x")])
    rows.append(["Host time of a warm call", "15 µs", show(warm_call, "µs")])
    return Table("Aims", ["Measure", "Aim", "Measured"], rows)


def _share(result: Result, compiler: str) -> Figure:
    return ratio(result.times["copy"], result.times[compiler])


def _lead(result: Result) -> Figure:
    return ratio(result.best_peer, result.times["fusejit"])


def _least(figures) -> Figure:
    """The smallest figure, or the reason why one of them is absent."""
    return min(figures, key=lambda figure: -1.0 if isinstance(figure, Absent) else figure)
