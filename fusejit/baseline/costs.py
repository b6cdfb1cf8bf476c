"""What a region costs to compile and to enter, and so what it must spare. All are rough seconds."""

from collections.abc import Sequence

from fusejit.baseline.budget import Budget, Setup
from fusejit.baseline.regions import Region
from fusejit.baseline.visits import Prospect
from fusejit.frontend.capture import support

# A site is captured only if it seems to take this long, in a first call and in a later one.
_FIRST_EFFORT, _LATER_EFFORT = 0.03, 0.1
_LEAST_CORRECTION = 0.01
# If the call has less slack than a long capture takes, it must seem to take this many times more.
_LONG_CAPTURE, _TIMES_SHORTFALL = 0.1, 10
# A capture may take this long, half of the slack, and a share of what the site seems to take.
_LEAST_CAPTURE, _SHARE_OF_EFFORT, _LONGEST_CAPTURE = 0.1, 0.2, 10.0
# A site that is reached no more often than this leaves its long loops to sites of their own.
FEW_VISITS = 16
# Machine code from the disk is loaded if it would spare this much.
LEAST_SAVING = 0.05
# How much of the price is paid by a second that was not spared, and by one that will be. A first
# call may lose a quarter of NumPy's time, which is half as much again as the estimated saving.
_FIRST_WEIGHTS, _LATER_WEIGHTS = (0.5, 1.4), (0.25, 1.0)
# Trips of earlier calls count for this share, since no one call should be much slower than NumPy.
_SHARE_OF_EARLIER_CALLS = 0.1
# When shapes change, a loop is compiled again for the new ones if its last region spared this much.
RECAPTURE_SECONDS = 0.3
# Another process starts on a region's kernels at this share of the saving that compiling needs:
# if the region can start as soon as they come, and if it cannot.
_EARLY_SHARE_TO_ORDER, _SHARE_TO_ORDER = 0.25, 0.6
# Python must by then have forgone this share of it.
_SHARE_FORGONE = 0.2
_SHARE_OF_A_KNOWN_PLAN, _SHARE_AT_ANOTHER_SIZE = 0.1, 0.6
# Each nanosecond that a region's native code has worked has spared at least this.
_SPARED_BY_WORK = 1e-9
ENTRY_SECONDS, _EXIT_SECONDS = support.ENTRY_SECONDS, support.EXIT_SECONDS
# A site keeps at most this much credit, and gives up at this much debt.
_MOST_BALANCE = 0.005
_LEAST_TRIPS_OF_A_REGION, _LEAST_EXITS = 3, 2


def least_effort(budget: Budget, unrepaid: int) -> float:
    """How long a site must seem to take, to be captured after some that have not been repaid."""
    least, reserve = (_FIRST_EFFORT, _LONG_CAPTURE) if budget.is_first_call else (_LATER_EFFORT, 0)
    return float(least * 4**unrepaid + _TIMES_SHORTFALL * max(reserve - budget.certain.slack, 0))


def correction(saving: float, guessed: float) -> float:
    """For later guesses at a site's time, from what a capture has found that it would spare."""
    if saving < ENTRY_SECONDS:
        # It may have stopped early, for want of what a first trip sets up.
        return 1
    return min(max(2 * saving / (guessed or 1), _LEAST_CORRECTION), 1)


def is_unrepaid(region: Region) -> bool:
    is_repaid = _SPARED_BY_WORK * region.work >= region.summary.capture_seconds / 2
    return not (is_repaid or region.summary.waits)


def most_expressions(budget: Budget, effort: float) -> float:
    """For a site that seems to take so long. It is a power of two, so that runs can share it."""
    seconds = _LEAST_CAPTURE + max(budget.certain.slack, 0) / 2 + _SHARE_OF_EFFORT * effort
    return 1 << int(min(seconds, _LONGEST_CAPTURE) / support.EXPRESSION_SECONDS).bit_length() - 1


def least_saving(budget: Budget, price: float, needs: Sequence[Setup], is_free: bool) -> float:
    """What must still be to spare, for compiling. A region that `is_free` may start at any trip."""
    ledger = budget.whole if is_free else budget.certain
    setting_up = ledger.setting_up(needs)
    # Less would not even repay loading the process's first code from the disk.
    least = LEAST_SAVING if setting_up else 0
    return max(ledger.saving_for(price + setting_up, weight_of_saving(budget)), least)


def is_near(share: float, forgone: float, least: float, is_early: bool) -> bool:
    """Whether to order the kernels of a region that would repay this share of the `least`."""
    has_lasted = forgone >= max(LEAST_SAVING, _SHARE_FORGONE * least)
    return has_lasted and share >= (_EARLY_SHARE_TO_ORDER if is_early else _SHARE_TO_ORDER)


def weight_of_saving(budget: Budget) -> float:
    return (_FIRST_WEIGHTS if budget.is_first_call else _LATER_WEIGHTS)[1]


def counted_visits(budget: Budget, prospect: Prospect, has_paid: bool = False) -> float:
    """As so many to come. Earlier calls count in full if the site's last region `has_paid`."""
    done, coming = _FIRST_WEIGHTS if budget.is_first_call else _LATER_WEIGHTS
    earlier = prospect.earlier * (1 if has_paid else _SHARE_OF_EARLIER_CALLS)
    return (earlier + done * prospect.done) / coming + prospect.coming


def price(region: Region, earlier: Sequence[Region]) -> float:
    """Segments like those of earlier regions may find their plans in the cache."""
    shares: dict[object, float] = {}
    for each in earlier:
        is_alike = region.summary.largest // 2 <= each.summary.largest <= 2 * region.summary.largest
        share = _SHARE_OF_A_KNOWN_PLAN if is_alike else _SHARE_AT_ANOTHER_SIZE
        shares |= {k: min(share, shares.get(k, 1)) for k in each.summary.prices if k}
    prices = region.summary.prices.items()
    return sum(seconds * shares.get(lines, 1) for lines, seconds in prices)


def needs(region: Region) -> list[Setup]:
    return [Setup.HOST, Setup.KERNELS] if region.summary.has_kernels else [Setup.HOST]


def gains(region: Region, saving: float, ahead: int) -> bool:
    """Whether one entry spares more than it costs."""
    return (
        saving * (ahead if region.summary.comes_round else 1)
        > ENTRY_SECONDS + region.copying_seconds
    )


class Balance:
    """What the regions of one site have spared lately, over so many `trips`.

    `saving` is that of one trip in the newest region.
    """

    def __init__(self) -> None:
        self.saving = self._seconds = 0.0
        self.trips = self._exits = self._earlier_trips = 0
        self._region: Region | None = None

    def start_region(self, region: Region, saving: float) -> None:
        self._region, self.saving, self._earlier_trips = region, saving, self.trips

    @property
    def latest_seconds(self) -> float:
        """What has been spared since the newest region started. No `while` counts its trips."""
        by_work = _SPARED_BY_WORK * self._region.work if self._region else 0
        return max(self.saving * (self.trips - self._earlier_trips), by_work)

    def add_trips(self, trips: int, has_exited: bool) -> None:
        """For an entry that has been counted as one trip."""
        self.trips += trips - 1
        self._exits += has_exited
        gain = self.saving * trips - (_EXIT_SECONDS if has_exited else ENTRY_SECONDS)
        gain -= self._region.copying_seconds if self._region else 0
        self._seconds = min(self._seconds + gain, _MOST_BALANCE)

    @property
    def is_lost(self) -> bool:
        return self._seconds < -_MOST_BALANCE

    def is_thin(self, regions: int) -> bool:
        """Whether they have cost more than they spared, or each has lasted only a trip or two."""
        is_fleeting = regions > 1 and self.trips < _LEAST_TRIPS_OF_A_REGION * regions
        return is_fleeting or (self._exits >= _LEAST_EXITS and self._seconds < 0)
