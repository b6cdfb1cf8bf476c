"""Makes the loop compiler take the short loops of a script, at moments that a seed draws."""

import contextlib
import functools
import random
from collections import Counter
from unittest import mock

from fusejit.baseline import captures, costs, interpreter, offers, scouts, sites, twins, watcher
from fusejit.codegen import machine
from fusejit.driver import tiers
from fusejit.frontend.capture import batches, context, inline, loops
from fusejit.frontend.python import handover
from fusejit.host import main, sharing, threads
from fusejit.runtime import cache
from property_tests.python_fuzzer.launches import SHARED, interpreted_launches

# The shares of scripts that go through LLVM's optimiser, and that have real kernels too.
_OPTIMISED, _WITH_KERNELS = 0.2, 0.01
# Another region may start after every exit and at every call, so there could be dozens.
_MOST_CAPTURES = (1, 1, 2, 2, 3, 8)

# What has become of the scripts and their loops, and the reasons for leaving work to Python.
OUTCOMES, REASONS = Counter(), Counter()


class _Moments:
    """Python may run any trip itself, and a new process finds only what is on disk."""

    def __init__(self, rng):
        self._rng, self._captures_left = rng, rng.choice(_MOST_CAPTURES)
        self._odds_of_waiting = rng.choice((0, 0, 0, 0.2, 0.5))
        self._odds_of_forgetting = rng.choice((0, 0, 0.3))
        self._starts_anywhere = rng.random() < 0.3
        self._run, self._capture = sites.Site.run, captures.RegionCache.capture
        self._loop = interpreter.Frame.loop
        # The loops that Python has come to, and the last region that ran for each loop or block.
        self.loops, self.regions = set(), {}

    def loop(self, frame, loop, cursor):
        if cursor is None or cursor.remaining() != 0:
            self.loops.add(loop)
        return self._loop(frame, loop, cursor)

    def region_of(self, loop):
        """A loop over an iterator has a region for its body."""
        return self.regions.get((loop, True)) or self.regions.get((loop.body[0], False))

    def run(self, site, scope, ahead=1):
        statement, is_loop = site.statement, site._is_loop
        if not is_loop and statement.index and not self._starts_anywhere:
            return None
        if self._rng.random() < self._odds_of_waiting:
            return None
        if site.running and self._rng.random() < self._odds_of_forgetting:
            site.__init__(statement, is_loop, site._settings)
        outcome = self._run(site, scope, ahead)
        if outcome is not None and site.running:
            self.regions[statement, is_loop] = site.running[0]
        return outcome

    def capture(self, region_cache, scope):
        self._captures_left -= 1
        if self._captures_left < 0:
            with mock.patch.object(context, "_MOST_OPERATIONS", 0):
                return self._capture(region_cache, scope)
        found = self._capture(region_cache, scope)
        REASONS.update({note.reason for note in found.summary.notes if note.is_exit})
        return found


def _settings(rng, moments):
    """By the object that has each."""
    disk, is_strict = {}, rng.random() < 0.15
    first_offered = rng.choice((0, 0, 0, 20))
    least_shared = rng.choice((0, 0, sharing.LEAST_SHARED_WORK))
    return {
        costs: {
            "least_effort": lambda *args: 0,
            "most_expressions": lambda *args: rng.choice((40, *[1e9] * 20)),
            "FEW_VISITS": rng.choice((0, 16)),
            "LEAST_SAVING": -1e30,
            "ENTRY_SECONDS": -1e9,
            "_EXIT_SECONDS": -1e9,
            "_LEAST_TRIPS_OF_A_REGION": 0,
            "least_saving": lambda *args: -1e30,
        },
        scouts: {"_TRIPS_TO_SPARE_ONE": rng.choice((1, 16, 16))},
        sites: {"_is_watched": lambda: rng.random() < 0.3},
        sites.Site: {"run": lambda *args: moments.run(*args)},
        interpreter.Frame: {"loop": lambda *args: moments.loop(*args)},
        captures.RegionCache: {"capture": lambda *args: moments.capture(*args)},
        tiers: {"reaches_long_loops": lambda *call: True},
        offers: {
            "watcher": lambda settings, package: watcher.watcher(
                settings._replace(is_strict=is_strict), package
            )
        },
        handover: {
            "most_recorded_trips": lambda loop: first_offered,
            "MOST_RECORDED_TRIPS": first_offered // 2,
        },
        twins: {"_HEAVY_SECONDS": rng.choice([0, *[1e9] * 5]), "ENTRY_SECONDS": 0},
        interpreter: {"_TRIAL_STARTS": rng.choice((2, 256, 256))},
        batches: {
            "LEAST_TILED_BYTES": rng.choice((0, 0, 1e9)),
            "TILED_TRIPS": rng.choice((2, 4, 12)),
            "_LEAST_ALTERNATED_BYTES": 0,
            "_LEAST_SWEEP": rng.choice((2, 10)),
        },
        loops: {"_LEAST_OF_ITS_OWN": rng.choice((3, 20, 20))},
        inline: {"MOST_ELEMENTS": rng.choice((0, 0, 6, 128, 128))},
        main: {"WORK_BETWEEN_POLLS": rng.choice((0, 100, 10**8, 10**8))},
        sharing: {"LEAST_SHARED_WORK": least_shared, "_LEAST_WORK_PER_STORE": 0},
        threads: {"LEAST_SHARED_WORK": 0, "WORK_BETWEEN_POLLS": rng.choice((50, 10**8))},
        cache: {"load": disk.get, "store": disk.__setitem__},
    }


def _gpu_settings(rng):
    from fusejit.driver import gpu_loops
    from fusejit.host.cuda import nests, placement

    return {
        gpu_loops: {
            "has_tests_or_elements": lambda loop: True,
            "_bodies": functools.cache(gpu_loops._bodies.__wrapped__),
        },
        nests: {"_LEAST_SPREAD_TRIPS": rng.choice((0, 0, 8))},
        placement: {"LEAST_LAUNCHED_WORK": rng.choice((0, 0, 0, 2000))},
    }


@contextlib.contextmanager
def compiling_loops(seed, on_gpu=False):
    rng = random.Random(f"tiering {seed}")
    moments, realism = _Moments(rng), rng.random()
    settings, labels = _settings(rng, moments), []
    settings |= _gpu_settings(rng) if on_gpu else {}
    with contextlib.ExitStack() as stack:
        if realism < _WITH_KERNELS:
            del settings[cache]
            labels.append("scripts with real kernels")
        else:
            stack.enter_context(interpreted_launches())
        if realism < _OPTIMISED:
            labels.append("scripts optimised by LLVM")
        else:
            build = machine.object_code
            settings[machine] = {"object_code": lambda text, _: build(text, machine.Effort.QUICK)}
        for owner, values in settings.items():
            stack.enter_context(mock.patch.multiple(owner, **values))
        watcher.watcher.cache_clear()
        stack.callback(watcher.watcher.cache_clear)
        yield
    compiled = list(filter(None, map(moments.region_of, moments.loops)))
    OUTCOMES.update(labels)
    OUTCOMES["scripts that ran native code"] += bool(moments.regions)
    OUTCOMES["scripts that shared a loop's trips"] += realism >= _WITH_KERNELS and bool(SHARED)
    OUTCOMES["loops that Python came to"] += len(moments.loops)
    OUTCOMES["loops compiled"] += len(compiled)
    OUTCOMES["loops compiled with no exit to Python"] += sum(not r.summary.stops for r in compiled)
