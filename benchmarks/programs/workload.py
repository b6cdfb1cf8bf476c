"""A NumPy function together with the arguments to run it on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

Size = Literal["toy", "cpu", "gpu"]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Workload:
    """A function of random arrays, at three sizes.

    No tile divides the toy extents. At the CPU size NumPy takes a second or less, and at the
    GPU size the largest array is at least ten times an H100's L2 cache.
    """

    function: Callable[..., Any]
    toy: Shape
    cpu: Shape
    gpu: Shape
    argument_shapes: Callable[..., list[Shape]] = lambda *extents: [extents]
    dtype: type = np.float32
    levels: int = 256  # integer arrays hold 0 .. levels - 1

    @property
    def name(self) -> str:
        return self.function.__name__

    def shapes(self, size: Size) -> list[Shape]:
        return self.argument_shapes(*getattr(self, size))

    def inputs(self, size: Size) -> tuple[np.ndarray, ...]:
        """Fresh arguments, with the same values on every call."""
        rng = np.random.default_rng(0)
        return tuple(self._draw(rng, shape) for shape in self.shapes(size))

    def blank_inputs(self, size: Size) -> tuple[np.ndarray, ...]:
        """Arguments for `explain`: zeros, which take no memory until they are touched."""
        return tuple(np.zeros(shape, self.dtype) for shape in self.shapes(size))

    def _draw(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        if np.issubdtype(self.dtype, np.integer):
            return rng.integers(self.levels, size=shape, dtype=self.dtype)
        values = rng.random(shape, self.dtype)
        values *= 2
        values -= 1
        return values


@dataclass(frozen=True)
class Problem:
    """A function whose arguments must make physical sense, so a function of its own makes them."""

    name: str
    function: Callable[..., Any]
    make: Callable[..., tuple[Any, ...]]
    toy: tuple[Any, ...]
    cpu: tuple[Any, ...]
    options: dict[str, Any] = field(default_factory=dict)  # keyword arguments

    def inputs(self, size: Literal["toy", "cpu"]) -> tuple[Any, ...]:
        """Fresh arguments, with the same values on every call."""
        return self.make(*getattr(self, size))


def on_random_field(function, toy, cpu) -> Problem:
    """The problem `function(field, parameter)`. Each size is (the field's shape, the parameter)."""

    def make(shape, parameter):
        return np.random.default_rng(0).random(shape), parameter

    return Problem(function.__name__, function, make, toy, cpu)


def by_name(*programs):
    return {program.name: program for program in programs}
