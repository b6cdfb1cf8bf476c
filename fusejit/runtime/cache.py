"""Compiled code on disk: one write-once file for each key, private to the user.

Entries appear by renaming and carry a checksum, so no reader needs a lock and none can be given
a partial or damaged one. A cache that cannot be used is skipped. Every key is taken
together with the installation, so that nothing outlives an edit or an upgrade.
"""

import hashlib
import os
import stat
import sys
import tempfile
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from fusejit.runtime.installation import Sources

MOST_BYTES = 256 << 20

_SUFFIX = ".fusejit"
_CHECKSUM_BYTES = hashlib.sha256().digest_size

# For each folder, how much more this process may write before it measures the folder again.
_allowances: dict[Path, int] = {}
_withheld: list[tuple[str, bytes]] | None = None


def folder() -> Path:
    if chosen := os.environ.get("FUSEJIT_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "fusejit")


def load(key: str) -> bytes | None:
    prefix = installation()
    return None if prefix is None else _read(_path(prefix + key))


def store(key: str, data: bytes) -> None:
    if _withheld is not None:
        _withheld.append((key, data))
        return
    prefix = installation()
    with suppress(OSError):
        if prefix is not None and not _was_edited(len(sys.modules)):
            _write(_path(prefix + key), data)


def withhold() -> list[tuple[str, bytes]]:
    """From now on this process writes nothing, and its entries go in the list that is returned."""
    global _withheld
    _withheld = []
    return _withheld


@lru_cache(maxsize=1)
def _was_edited(modules: int) -> bool:
    """An edit reaches this process only through an import, so each count of modules looks once."""
    return Sources().edited_since_import


@cache
def installation() -> str | None:
    """Identifies fusejit, Python and NumPy. None if the files have changed since their import."""
    try:
        sources = Sources()
        if sources.edited_since_import:
            return None
        # The digest is kept under the files' sizes and times, so few processes read the files.
        shortcut = _path(sources.stamp())
        if (digest := _read(shortcut)) is None:
            digest = sources.digest()
            if sources.stamp_is_reliable and _withheld is None:
                _write(shortcut, digest)
    except OSError:
        return None
    python = f"{sys.implementation.cache_tag} {object.__basicsize__} {tuple.__basicsize__}"
    return f"{digest.hex()} {python} numpy=={np.__version__}\n"


def _read(path: Path) -> bytes | None:
    try:
        with open(path, "rb") as file:
            if not _is_private(os.fstat(file.fileno())):
                return None
            checksum, data = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if checksum != _checksum(path, data):
        return None
    with suppress(OSError):
        os.utime(path)  # The entries used least recently are dropped first.
    return data


def _write(path: Path, data: bytes) -> None:
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _make_room(path.parent, _CHECKSUM_BYTES + len(data))
        descriptor, draft = tempfile.mkstemp(_SUFFIX, "draft-", path.parent)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(path, data) + data)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)


def usage() -> tuple[int, int]:
    """The number of entries, and their bytes."""
    sizes = [status.st_size for _, status in _entries()]
    return len(sizes), sum(sizes)


def clear() -> None:
    """Deletes the entries, and nothing else that the folder holds."""
    for path, _ in _entries():
        with suppress(OSError):
            path.unlink()


def _path(key: str) -> Path:
    return folder() / (hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest() + _SUFFIX)


def _checksum(path: Path, data: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + data).digest()


def _is_private(status: os.stat_result) -> bool:
    """Entries are machine code, so one that another user could have written is never run."""
    if os.name != "posix":
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _entries() -> list[tuple[Path, os.stat_result]]:
    entries = []
    with suppress(OSError):
        for path in folder().glob(f"*{_SUFFIX}"):
            with suppress(OSError):
                entries.append((path, path.stat()))
    return entries


def _make_room(place: Path, size: int) -> None:
    if _allowances.get(place, 0) < size:
        _allowances[place] = max(size, MOST_BYTES // 16)
        room = MOST_BYTES - _allowances[place]
        for path, status in sorted(_entries(), key=lambda entry: -entry[1].st_mtime_ns):
            room -= status.st_size
            if room < 0:
                with suppress(OSError):
                    path.unlink()
    _allowances[place] -= size
