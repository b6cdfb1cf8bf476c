"""Tells when watching some code is leading nowhere, so that it can run as its own bytecode."""


class Progress:
    """Counts the times that a region ran or was worth waiting for, and that a loop was long.

    It also counts the `calls` of fused functions.
    """

    count = long_loops = calls = 0


class Trial:
    """Tells when watching some code has gone on for too long with nothing to show."""

    def __init__(self, length: int) -> None:
        self._left = self._length = length
        self._progress = Progress.count

    def has_failed(self) -> bool:
        self._left -= 1
        if self._left > 0:
            return False
        if self._progress != Progress.count:
            self._progress, self._left = Progress.count, self._length
        return self._left <= 0
