"""What the recorder is told about a call, and what it reports."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from fusejit.frontend.tape.memory import HOST, Memory
from fusejit.frontend.tape.segment import Segment
from fusejit.immutable import immutable
from fusejit.ir.line import Line


@dataclass(frozen=True)
class LibraryCall:
    """Array work that runs outside the generated kernels."""

    name: str
    line: Line | None
    reason: str
    # Internal: the size of its largest operand, where that is known.
    elements: int = field(default=0, compare=False, repr=False)

    def __str__(self) -> str:
        where = f" ({self.line})" if self.line else ""
        return f"{self.name}{where}: {self.reason}"


@immutable
class Options:
    """`run` must leave a segment's results in its arrays, or under `explain` only plan it.

    With `may_give_up`, a function that recording only slows down is left to NumPy midway. With
    `picks_rare`, NumPy picks the elements of a mask that is seldom true, before costly work.
    """

    run: Callable[[Segment], object]
    strict: bool = False
    explain: bool = False
    may_give_up: bool = False
    picks_rare: bool = False
    # Asked now and then: whether to give up in any case.
    has_lost: Callable[[], bool] = bool
    on_library_call: Callable[[LibraryCall], object] | None = None
    memory: Memory = HOST
    # A `python.handover.Handover`, if long loops are to be compiled whole.
    handover: Any = None


@immutable
class Call:
    """A finished run. `refusal` says why it cannot be replayed, if that is known.

    The rest are as in `Session`.
    """

    result: Any
    library_calls: tuple[LibraryCall, ...]
    gave_up: bool
    refusal: str | None = None
    follows_numpy: bool = True
    steps: int = 0
