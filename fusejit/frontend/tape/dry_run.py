"""Lets a function run for `explain`: on copies, and with NumPy only when a value is needed."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fusejit.frontend.tape.memory import HOST
from fusejit.frontend.tape.overlap import twins
from fusejit.frontend.tape.segment import Segment


class DryRun:
    def __init__(self) -> None:
        self._deferred: list[Callable[[], object]] = []
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._others: dict[int, tuple[Any, Any]] = {}

    def stand_in(self, array: Any) -> Any:
        """An array laid out like `array`, and overlapping like it, that `catch_up` fills."""
        if not isinstance(array, np.ndarray):
            return array
        root = HOST.root(array)
        if id(root) not in self._copies:
            self._copies[id(root)] = root, self._copy(root)
        offset = HOST.address(array) - HOST.address(root)
        return HOST.view(self._copies[id(root)][1], HOST.form_of(array), offset)

    def copy_of(self, array: Any) -> Any:
        """A copy of an array of a kind that is not recorded, or the array if it is such a copy."""
        if id(array) not in self._others:
            twin = copy.deepcopy(array)
            self._others[id(array)] = self._others[id(twin)] = array, twin
        return self._others[id(array)][1]

    def defer(self, segment: Segment) -> None:
        self._deferred.append(segment.evaluate)

    def catch_up(self) -> None:
        jobs, self._deferred = self._deferred[::-1], []
        while jobs:
            jobs.pop()()

    def _copy(self, root: Any) -> Any:
        # Untouched pages cost nothing, so this is free until it is filled.
        (twin,) = twins([root])
        self._deferred.append(partial(np.copyto, twin, root))
        return twin
