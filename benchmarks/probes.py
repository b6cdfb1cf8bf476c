"""Measuring a single call: its time, its memory, and either in a process of its own."""

import os
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any
from unittest import mock

from benchmarks.results import new_bytes


def in_new_process(function, *arguments, **environment: str):
    """Call `function` in a new interpreter that starts with these environment variables."""
    with (
        mock.patch.dict(os.environ, environment),
        ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool,
    ):
        return pool.submit(function, *arguments).result()


def seconds(function, *arguments) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def traced(function, *arguments) -> tuple[Any, int]:
    """A call's result, and the most bytes that it held at once."""
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def extra_bytes(function, *arguments) -> int:
    """A call's peak memory, less its results."""
    result, peak = traced(function, *arguments)
    return peak - new_bytes(result, arguments)
