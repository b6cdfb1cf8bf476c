"""When a bare `@fuse` on the CPU compiles, and when it calls the plain function.

A kernel may round otherwise than NumPy, so all that is decided here follows from the program, its
sizes and the calls so far, and nothing from a clock or a cache. Those may only bring kernels
forward that are bit for bit NumPy's, which `adaptive` does without telling this module.

It is the problem of ski rental. To *buy* a segment is to run it in kernels from then on, and that
happens at once if the call can afford to compile. Otherwise NumPy does the work, and the time that
kernels would have spared is the *rent*. Once enough has been paid, the kernels are *ordered* from
another process, and are bought at a later call by which they should be ready.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from fusejit.driver.size_classes import SizeClass, Sizer
from fusejit.frontend.recorder import Key
from fusejit.frontend.tape.estimates import Estimate, estimate

# All times are estimated seconds, as in `estimates`.

# A segment is compiled during a call only if it spares this much in each call.
FAIR_SAVING = 2e-4
# It must also spare a share of what NumPy has done in the call so far. A library takes at least
# this for an element.
_SHARE_OF_CALL, _LIBRARY_ELEMENT = 0.25, 1e-9
# How much longer than NumPy a call may take: a first call this allowance, and each call a share.
FIRST_ALLOWANCE = 0.5
# In the middle of a loop more work may follow, so a segment gets only so many times its saving.
_TIMES_SAVING_IN_A_LOOP = 3
# A first call is left to NumPy once recording has lost this much.
_MOST_RECORDING_LOSS = 0.04
_FIRST_SHARE, _LATER_SHARE = 0.25, 0.1
# Importing the recorder and the compiler, and compiling the launcher.
_START = 0.28
# The rent that is paid before ordering, for a fair saving and for a lesser one.
RENT, _SMALL_RENT = 0.04, 0.2
# This process translates a segment that another is to plan, which takes this share of its price.
_ORDERING_SHARE = 0.04
# Starting another process.
BACKGROUND_START = 0.4
# That process gets this many times its estimate. Exact work can wait longer at no cost, since it
# takes up its kernels as soon as they come.
_MARGIN, _EXACT_MARGIN = 1.5, 5.0

# Recording a call, each of its operations, and each of its segments and library calls.
_RECORD, _RECORD_OPERATION, _RECORD_STEP = 3e-4, 2.5e-5, 2e-4
_MAKE_REPLAY, _ESTIMATE = 8e-4, 6e-4
# Replaying a call, and each of its segments and library calls.
_REPLAY, _REPLAY_STEP = 4e-6, 1e-6
# What `Segment.evaluate` adds to NumPy's own time: for a segment, and for each operation.
_EVALUATE_STEP, _EVALUATE_OPERATION = 1e-5, 3e-6
# A gain counts if it is at least this share of NumPy's time.
_LEAST_SHARE = 0.03
# The most debt that new replays may run up, and the most credit that is kept, both in recordings.
_TRIAL_RECORDINGS, _MOST_CREDIT = 5, 20
# After a recording that did not pay, the plain function runs for this many times as long.
_PLAIN_SPELL = 100
# Calls with under 2**16 bytes of arrays and this little time are left to NumPy for good, unless
# kernels would gain something.
_TINY_BITS, _TINY_SECONDS = 17, 5e-5
# After this many new sizes in a row, another has to be worth looking its plan up.
_MOST_NEW_SIZES = 4
_MOST_REMEMBERED = 4096


@dataclass
class Purchase:
    """Segments that are to be bought after so many more calls."""

    keys: list[Key]
    calls_left: float
    # For `adaptive`: the planner's `Order`, and whether its plans have been collected.
    order: Any = None
    is_collected: bool = False


class History:
    """What is done with the calls of one size class. If `is_plain`, they go straight to NumPy."""

    def __init__(self, is_tiny: bool) -> None:
        self.is_tiny, self.is_new, self.is_plain = is_tiny, True, False
        # The calls since the last recording, and after how many there is to be another.
        self.calls, self.next_recording = 0, math.inf
        self.purchase: Purchase | None = None
        # The segments of the last recording that would be better in kernels.
        self.wanted: list[Key] = []
        # For `adaptive`: a replay that gives the plain function's very bits, and the same once it
        # has its kernels.
        self.exact_replay: Any = None
        self.shortcut: Any = None
        # `balance` is what kernels and replays have spared, less what recording has cost.
        self.rent = self.balance = self.gain_of_replay = 0.0
        # Multiplies the next rent or plain spell, so that a function that keeps losing tries less.
        self.patience = 1
        # Why the last recording could not be made into a replay.
        self.refusal: str | None = None

    def why_plain(self) -> str:
        """For `explain` and the profile: why NumPy does the work, and what to change."""
        if self.wanted:
            return (
                "compiling would not have been repaid yet. Pass backend='cpu' to compile at the "
                "first call"
            )
        if self.refusal and not self.is_tiny:
            return (
                f"{self.refusal}, so each call would have to be recorded. Move that out of the "
                "function, or put @fuse on the function that has the loop"
            )
        if self.gain_of_replay > 0:
            return "its shapes or counts keep changing. Pad its arrays to a few fixed shapes"
        return (
            "NumPy is as fast at so little work. Put @fuse on a function that does more in one "
            "call, such as the one that has the loop"
        )


class Tally:
    """One recorded call. `saving` is NumPy's time less that of the segments as they were run."""

    def __init__(self, history: History) -> None:
        self.history, self.is_first = history, history.is_new
        # NumPy's time for its segments. `spent` has gone on compiling and on finding plans.
        self.numpy = self.saving = self.spent = 0.0
        # Its time for those that were `left` to it.
        self.left = 0.0
        # The least time that its library calls have taken.
        self._library = 0.0
        # The overhead of this call, and of a replay of it.
        self.recording, self.replaying = _RECORD, _REPLAY
        # What buying each segment that was left to NumPy would have spared.
        self.forgone: dict[Key, float] = {}
        self.is_exact, self.operations = True, 0
        # A first call also has to estimate each segment.
        self.estimating = 0.0
        history.is_new = False

    @property
    def slack(self) -> float:
        """How much longer the call may take, if the work that is still to come gains nothing."""
        allowance = FIRST_ALLOWANCE * self.is_first + self.saving - self.spent - self.recording
        return allowance + (_FIRST_SHARE if self.is_first else _LATER_SHARE) * self.numpy

    @property
    def fair_saving(self) -> float:
        return max(FAIR_SAVING, _SHARE_OF_CALL * (self._library + self.left))

    @property
    def has_lost(self) -> bool:
        """Whether a first call has been recorded for longer than it can bear, even from a cache."""
        allowed = _MOST_RECORDING_LOSS + _LATER_SHARE * (self.numpy + self._library) / 2
        return self.is_first and self.recording + self.estimating - self.saving > allowed

    @property
    def has_forgone_fair_saving(self) -> bool:
        return sum(self.forgone.values()) >= self.fair_saving

    def add_library_call(self, elements: int) -> None:
        self._library += _LIBRARY_ELEMENT * elements
        self.recording += _RECORD_STEP
        self.replaying += _REPLAY_STEP

    def add_steps(self, count: int) -> None:
        """Trips and calls of the function's own Python, which ran through hooks."""
        self.recording += _RECORD_OPERATION * count


class Policy:
    """One function's history. Threads may race on it, which costs at most some speed."""

    def __init__(self) -> None:
        self.size_class = Sizer(None).size_class
        self.histories: dict[SizeClass, History] = {}
        # Whether a call must look its history up before it tries the replays.
        self.is_counting = False
        # The calls replayed since the last recording.
        self.replayed = 0
        self._bought: set[int] = set()
        # For each family that has been bought, how many of its last segments had new sizes.
        self._families: Counter[int] = Counter()
        # The magnitudes at which each has been planned.
        self._sizes: dict[int, set[int]] = {}

    def history(self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> History:
        if not 0 < len(self.histories) <= _MOST_REMEMBERED:
            self.histories, self.size_class = {}, Sizer(fn).size_class
        found = self.size_class(args, kwargs)
        return self.histories.get(found) or self.histories.setdefault(
            found, History(found[0] < _TINY_BITS)
        )

    def buys(self, key: Key, tally: Tally, repeats: int | None = None) -> bool:
        """Whether a segment runs in kernels, even if they have to be compiled now.

        If it is in a loop, that is known to run it `repeats` more times in this call.
        """
        found, (_, operations, _) = estimate(key), key.work
        tally.numpy += found.numpy
        tally.operations += operations
        tally.is_exact &= found.is_exact
        tally.recording += _RECORD_STEP + _RECORD_OPERATION * operations
        tally.replaying += _REPLAY_STEP
        tally.estimating += _ESTIMATE * (key not in tally.forgone)
        if found.identity in self._bought:
            self._families[found.family] = 0
        elif self._is_worth_it_now(found, tally.forgone.get(key, 0.0), tally, repeats):
            is_known = self._has_plan(found)
            tally.spent += self._price(found)
            tally.recording += found.lookup * is_known
            self._buy(found)
        else:
            overhead = _EVALUATE_STEP + _EVALUATE_OPERATION * operations + found.detour
            tally.saving -= overhead
            tally.left += found.numpy
            tally.forgone[key] = tally.forgone.get(key, 0.0) + found.saving + overhead
            return False
        tally.saving += found.saving
        tally.forgone.pop(key, None)
        return True

    def _is_worth_it_now(
        self, found: Estimate, forgone: float, tally: Tally, repeats: int | None
    ) -> bool:
        if self._has_plan(found):
            is_settled = self._families[found.family] < _MOST_NEW_SIZES or tally.is_first
            return found.saving > (_LEAST_SHARE * found.lookup if is_settled else found.lookup)
        is_fair = found.saving > 0 and found.saving + forgone >= tally.fair_saving
        gain = found.saving * (1 + (repeats or 0))
        slack = tally.slack
        if repeats is not None:
            slack = min(slack, _TIMES_SAVING_IN_A_LOOP * (gain + forgone))
        return is_fair and self._price(found) <= slack + gain

    def _has_plan(self, found: Estimate) -> bool:
        """Work of quite another size is likely to need a plan of its own."""
        sizes = self._sizes.get(found.family, ())
        return any(abs(found.magnitude - size) <= 1 for size in sizes)

    def _price(self, found: Estimate) -> float:
        return found.lookup if self._has_plan(found) else found.price + _START * (not self._sizes)

    def _buy(self, found: Estimate) -> None:
        if len(self._bought) > _MOST_REMEMBERED:
            self._bought.clear()
        self._bought.add(found.identity)
        self._families[found.family] += 1
        if not self._has_plan(found):
            self._sizes.setdefault(found.family, set()).add(found.magnitude)

    def complete(self, history: History) -> None:
        """Buys what was ordered."""
        purchase, history.purchase = history.purchase, None
        for key in purchase.keys if purchase else ():
            self._buy(estimate(key))
        history.rent = history.balance = history.next_recording = 0.0
        history.patience *= 2

    def review(self, tally: Tally, has_replay: bool) -> None:
        """After a recording, chooses for the next calls of its class."""
        history, cost = tally.history, tally.recording + _MAKE_REPLAY * has_replay
        calls, replayed, history.calls, self.replayed = max(history.calls, 1), self.replayed, 0, 0
        least = _LEAST_SHARE * tally.numpy
        wanted = {key: gain for key, gain in tally.forgone.items() if gain > least / 4}
        gain_now = tally.saving - (tally.replaying if has_replay else cost)
        gain_if_bought = gain_now + sum(wanted.values())

        # Calls stay recorded or replayed while that is in credit, or new replays are on trial.
        kept = 0.0 if history.is_plain else history.balance + replayed * history.gain_of_replay
        history.balance = min(kept, _MOST_CREDIT * cost) + tally.saving - cost
        history.gain_of_replay = gain_now if has_replay else history.gain_of_replay
        is_on_trial = has_replay and gain_now > 0 and history.balance > -_TRIAL_RECORDINGS * cost
        history.is_plain, history.next_recording = (
            history.balance <= 0 and not is_on_trial,
            math.inf,
        )

        # Pay towards the kernels that would help. If there are none, try again after a while.
        seconds = max(tally.numpy - max(gain_now, 0), _REPLAY)
        history.wanted = list(wanted) if gain_if_bought > max(least, gain_now) else []
        if history.wanted and not history.purchase:
            margin = _EXACT_MARGIN if tally.is_exact and has_replay else _MARGIN
            self._pay_rent(history, gain_if_bought - max(gain_now, 0), calls, seconds / margin)
        elif history.is_plain and not history.purchase:
            at_best = tally.saving + sum(wanted.values()) - tally.replaying
            if not (history.is_tiny and tally.numpy < _TINY_SECONDS and at_best <= least):
                history.next_recording = history.patience * _PLAIN_SPELL * cost / seconds + 1
                history.patience *= 4
        self.is_counting = any(
            each.is_plain or each.purchase or each.next_recording < math.inf
            for each in list(self.histories.values())
        )

    def _pay_rent(self, history: History, gain: float, calls: int, seconds: float) -> None:
        """`gain` is what the wanted segments would spare a call, which takes at least `seconds`."""
        found = list(map(estimate, history.wanted))
        new = {each.family: each.price for each in found if not self._has_plan(each)}
        lookups = sum(each.lookup for each in found)
        price = sum(new.values()) + lookups
        least = (RENT if gain >= FAIR_SAVING else _SMALL_RENT) if new else 0
        rent = max(least, max(lookups, _ORDERING_SHARE * price) / _LEAST_SHARE)
        history.rent += gain * calls
        if (left := history.patience * rent - history.rent) > 0:
            history.next_recording = math.ceil(left / gain)
        else:
            window = (BACKGROUND_START + price) / seconds
            history.purchase = Purchase(history.wanted, max(window, price / gain) if new else 1)
