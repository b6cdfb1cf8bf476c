"""`python -m fusejit`: what this installation can run on, and the state of its cache."""

import argparse
import os
import platform
import sys
from collections.abc import Iterator
from importlib import metadata

import fusejit
from fusejit.backends import BACKENDS, choose_backend, gpu_obstacle, may_choose_gpu, numba_obstacle
from fusejit.explain import wording
from fusejit.runtime import cache

PACKAGES = ("numpy", "numba", "llvmlite", "numba-cuda", "cuda-toolkit")
VARIABLES = (
    "FUSEJIT_BACKEND",
    "FUSEJIT_CACHE_DIR",
    "FUSEJIT_DISABLE",
    "FUSEJIT_IR",
    "FUSEJIT_PROFILE",
    "NUMBA_CPU_FEATURES",
    "NUMBA_CPU_NAME",
    "NUMBA_ENABLE_CUDASIM",
    "NUMBA_NUM_THREADS",
)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m fusejit", description="Report fusejit's backends, versions and cache."
    )
    parser.add_argument("--clear-cache", action="store_true", help="delete the cache's entries")
    if parser.parse_args().clear_cache:
        cache.clear()
        print(f"Cache: {_cache_state()}")
        return
    try:
        default = choose_backend(None)
    except ValueError as error:
        sys.exit(f"error: {error}")
    print("\n".join(_report(default)))


def _report(default: str) -> Iterator[str]:
    yield f"fusejit {fusejit.__version__} on Python {platform.python_version()}"
    yield "\nBackends"
    for backend in BACKENDS:
        yield f"  {backend:13}{_backend_state(backend)}{' (default)' if backend == default else ''}"
    yield "\nVersions"
    for package in PACKAGES:
        yield f"  {package:13}{_version(package)}"
    yield f"\nCache\n  {_cache_state()}\n  Clear it with: python -m fusejit --clear-cache"
    if settings := [f"  {name}={os.environ[name]}" for name in VARIABLES if name in os.environ]:
        yield "\nEnvironment"
        yield from settings


def _backend_state(backend: str) -> str:
    if backend == "simulator" and (obstacle := numba_obstacle()):
        return obstacle
    if backend == "cuda" and (obstacle := gpu_obstacle()):
        return f"no GPU is used: {obstacle}"
    if backend == "cuda" and may_choose_gpu(None):
        return "available, and used for device arrays and for work that repays the copies"
    return "available"


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _cache_state() -> str:
    files, size = cache.usage()
    return f"{cache.folder()} holds {wording.counted(files, 'file')} ({wording.byte_count(size)})"


if __name__ == "__main__":
    main()
