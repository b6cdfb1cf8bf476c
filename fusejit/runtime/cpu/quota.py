"""The CPU time that a container allows, which Linux keeps in control groups."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath


@cache
def cores_allowed(root: Path = Path("/")) -> float:
    """Infinite where there is no limit. More threads than this would be stopped in mid-task."""
    least = math.inf
    with suppress(OSError):
        for files in _limit_files(root):
            # No limit is written as "max" or as -1.
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                least = min(least, math.ceil(quota / period) if quota > 0 else least)
    return least


def _limit_files(root: Path) -> Iterator[list[Path]]:
    """For this process's group and each around it, what holds the quota and then the period."""
    for line in (root / "proc/self/cgroup").read_text(errors="replace").splitlines():
        _, controllers, group = line.split(":", 2)
        own = PurePosixPath(group.lstrip("/"))
        for path in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / controllers / path
            if not controllers:
                yield [folder / "cpu.max"]
            elif "cpu" in controllers.split(","):
                yield [folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"]
