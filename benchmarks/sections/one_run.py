"""Whole programs that are run once, in a new process."""

from benchmarks.options import Options
from benchmarks.report import Table
from benchmarks.whole import speed
from benchmarks.whole.contenders import PEERS
from benchmarks.whole.registry import Program
from benchmarks.whole.runs import Runner


def table(title: str, programs: dict[str, Program], options: Options) -> Table:
    peers = [peer for peer in PEERS if peer == "numba" or peer in options.peers]
    chosen = list(options.chosen(programs).values())
    return speed.table(title, chosen, peers, Runner(toy=options.size == "toy"))
