"""The table of speed-ups over NumPy: with an empty cache, with a warm one, and on a repeat call."""

from collections.abc import Sequence
from statistics import geometric_mean

from benchmarks.race import Absent, progress
from benchmarks.report import Table, show
from benchmarks.whole.registry import Program
from benchmarks.whole.runs import NoTime, Run, Runner

CALLS = ("cold", "warm", "repeat")
# NumPy's first call stands for its repeats, unless it is short enough for warming up to matter.
SHORT_SECONDS = 0.5
LONGEST_CAUSE = 200
METHOD = (
    "Speed-ups over NumPy. Cold and warm are one call in a new process, with importing and "
    "decorating counted: cold has an empty cache, and warm has what the cold run left. Repeat is "
    "the fastest later call. A mean covers only the programs that its contender ran correctly."
)


def table(title: str, programs: Sequence[Program], peers: Sequence[str], runner: Runner) -> Table:
    contenders = ["fusejit", *peers]
    speedups: dict[str, list[list[float]]] = {contender: [] for contender in contenders}
    rows, causes = [], []
    for program in programs:
        plain = runner.plain(program, repeat_under=SHORT_SECONDS)
        row = [program.name, show(plain.first, "ms")]
        for contender in contenders:
            try:
                figures = _speedups(plain, *runner.cold_and_warm(program, contender, plain))
            except NoTime as absence:
                row += [Absent.FAILED if contender == "fusejit" else absence.verdict, "", ""]
                if absence.verdict is not Absent.MISSING:
                    cause = str(absence)[:LONGEST_CAUSE].replace("`", "'")
                    causes.append(f"- {contender} on {program.name}: `{cause}`")
            else:
                speedups[contender].append(figures)
                row += [show(figure, "x") for figure in figures]
        progress("  ".join(filter(None, row)))
        rows.append(row)

    means, counts = ["Geometric mean", ""], ["Programs run", str(len(programs))]
    for figures in speedups.values():
        columns = zip(*figures, strict=True)
        means += [show(geometric_mean(column), "x") for column in columns] or ["", "", ""]
        counts += [str(len(figures))] * len(CALLS)
    header = ["Program", "NumPy time", *(f"{name} {call}" for name in contenders for call in CALLS)]
    notes = [METHOD, "\n".join(causes)] if causes else [METHOD]
    return Table(title, header, [*rows, means, counts], notes)


def _speedups(plain: Run, cold: Run, warm: Run) -> list[float]:
    plain_repeat = min([plain.first, *plain.repeats])
    return [plain.first / cold.first, plain.first / warm.first, plain_repeat / min(warm.repeats)]
