"""`make audit`: prints the evidence for each workload and example."""

import argparse

from benchmarks.audit.programs import audit
from benchmarks.programs import WORKLOADS
from benchmarks.programs.solvers import EXAMPLES
from benchmarks.race import progress
from benchmarks.report import Table

HEADER = (
    "Program",
    "Kernel",
    "Registers",
    "Spills + stack",
    "Shared KB",
    "Occupancy",
    "SASS / output",
    "Sectors / request",
    "Sector use",
    "Bank passes",
    "Traffic / least",
)


def rows(name):
    progress(f"auditing {name}")
    if name in WORKLOADS:
        result = audit(WORKLOADS[name].function, WORKLOADS[name].blank_inputs("cpu"))
    else:
        result = audit(EXAMPLES[name].function, EXAMPLES[name].inputs("cpu"))
    for number, kernel in enumerate(result.kernels, start=1):
        machine, accesses = kernel.machine, kernel.accesses
        yield (
            name if number == 1 else "",
            f"{number} of {len(result.kernels)}",
            str(machine.registers),
            str(machine.spill_bytes + machine.stack_bytes),
            f"{kernel.code.shared_bytes / 1024:.1f}",
            f"{machine.occupancy:.0%}",
            f"{kernel.instructions_per_output:.0f}",
            f"{accesses.sectors_per_request:.1f}" if accesses.sector_use else "",
            f"{accesses.sector_use:.0%}" if accesses.sector_use else "",
            f"{accesses.bank_passes:.2f}",
            f"{result.traffic:.2f}" if number == 1 else "",
        )


def main():
    known = [*WORKLOADS, *EXAMPLES]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.audit", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no program is called {unknown[0]!r}")
    print(Table("Audit for sm_90", HEADER, [row for name in names for row in rows(name)]))


if __name__ == "__main__":
    main()
