"""Finds out whether a GPU can be used, without the second that importing `numba.cuda` takes."""

import ctypes
import sys
from functools import cache

from fusejit.errors import FusejitError
from fusejit.forking import on_fork
from fusejit.schedule.gpu_limits import Card

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
# Of `CUdevice_attribute`: the two parts of the compute capability, and the rest of a `Card`.
_CAPABILITY = (75, 76)
_LIMITS = (16, 39, 12, 97)


@cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(_DRIVER)
    except OSError:
        return None


def has_driver() -> bool:
    return _driver() is not None


def is_driver_in_use() -> bool:
    """Whether anything in this process has started the driver, which can take a second."""
    driver = _driver()
    return driver is not None and not driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int()))


@cache
def gpu_obstacle() -> str | None:
    """Why no GPU can be used, or None if one can."""
    if (driver := _driver()) is None:
        return f"no NVIDIA driver is installed ({_DRIVER} cannot be loaded)"
    devices = ctypes.c_int(0)
    if status := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(devices)):
        name = ctypes.c_char_p()
        driver.cuGetErrorName(status, ctypes.byref(name))
        return f"the NVIDIA driver answers {(name.value or b'an unknown error').decode()}"
    if not devices.value:
        return "the NVIDIA driver sees no GPU"
    return toolkit_obstacle() or _mismatch(driver)


def _mismatch(driver: ctypes.CDLL) -> str | None:
    """Whether the toolkit makes code that the driver or the first GPU is too old for."""
    from cuda.bindings import nvrtc

    version, (major, minor) = ctypes.c_int(), _attributes(driver, 0, _CAPABILITY)
    driver.cuDriverGetVersion(ctypes.byref(version))
    toolkit = nvrtc.nvrtcVersion()[1]
    if version.value // 1000 < toolkit:
        return (
            f"the NVIDIA driver is for CUDA {version.value // 1000}, and the toolkit is {toolkit}; "
            "pip install 'fusejit[cuda12]' suits a driver for CUDA 12"
        )
    if 10 * major + minor < min(nvrtc.nvrtcGetSupportedArchs()[1]):
        return f"CUDA {toolkit} does not support compute capability {major}.{minor}"
    return None


def _attributes(driver: ctypes.CDLL, gpu: int, attributes: tuple[int, ...]) -> list[int]:
    values = [ctypes.c_int() for _ in attributes]
    for value, attribute in zip(values, attributes, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, gpu)
    return [value.value for value in values]


@cache
def least_card() -> Card:
    """What every GPU here has, so that one plan serves on any of them."""
    driver, count = _driver(), ctypes.c_int()
    assert driver
    driver.cuDeviceGetCount(ctypes.byref(count))
    major, minor = min(_attributes(driver, gpu, _CAPABILITY) for gpu in range(count.value))
    limits = zip(*(_attributes(driver, gpu, _LIMITS) for gpu in range(count.value)), strict=True)
    return Card((major, minor), *map(min, limits))


# The driver refuses a child whose parent has used it.
on_fork(after_in_child=gpu_obstacle.cache_clear)


def require_gpu() -> None:
    if obstacle := gpu_obstacle():
        raise FusejitError(
            f'backend="cuda" needs a GPU, but {obstacle}. Use backend="cpu", or "checker" to run '
            "the GPU's kernels without one."
        )


def numba_obstacle() -> str | None:
    """Why neither a GPU nor its simulator can be used, or None."""
    from importlib.util import find_spec

    if find_spec("numba_cuda") is None:
        return "numba-cuda is not installed; it is made only for Linux and for Windows on x86-64"
    return None


@cache
def toolkit_obstacle() -> str | None:
    """Why kernels cannot be compiled for a GPU, or None if they can."""
    if obstacle := numba_obstacle():
        return obstacle
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    for library in ("nvvm", "nvrtc"):
        try:
            load_nvidia_dynamic_lib(library)
        except DynamicLibNotFoundError:
            return f"the CUDA toolkit's {library} is missing; pip install 'fusejit[cuda]' adds it"
    return None


@cache
def toolkit_version() -> str:
    from cuda.bindings import nvrtc, nvvm

    return f"nvvm {nvvm.version()} {nvvm.ir_version()}, nvrtc {nvrtc.nvrtcVersion()[1:]}"
