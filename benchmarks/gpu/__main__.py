"""Time fusejit on a GPU beside CuPy, JAX, PyTorch and a device copy, checking every result."""

import argparse
import os
import sys
from pathlib import Path

from benchmarks import saving
from benchmarks.gpu.devices import Cuda, Host
from benchmarks.gpu.measure import PEERS, measure, warm_call
from benchmarks.gpu.tables import aims_table, times_table
from benchmarks.programs import CORE
from benchmarks.race import progress


def parse(argv) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(CORE)} (default: all)")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--dry-run", action="store_true", help="try the harness without a GPU")
    parser.add_argument("--output", type=Path, default=Path("output"), help="folder for results")
    arguments = parser.parse_args(argv)
    for name in arguments.names:
        if name not in CORE:
            parser.error(f"no workload is named {name!r}. Choose from {', '.join(CORE)}.")
    return arguments


def main(argv=None) -> int:
    arguments = parse(argv)
    try:
        device = Host() if arguments.dry_run else Cuda()
    except (ImportError, RuntimeError) as error:
        sys.exit(f"This needs CuPy and a GPU ({error}). Without them, try --dry-run.")

    packages = ["numpy", "numba", "numba-cuda", "jax", "torch"]
    machine = f"{device.description}. {saving.describe_machine(packages)}"
    print(machine, end="\n\n", flush=True)
    names, results = arguments.names or list(CORE), {}
    for count, name in enumerate(names, 1):
        progress(f"{name} ({count} of {len(names)})")
        results[name] = measure(CORE[name], device, arguments.peers)
    tables = [times_table(results, arguments.peers), aims_table(results, warm_call(device))]
    print(*tables, sep="\n")
    saving.save(arguments.output / "gpu-benchmarks", machine, tables)
    return int(any(table.failed for table in tables))


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would take 75% of the memory
    sys.exit(main())
