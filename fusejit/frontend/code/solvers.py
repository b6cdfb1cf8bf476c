"""SciPy's solvers that call the user's function over and over on arrays, as a long loop would."""

from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

SOLVER_NAMES = frozenset(
    {
        *("solve_ivp", "odeint", "solve_bvp", "minimize", "least_squares", "leastsq", "curve_fit"),
        *("root", "fsolve", "newton_krylov", "anderson", "broyden1", "fixed_point"),
    }
)
_PACKAGES = ("scipy.integrate", "scipy.optimize")
_CALLBACK_NAMES = frozenset({"fun", "func", "f", "F"})
_CALL = (lambda solver, args, kwargs: solver(*args, **kwargs)).__code__


def is_solver(function: Any) -> bool:
    return (
        type(function) is FunctionType
        and function.__name__ in SOLVER_NAMES
        and str(function.__module__).startswith(_PACKAGES)
    )


def with_callback_changed(change: Callable[[Any], Any], args: Any, kwargs: Any) -> tuple[Any, Any]:
    """A solver's arguments. The user's function is left as it is if `workers` would pickle it."""
    options = kwargs.get("options")
    if "workers" in kwargs or (isinstance(options, dict) and "workers" in options):
        return args, kwargs
    changed = {name: change(kwargs[name]) for name in _CALLBACK_NAMES & kwargs.keys()}
    return (*map(change, args[:1]), *args[1:]), kwargs | changed


def call_from(caller: FrameType, solver: Any, args: Any, kwargs: Any) -> Any:
    """As if on the caller's line, to which SciPy's warnings then point."""
    code = caller.f_code
    moved = _CALL.replace(
        co_filename=code.co_filename, co_name=code.co_name, co_firstlineno=caller.f_lineno
    )
    return FunctionType(moved, caller.f_globals)(solver, args, kwargs)
