"""Calls that involve Dask or xarray. Neither can be met unless the user has imported it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from fusejit.backends import choose_backend
from fusejit.driver import plans
from fusejit.driver.options import Options
from fusejit.frontend import recorder
from fusejit.frontend.code.packages import home_package
from fusejit.frontend.numpy.nesting import leaves
from fusejit.interop.reach import Walk
from fusejit.runtime.counters import count_library_call

if TYPE_CHECKING:
    from fusejit.explain.plan import Plan

Function = Callable[..., Any]
Args = tuple[Any, ...]
Kwargs = dict[str, Any]


def is_foreign(fn: Function, args: Args, kwargs: Kwargs) -> bool:
    return _has_labels(args, kwargs) or _reaches_dask(fn, args, kwargs)


def call(options: Options, fn: Function, args: Args, kwargs: Kwargs) -> Any:
    if _has_labels(args, kwargs):
        from fusejit.driver.labelled import on_data

        return on_data(partial(call, options), fn, args, kwargs)
    backend = choose_backend(options.backend)

    def run(segment: recorder.Segment) -> None:
        executable = plans.executable_for(segment, backend, options)
        plans.timed(executable.run, "kernels", segment.key)(segment.arrays(), segment.scalars)

    recording = recorder.Options(
        run, options.strict, on_library_call=lambda _: count_library_call()
    )
    if _reaches_dask(fn, args, kwargs):
        from fusejit.interop.chunked import calls

        return calls.call(fn, args, kwargs, _settings(options), recording)
    return recorder.record(fn, args, kwargs, recording).result


def explain(
    options: Options, explain_plainly: Callable[..., Plan], fn: Function, args: Args, kwargs: Kwargs
) -> Plan:
    from fusejit.explain.plan import Plan

    if _has_labels(args, kwargs):
        from fusejit.driver.labelled import copied, on_data

        return on_data(partial(explain, options, explain_plainly), fn, *copied(args, kwargs))
    if _reaches_dask(fn, args, kwargs):
        from fusejit.interop.chunked import calls

        return Plan(calls.explain(fn, args, kwargs, _settings(options), options.strict))
    return explain_plainly(fn, args, kwargs)


def _settings(options: Options) -> Any:
    import uuid

    from fusejit.interop.chunked.tasks import Settings

    token = uuid.uuid4() if options.schedule else None
    return Settings(options.backend, options.fastmath, options.schedule, token)


def _has_labels(args: Args, kwargs: Kwargs) -> bool:
    kinds = _imported("xarray", "DataArray", "Dataset", "Variable")
    return _reaches(kinds, None, args, kwargs) and any(
        issubclass(type(value), kinds) for value in leaves((args, kwargs))
    )


def _reaches_dask(fn: Function, args: Args, kwargs: Kwargs) -> bool:
    return _reaches(_imported("dask.array", "Array"), fn, args, kwargs)


def _imported(module: str, *names: str) -> tuple[type, ...]:
    found = sys.modules.get(module)
    return tuple(getattr(found, name) for name in names if hasattr(found, name))


def _reaches(kinds: tuple[type, ...], fn: Function | None, args: Args, kwargs: Kwargs) -> bool:
    """Looks wherever the recorder will, as in `self.u`."""
    if not kinds:
        return False
    found = []

    def note(value: Any, name: str) -> Any:
        if issubclass(type(value), kinds):
            found.append(value)
        return value

    Walk(note, home_package(fn), only_variables=True).through(fn, args, kwargs)
    return bool(found)
