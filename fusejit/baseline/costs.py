"""What a region costs to compile and to enter, and so what it must spare. All are rough seconds."""

from collections.abc import Iterable

from fusejit.baseline.regions import Region

# A place is captured when it seems to take the first. It is compiled when it would spare the
# second, and more than a share of what its price exceeds the third by.
CAPTURE_SECONDS, LEAST_SAVING, _FREE_SECONDS = 0.03, 0.05, 0.2
_SHARE_OF_PRICE = 0.8
# Reading and compiling a loop again for other shapes, whose plans are known.
RECAPTURE_SECONDS = 0.3
# Trips of earlier calls count for this share, since no one call should be much slower than NumPy.
SHARE_OF_EARLIER_CALLS = 0.1
# Another process is given a region once this share of that is reached.
SHARE_TO_ORDER = 0.25
_SHARE_OF_A_KNOWN_PLAN = 0.1
# A region that has done so many nanoseconds of work has repaid its capture.
REPAYING_WORK = 5e6
# Going into native code and out again: at the end of a loop, and in the middle of a trip.
ENTRY_SECONDS, _EXIT_SECONDS = 2.5e-5, 5e-5
_MOST_BALANCE = 0.005
_LEAST_TRIPS_OF_A_REGION, _LEAST_EXITS = 3, 2


def least_saving(price: float) -> float:
    """What a region must spare to be compiled, given about how long that takes."""
    return max(LEAST_SAVING, _SHARE_OF_PRICE * (price - _FREE_SECONDS))


def price(region: Region, earlier: Iterable[Region]) -> float:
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
    """What the regions of one place have spared lately, over so many `trips`."""

    def __init__(self) -> None:
        self._saving = self._seconds = 0.0
        self.trips = self._exits = self._earlier_trips = 0

    def start_region(self, saving: float) -> None:
        self._saving, self._earlier_trips = saving, self.trips

    @property
    def latest_seconds(self) -> float:
        """What has been spared since the newest region started."""
        return self._saving * (self.trips - self._earlier_trips)

    def add_trips(self, trips: int, has_exited: bool) -> None:
        """For an entry that has been counted as one trip."""
        self.trips += trips - 1
        self._exits += has_exited
        gain = self._saving * trips - (_EXIT_SECONDS if has_exited else ENTRY_SECONDS)
        self._seconds = min(self._seconds + gain, _MOST_BALANCE)

    @property
    def is_lost(self) -> bool:
        return self._seconds < -_MOST_BALANCE

    def is_thin(self, regions: int) -> bool:
        """Whether they have cost more than they spared, or each has lasted only a trip or two."""
        is_fleeting = regions > 1 and self.trips < _LEAST_TRIPS_OF_A_REGION * regions
        return is_fleeting or (self._exits >= _LEAST_EXITS and self._seconds < 0)
