"""A site's captured regions. They go to disk, so that a later process need not make them again."""

from __future__ import annotations

import math
import pickle
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple

from fusejit import processor
from fusejit.baseline.regions import Region, Scope, Settings
from fusejit.collector import collect_young
from fusejit.frontend.capture.support import Request, Summary
from fusejit.frontend.code.packages import is_library_object
from fusejit.frontend.python.script import Statement
from fusejit.runtime import cache

_MOST_STORED = 8


class Terms(NamedTuple):
    """The parts of a `Request` that a site chooses."""

    may_wait: bool = False
    loosens: bool = False
    stops_at_loops: bool = False
    most_expressions: float = math.inf


class Captures:
    """The regions that one site has captured or found on disk, in order."""

    def __init__(self, statement: Statement, is_loop: bool, settings: Settings) -> None:
        self._site = statement, is_loop, settings
        self._caches: dict[Region, RegionCache] = {}

    def __iter__(self) -> Iterator[Region]:
        return iter(self._caches)

    def __len__(self) -> int:
        return len(self._caches)

    def add(self, scope: Scope, terms: Terms) -> Region:
        """One that fits the scope: from the disk if it is there, and else newly captured."""
        on_disk = RegionCache(*self._site, [*self._caches], terms)
        if (found := on_disk.find(scope)) is None:
            on_disk.store(found := on_disk.capture(scope))
        self._caches[found] = on_disk
        return found

    def remove(self, region: Region) -> None:
        del self._caches[region]

    def recapture(self, region: Region, scope: Scope) -> Region:
        """The same with its program, which the disk does not keep."""
        captured = self._caches[region].capture(scope)
        self._caches = {captured if r is region else r: c for r, c in self._caches.items()}
        return captured

    def store(self, region: Region) -> None:
        self._caches[region].store(region)


class RegionCache:
    """A site's regions on disk that follow these `earlier` ones. See `Request` for the rest."""

    def __init__(
        self,
        statement: Statement,
        is_loop: bool,
        settings: Settings,
        earlier: Sequence[Region],
        terms: Terms,
    ) -> None:
        hints: list[Mapping[str, Any]] = [region.summary.hints for region in earlier]
        self._request = Request(
            statement, is_loop, hints, settings.insists, settings.on_device, *terms
        )
        self._settings = settings
        history = sha256("".join(region.summary.guards for region in earlier).encode()).hexdigest()
        place = (
            statement.script.digest,
            statement.number,
            is_loop,
            terms.may_wait,
            terms.loosens,
            terms.stops_at_loops,
        )
        # A summary's estimates turn on NumPy's speed here.
        machine = sys.flags.optimize, processor.has_vector_math()
        self._key = f"region {place} {settings} {history} {machine}"

    def find(self, scope: Scope) -> Region | None:
        stored = (pickle.loads(entry) for entry in self._entries().values())
        alike = (entry for entry in stored if self._is_what_capture_gives(entry[0]))
        regions = (Region(summary, self._settings, stored=code) for summary, code in alike)
        return next((region for region in regions if region.is_made_for(scope)), None)

    def _is_what_capture_gives(self, summary: Summary) -> bool:
        """It may have been read under another limit, which it stayed within or was cut off at."""
        most = self._request.most_expressions
        if summary.was_cut_off:
            return summary.most_expressions == most
        return summary.expressions <= most

    def capture(self, scope: Scope) -> Region:
        from fusejit.frontend.capture.region import capture

        def is_library(value: Any) -> bool:
            return is_library_object(value, scope.function.__globals__)

        summary, program = capture(self._request, scope._asdict(), is_library)
        collect_young()
        return Region(summary, self._settings, program)

    def store(self, region: Region) -> None:
        summary = region.summary
        with suppress(pickle.PicklingError, TypeError, AttributeError):
            facts = summary.guards, summary.pins, summary.constants, summary.expressions
            name = sha256(pickle.dumps((*facts, summary.consulted))).digest()
            entries = {name: pickle.dumps((summary, region.stored))}
            entries |= {key: entry for key, entry in self._entries().items() if key != name}
            cache.store(self._key, pickle.dumps(dict(list(entries.items())[:_MOST_STORED])))

    def _entries(self) -> dict[bytes, bytes]:
        data = cache.load(self._key)
        entries: dict[bytes, bytes] = pickle.loads(data) if data else {}
        return entries
