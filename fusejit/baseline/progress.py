"""Tells when watching some code is leading nowhere, so that it can run as its own bytecode."""


class Progress:
    """Counters for the whole process. Only whether one has changed is ever asked."""

    # The times that a region ran or was worth waiting for, and those that one ran.
    count = runs = 0
    # The loops that started and were long, and the calls of fused functions.
    long_loops = calls = 0


class Trial:
    """It fails once it has been asked `length` times with no progress in between."""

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
