"""The library calls that runs of ops stand for, to be made after all if no kernel is.

The ops are written for kernels. NumPy takes up to ten times as long over those of `erf`, `interp`
or a filter as the library takes over the call.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fusejit.frontend.tape.memory import HOST
from fusejit.frontend.tape.ops import Op, View
from fusejit.immutable import immutable
from fusejit.ir.program import VECTOR_BYTES


@immutable(eq=False)
class Original:
    """`call` reads what its `ops` read, and gives an array or a number for each of `results`.

    A result is None if the ops do not make it. Otherwise it covers a buffer that they make.
    """

    ops: Sequence[Op]
    call: Callable[[], Sequence[Any]]
    results: Sequence[View | None]

    def run(self) -> bool:
        """False if it has raised, as a warning may. The ops then give what kernels would."""
        try:
            pairs = list(zip(self.results, self.call(), strict=True))
        except Exception:
            return False
        for view, value in pairs:
            if view is None:
                continue
            if _can_hold(value, view):
                view.buffer.storage = value
            else:
                view.array(HOST)[...] = value
        return True


def _can_hold(value: Any, view: View) -> bool:
    """Whether the library's array can be the buffer's storage, which spares a copy."""
    is_free = view.is_whole and view.buffer.storage is None and view.buffer.home is None
    is_own = type(value) is np.ndarray and value.flags.owndata and value.flags.writeable
    # Kernels take storage of the recorder's own to be aligned for vectors.
    is_aligned = is_own and not HOST.address(value) % VECTOR_BYTES
    return is_free and is_aligned and HOST.form_of(value) is view.form
