"""The state of fusejit's own source files."""

import hashlib
import os
import time
from collections.abc import Iterator

from fusejit.runtime import IMPORTED_AT

_PACKAGE = os.path.dirname(os.path.dirname(__file__))

# Some file systems cannot tell the times of two edits that are this close.
_TICK = 2 * 10**9


class Sources:
    """One look at the files' sizes and times, which is much quicker than reading them."""

    def __init__(self) -> None:
        self._files = sorted(_files(_PACKAGE))
        now = time.time_ns()
        past = (max(t for t in (0, *times) if t <= now) for _, _, *times in self._files)
        latest = max(past, default=0)
        self.edited_since_import = latest > IMPORTED_AT
        self.stamp_is_reliable = latest < now - _TICK

    def stamp(self) -> str:
        return repr(self._files)

    def digest(self) -> bytes:
        """The same for any copy of the same source."""
        digest = hashlib.sha256()
        for path, size, *_ in self._files:
            with open(path, "rb", buffering=0) as file:
                digest.update(os.fsencode(f"{path[len(_PACKAGE) :]} {size}\n") + file.read())
        return digest.digest()


def _files(folder: str) -> Iterator[tuple[str, int, int, int]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py") and not entry.name.startswith("."):
                status = entry.stat()
                yield entry.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            elif entry.name != "__pycache__" and entry.is_dir():
                yield from _files(entry.path)
