"""What a call may still lose on capturing and compiling its loops, in estimated seconds.

All the sites that a call reaches draw on one budget, since the promise is made of the whole call.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable

# Of the half second that a first call may lose, this is left once fusejit has read the function.
FIRST_ALLOWANCE = 0.38
# A region may take at most so many times what it spares from the allowance.
_MOST_TIMES_SAVING = 2.5
# Other regions may spend this share of what one spares beyond its price.
_SHARE_OF_SURPLUS = 0.5


class Setup(enum.Enum):
    """What the first use of each part takes to import, and to compile for itself."""

    CAPTURE = 0.08
    HOST = 0.035
    KERNELS = 0.14


class Ledger:
    def __init__(self) -> None:
        self.slack = FIRST_ALLOWANCE
        self._ready: set[Setup] = set()

    def setting_up(self, needs: Iterable[Setup]) -> float:
        return sum(need.value for need in needs if need not in self._ready)

    def saving_for(self, price: float, weight: float) -> float:
        """What a region must spare, if each second of that pays for `weight` of its price."""
        return (
            max(price - max(self.slack, 0), price * weight / (weight + _MOST_TIMES_SAVING)) / weight
        )

    def charge(self, seconds: float, needs: Iterable[Setup]) -> None:
        seconds += self.setting_up(needs)
        self.slack -= seconds if seconds > 0 else seconds * _SHARE_OF_SURPLUS
        self._ready.update(needs)


class Budget:
    """An exact region may start early, because its code is on disk, and then spends otherwise.

    That must not move the start of one that rounds otherwise than NumPy. So once it `may_differ`
    between runs, exact work is left out of the `certain` ledger, by which such a region is judged.
    """

    def __init__(self) -> None:
        self.certain, self.whole = Ledger(), Ledger()
        self.may_differ = self.has_run_natively = False
        # How many calls like this one have just gone unwatched.
        self.unwatched = 0
        self._calls = 0

    @property
    def is_first_call(self) -> bool:
        return self._calls <= 1

    @property
    def is_idle(self) -> bool:
        """Whether it is certain, in every run, that no call has run a region."""
        return not (self.has_run_natively or self.may_differ)

    @property
    def has_captured(self) -> bool:
        return not self.whole.setting_up([Setup.CAPTURE])

    def start_call(self, unwatched: int = 0) -> None:
        self._calls, self.unwatched = self._calls + 1, unwatched
        if self._calls > 1:
            self.certain.slack = self.whole.slack = 0.0

    def charge(self, seconds: float, needs: Iterable[Setup], is_exact: bool) -> None:
        """What a region is expected to spare has been taken off the `seconds`."""
        self.whole.charge(seconds, needs)
        if not (is_exact and self.may_differ):
            self.certain.charge(seconds, needs)
