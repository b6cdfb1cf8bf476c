"""Checks the status of a CUDA driver call, and whether the caller is capturing a graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cuda.bindings import driver

from fusejit.errors import FusejitError

DEFAULT_STREAM = 0


class DeviceMemoryError(FusejitError, MemoryError):
    """The GPU has no room for an array."""


def checked(outcome: tuple[Any, ...]) -> Any:
    """The result of a driver function, which returns its status first."""
    if status := outcome[0]:
        kind = DeviceMemoryError if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else FusejitError
        raise kind(f"the CUDA driver reports {status.name}")
    return outcome[-1]


def is_capturing(stream: int) -> bool:
    """Whether work on the stream goes into a graph, and is not run."""
    return stream != DEFAULT_STREAM and bool(checked(driver.cuStreamIsCapturing(stream)))


@contextmanager
def outside_captures() -> Iterator[None]:
    """Within this, allocating or waiting for another stream does not spoil a capture."""
    relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    before = checked(driver.cuThreadExchangeStreamCaptureMode(relaxed))
    try:
        yield
    finally:
        driver.cuThreadExchangeStreamCaptureMode(before)
