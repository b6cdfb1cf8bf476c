"""Tells the user's own code from that of Python and of installed packages."""

from __future__ import annotations

import os
import site
import sys
from collections.abc import Mapping
from functools import lru_cache
from types import FunctionType, MethodType, ModuleType
from typing import Any

_INSTALLED = tuple(
    os.path.join(folder, "")
    for folder in (
        os.path.dirname(os.__file__),
        *site.getsitepackages(),
        site.getusersitepackages(),
        os.path.dirname(os.path.dirname(os.path.dirname(__file__))),
    )
)


def is_installed(file: str) -> bool:
    """Whether a source file belongs to Python, to fusejit or to an installed package."""
    return file.startswith((*_INSTALLED, "<frozen"))


def package_of(module_name: object) -> str:
    return str(module_name).partition(".")[0]


def home_package(function: object) -> str:
    return package_of(getattr(function, "__module__", None))


def name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


@lru_cache(maxsize=4096)
def is_library(module_name: str) -> bool:
    """Whether the module of this name is installed or built in, and so not the user's own."""
    module = sys.modules.get(module_name)
    if module is None or module_name == "__main__":
        return package_of(module_name) != module_name and is_library(package_of(module_name))
    file = getattr(module, "__file__", None)
    if file is None:
        folders = getattr(module, "__path__", ())
        return module_name in sys.builtin_module_names or any(map(is_installed, folders))
    return is_installed(file) or file.endswith((".so", ".pyd"))


def is_library_object(value: Any, names: Mapping[str, Any]) -> bool:
    """Whether it is a module, class or function that code with these globals does not read.

    An installed package's function that is decorated itself is read through its own package.
    """
    if isinstance(value, ModuleType):
        module = value.__name__
    elif isinstance(value, FunctionType | type):
        module = value.__module__
    elif callable(value) and not isinstance(value, MethodType):
        owner = getattr(value, "__self__", None)
        is_named = hasattr(value, "__name__") and (owner is None or isinstance(owner, ModuleType))
        # The type of `scipy.fft`'s functions names a module that does not exist.
        maker = type(value) if type(value).__module__ != "uarray" else value
        return is_named and not hasattr(type(value), "explain") and is_library(maker.__module__)
    else:
        return False
    is_home = package_of(module) == package_of(names.get("__name__")) != "numpy"
    return is_library(str(module)) and not is_home
