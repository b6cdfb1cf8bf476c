"""What a region costs to compile and to enter, and so what it must spare. All are rough seconds."""

from collections.abc import Sequence

from fusejit.baseline.regions import Region
from fusejit.frontend.capture import support

# A site is captured only if it seems to take this long.
CAPTURE_SECONDS = 0.03
# A region is compiled only if it would spare this much.
LEAST_SAVING = 0.05
# A first call may spend so much on a region for nothing, and must win back a share of the rest.
_FREE_SECONDS, _SHARE_OF_PRICE = 0.2, 0.8
# Capturing, and importing the compiler.
_START_SECONDS = 0.1
# When shapes change, a loop is compiled again for the new ones if its last region spared this much.
RECAPTURE_SECONDS = 0.3
# This much is enough, if a region for any length would not be repaid.
LEAST_RECAPTURE_SECONDS = 0.05
# Trips of earlier calls count for this share, since no one call should be much slower than NumPy.
SHARE_OF_EARLIER_CALLS = 0.1
# Another process starts on a region's kernels at this share of the saving that compiling needs.
SHARE_TO_ORDER = 0.25
_SHARE_OF_A_KNOWN_PLAN = 0.1
# A region that has done so many nanoseconds of work has repaid its capture.
REPAYING_WORK = 5e6
ENTRY_SECONDS, _EXIT_SECONDS = support.ENTRY_SECONDS, support.EXIT_SECONDS
# A site keeps at most this much credit, and gives up at this much debt.
_MOST_BALANCE = 0.005
_LEAST_TRIPS_OF_A_REGION, _LEAST_EXITS = 3, 2


def least_effort(is_first_call: bool) -> float:
    """How long a site must seem to take, or to spare, before anything is spent on it."""
    return CAPTURE_SECONDS if is_first_call else _START_SECONDS


def least_saving(price: float, is_first_call: bool = True, is_first_region: bool = True) -> float:
    """What a region must spare to be compiled, given about how long that takes."""
    if is_first_region:
        price += -_FREE_SECONDS if is_first_call else _START_SECONDS
    return max(LEAST_SAVING, price * (_SHARE_OF_PRICE if is_first_call else 1))


def price(region: Region, earlier: Sequence[Region]) -> float:
    """Segments like those of earlier regions find their plans in the cache."""
    known = {lines for each in earlier for lines in each.summary.prices if lines}
    return sum(
        seconds * (_SHARE_OF_A_KNOWN_PLAN if lines in known else 1)
        for lines, seconds in region.summary.prices.items()
    )


def gains(region: Region, saving: float, ahead: int) -> bool:
    """Whether one entry spares more than it costs."""
    return saving * (ahead if region.summary.comes_round else 1) > ENTRY_SECONDS


class Balance:
    """What the regions of one site have spared lately, over so many `trips`.

    `saving` is that of one trip in the newest region.
    """

    def __init__(self) -> None:
        self.saving = self._seconds = 0.0
        self.trips = self._exits = self._earlier_trips = 0

    def start_region(self, saving: float) -> None:
        self.saving, self._earlier_trips = saving, self.trips

    @property
    def latest_seconds(self) -> float:
        """What has been spared since the newest region started."""
        return self.saving * (self.trips - self._earlier_trips)

    def add_trips(self, trips: int, has_exited: bool) -> None:
        """For an entry that has been counted as one trip."""
        self.trips += trips - 1
        self._exits += has_exited
        gain = self.saving * trips - (_EXIT_SECONDS if has_exited else ENTRY_SECONDS)
        self._seconds = min(self._seconds + gain, _MOST_BALANCE)

    @property
    def is_lost(self) -> bool:
        return self._seconds < -_MOST_BALANCE

    def is_thin(self, regions: int) -> bool:
        """Whether they have cost more than they spared, or each has lasted only a trip or two."""
        is_fleeting = regions > 1 and self.trips < _LEAST_TRIPS_OF_A_REGION * regions
        return is_fleeting or (self._exits >= _LEAST_EXITS and self._seconds < 0)
