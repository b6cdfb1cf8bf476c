"""SciPy's solvers that call the user's function over and over on arrays, as a long loop would."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

SOLVER_NAMES = frozenset(
    {
        *("solve_ivp", "odeint", "solve_bvp", "minimize", "least_squares", "leastsq", "curve_fit"),
        *("root", "fsolve", "newton_krylov", "anderson", "broyden1", "fixed_point"),
    }
)
_PACKAGES = ("scipy.integrate", "scipy.optimize")
_CALLBACK_NAMES = frozenset({"fun", "func", "f", "F"})


def is_solver(function: Any) -> bool:
    return (
        type(function) is FunctionType
        and function.__name__ in SOLVER_NAMES
        and str(function.__module__).startswith(_PACKAGES)
    )


def solve(solver: Any, change: Callable[[Any], Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls it with `change` made to the user's function, unless `workers` would pickle that."""
    options = kwargs.get("options")
    if "workers" in kwargs or (isinstance(options, dict) and "workers" in options):
        return solver(*args, **kwargs)
    changed = {name: change(kwargs[name]) for name in _CALLBACK_NAMES & kwargs.keys()}
    return solver(*map(change, args[:1]), *args[1:], **kwargs | changed)
