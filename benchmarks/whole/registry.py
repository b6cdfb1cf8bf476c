"""Collecting the programs of a module, and finding them again in another process."""

import importlib
import sys
from pathlib import Path

import numpy as np

_MODULES = ("solvers", "elements", "hostile", "hostile_filters")
SOURCES = tuple(f"benchmarks.whole.{module}" for module in _MODULES)


class Programs(dict):
    """name -> (group, function, make_arguments), where `make_arguments(rng, toy=False)`."""

    def __init__(self, group: str):
        super().__init__()
        self.group = group

    def add(self, make=lambda rng, *sizes: sizes, *, full: tuple, toy: tuple, name: str = ""):
        """A decorator, for a function whose arguments are `make(rng, *sizes)`."""
        sizes = {False: full, True: toy}

        def make_arguments(rng, toy=False):
            return make(rng, *sizes[toy])

        def register(function):
            self[name or function.__name__] = self.group, function, make_arguments
            return function

        return register


class Program:
    """An entry of `PROGRAMS` in a source, which is a module's name or a file's path."""

    def __init__(self, source: str, name: str):
        self.source, self.name = source, name
        self.group, self.function, self._make_arguments = _entries(source)[name]

    def arguments(self, toy: bool) -> tuple:
        rng = np.random.default_rng(0)
        return self._make_arguments(rng, toy=True) if toy else self._make_arguments(rng)


def programs_in(*sources: str) -> list[Program]:
    return [Program(source, name) for source in sources for name in _entries(source)]


def _entries(source: str) -> dict:
    if source.endswith(".py"):
        folder, source = str(Path(source).parent), Path(source).stem
        if folder not in sys.path:
            sys.path.insert(0, folder)
    return importlib.import_module(source).PROGRAMS
