"""How long a site's region can be trusted to go on fitting, from how long regions have fitted."""

from __future__ import annotations

from fusejit.baseline.regions import Region
from fusejit.baseline.visits import MOST_GROWTH, Prospect, Visits
from fusejit.frontend.capture.support import CHANGING_SHAPE

# Once shapes have changed, a region is trusted for so many times as long as it has lasted, or for
# as long as the last did, in both trips and seconds.
_GROWTH_AFTER_A_CHANGE = 2


class Tenure:
    """Of the region that the site's last check found."""

    def __init__(self, visits: Visits) -> None:
        self._visits, self._since = visits, 0
        self._region: Region | None = None
        # Whether any region has fitted since the loop last started.
        self.has_fitted_since_start = False
        # Whether its shapes are not those of the last, and whether they changed in mid-loop.
        self._is_reshaped = self.is_fleeting = False
        # What the last region that ran has spared, in all and on each trip.
        self._spared = self._last_saving = 0.0

    @property
    def age(self) -> int:
        """The visits since it was first found to fit."""
        return self._visits.count - self._since

    @property
    def next_look(self) -> int:
        """The visit at which it will be trusted for twice as long."""
        return self._visits.count + max(self.age, 1)

    def note(self, region: Region, spared: float, saving: float) -> None:
        last = self._region
        if last is None or last.summary.guards != region.summary.guards or last.loaded:
            self._since, self._spared, self._last_saving = self._visits.count, spared, saving
            self._is_reshaped = last is not None and _is_reshaped(last, region)
            self.is_fleeting = self._is_reshaped and self.has_fitted_since_start
        self._region, self.has_fitted_since_start = region, True

    def trusted(self, prospect: Prospect, ahead: int, saving: float) -> Prospect:
        """Of the visits to come, those `ahead` in the loop are safe unless Python has a part."""
        assert self._region is not None
        most: float = MOST_GROWTH * self.age
        if self._is_reshaped or any(n.reason == CHANGING_SHAPE for n in self._region.summary.notes):
            lasted = self._spared / (max(saving, self._last_saving) or 1)
            most = max(_GROWTH_AFTER_A_CHANGE * self.age, lasted)
        is_safe = not (self._region.has_stops or self.is_fleeting)
        return prospect._replace(coming=min(prospect.coming, most + (ahead if is_safe else 1)))


def _is_reshaped(last: Region, region: Region) -> bool:
    """One that is loose fits any length of the axes that have changed."""
    before, now = last.summary.hints, region.summary.hints
    shapes = (path for path in now if path.endswith(".shape") and path in before)
    return not region.summary.is_loose and any(before[path] != now[path] for path in shapes)
