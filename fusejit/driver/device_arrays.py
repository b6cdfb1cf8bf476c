"""Puts NumPy mirrors in place of the device arrays that a call can reach, and takes them out."""

from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

import numpy as np

from fusejit.driver.host_values import HOST_VALUES
from fusejit.forking import fork_safe_lock
from fusejit.frontend.code.packages import home_package
from fusejit.frontend.tape.memory import HOST
from fusejit.interop.reach import Walk
from fusejit.runtime.cuda.foreign import Foreign, Unusable, describe
from fusejit.runtime.cuda.mirrors import Mirrors
from fusejit.scalars import DTYPES

# What to do with mirrors in place: given the function, its arguments and the mirrors.
Action = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any], Mirrors], Any]

# A mirror is good only for its own call, so calls that put them in shared objects take turns.
_sharing = fork_safe_lock()


class ReachedArrays:
    """The arrays among a call's arguments or, if it is `deep`, in all that the call can reach."""

    def __init__(self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any], deep: bool) -> None:
        self._fn, self._args, self._kwargs, self._deep = fn, args, kwargs, deep
        self._package = home_package(fn)
        self._on_device: dict[int, Foreign] = {}
        self._on_host: dict[int, Any] = {}
        self._unusable: dict[int, str] = {}
        self._sightings = 0
        if deep:
            with _sharing:
                self._walk(self._note, [fn, args, dict(kwargs)])
        else:
            for value in self._arguments:
                self._note(value, "")

    @property
    def has_device_arrays(self) -> bool:
        return bool(self._on_device)

    @property
    def is_complete(self) -> bool:
        """Whether no argument can hold further arrays."""
        return all(isinstance(v, HOST_VALUES) or id(v) in self._on_device for v in self._arguments)

    @property
    def has_some_beyond_arguments(self) -> bool:
        return self._sightings > sum(id(value) in self._on_device for value in self._arguments)

    @property
    def unusable_argument(self) -> str | None:
        """Why kernels cannot take one of the arguments."""
        return next(filter(None, (self._unusable.get(id(v)) for v in self._arguments)), None)

    @property
    def _arguments(self) -> tuple[Any, ...]:
        return (*self._args, *self._kwargs.values())

    def run(self, action: Action) -> Any:
        """The action's result, in which new arrays are device arrays if any given one is."""
        try:
            return self._run(action)
        except Exception as error:
            for reason in set(self._unusable.values()):
                error.add_note(f"fusejit left a device array to its own library: {reason}.")
            raise

    def _run(self, action: Action) -> Any:
        if not self._on_device:
            mirrors = Mirrors([])
            with closing(mirrors.residency):
                return action(self._fn, self._args, self._kwargs, mirrors)
        if not self.has_some_beyond_arguments:
            return self._run_on_mirrors(action, [])
        with _sharing:
            return self._run_on_mirrors(action, [self._fn])

    def _note(self, value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            root = HOST.root(value)
            self._on_host[id(root)] = root
        elif isinstance(found := self._on_device.get(id(value)) or describe(value), Unusable):
            self._unusable[id(value)] = found.reason
        elif found:
            self._on_device[id(value)] = found
            self._sightings += 1
        return value

    def _walk(self, replace: Callable[[Any, str], Any], values: Iterable[Any]) -> list[Any]:
        return Walk(replace, self._package).through(*values)

    def _run_on_mirrors(self, action: Action, roots: list[Any]) -> Any:
        """The arrays that only the call held are gone by the end, so they are not copied back."""
        mirrors = Mirrors(list(self._on_device.values()), are_shared=bool(roots))
        outcome: list[Any] = []
        with closing(mirrors.residency):
            inward = [self._args, dict(self._kwargs), *roots]
            args, kwargs, *_ = self._walk(lambda v, _: mirrors.arrays.get(id(v), v), inward)
            try:
                outcome.append(action(self._fn, args, kwargs, mirrors))
            finally:
                reach = [args, kwargs, self._fn] if self._deep else []
                self._walk(self._restorer(mirrors), [outcome, *reach])
                del args, kwargs, reach, inward
                mirrors.close()
        return outcome[0]

    def _restorer(self, mirrors: Mirrors) -> Callable[[Any, str], Any]:
        # Each array is kept with its counterpart, so that its identity is not reused.
        known = {id(m): (m, self._on_device[key].array) for key, m in mirrors.arrays.items()}

        def restore(value: Any, name: str) -> Any:
            if type(value) is not np.ndarray or value.dtype not in DTYPES:
                return value
            if id(value) not in known:
                is_new = id(HOST.root(value)) not in self._on_host
                known[id(value)] = value, mirrors.export(value) if is_new else value
            return known[id(value)][1]

        return restore
