"""Runs passes, and shows or checks what each returns as `FUSEJIT_IR` asks."""

import os
import sys
from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar

IR = TypeVar("IR")
P = ParamSpec("P")

_MODES = ("", "verify", "print")


class InvalidIR(AssertionError):
    """A fault in fusejit, never in the user's program: a pass has broken a rule of the IR."""


class Passes(Generic[IR]):
    """Calling this with a pass and its arguments runs the pass. `subject` is what it works on."""

    def __init__(
        self, subject: str, text: Callable[[IR], str], verify: Callable[[IR], None]
    ) -> None:
        self._mode = os.environ.get("FUSEJIT_IR", "")
        if self._mode not in _MODES:
            raise ValueError(f"FUSEJIT_IR must be 'print' or 'verify', not {self._mode!r}")
        self._subject, self._text, self._verify = subject, text, verify
        self._last: IR | None = None

    def __call__(self, a_pass: Callable[P, IR], *args: P.args, **options: P.kwargs) -> IR:
        return self.note(f"after {a_pass.__name__}", a_pass(*args, **options))

    def note(self, when: str, ir: IR) -> IR:
        if not self._mode:
            return ir
        is_new, self._last = ir != self._last, ir
        if self._mode == "print":
            text = f"\n{self._text(ir)}\n" if is_new else ": no change"
            print(f"# {self._subject} {when}{text}", file=sys.stderr)
        if is_new:
            try:
                self._verify(ir)
            except InvalidIR as fault:
                raise InvalidIR(f"{self._subject} {when}: {fault}\n{self._text(ir)}") from None
        return ir
