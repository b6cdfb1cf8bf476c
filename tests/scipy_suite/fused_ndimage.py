"""A pytest plugin that puts the decorator on the functions of `scipy.ndimage` that fuse."""

import functools

from scipy import ndimage
from scipy._lib._array_api import xp_capabilities_table

import fusejit
from fusejit.frontend.numpy.dispatch import handler_of


def decorated(function):
    fused = fusejit.fuse(lambda args, kwargs: function(*args, **kwargs), backend="cpu")
    return functools.wraps(function)(lambda *args, **kwargs: fused(args, kwargs))


def pytest_configure():
    functions = {name: getattr(ndimage, name) for name in ndimage.__all__}
    for name in [name for name, function in functions.items() if handler_of(function)]:
        setattr(ndimage, name, decorated(functions[name]))
        # The tests look each function up here, to see which array types it takes.
        xp_capabilities_table[getattr(ndimage, name)] = xp_capabilities_table[functions[name]]


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"launches: {fusejit.stats().launches}")
