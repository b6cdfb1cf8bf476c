"""Finds the stages that a block repeats on other arrays, as an unrolled loop or a helper does.

In kernels of their own they are compiled once. Sharing loops with unrelated stages would make each
of those kernels different, and spare no traffic.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import reduce
from operator import or_

from fusejit.autoschedule.profile import Profile
from fusejit.autoschedule.rules import is_face
from fusejit.ir.expr import Apply
from fusejit.ir.program import Stage
from fusejit.ir.rewrite import walk

_LEAST_REPEATS = 3


class Repetition:
    """`is_stored` tells the stages that their readers are sure to load from memory."""

    def __init__(
        self, profiles: Mapping[Stage, Profile], is_stored: Callable[[Profile], bool]
    ) -> None:
        self._profiles, self._is_stored = profiles, is_stored
        self._patterns: dict[Profile, int] = {}
        # Sets of arrays and stored stages, with a bit for each.
        self._touched: dict[Profile, int] = {}
        self._bits: dict[Stage | int, int] = {}
        numbers: dict[Hashable, int] = {}
        for profile in profiles.values():
            self._patterns[profile] = numbers.setdefault(self._pattern(profile), len(numbers))
            self._touched[profile] = reduce(or_, self._touches(profile), 0)
        self._counts = Counter(self._patterns.values())

    def keeps_apart(self, profile: Profile, others: Iterable[Profile]) -> bool:
        """Whether a stage had better stay out of the kernel of some others."""
        others = list(others)
        is_related = any(self._touched[profile] & self._touched[other] for other in others)
        return not is_related and any(map(self._is_repeated, (profile, *others)))

    def _is_repeated(self, profile: Profile) -> bool:
        """A pointwise stage or a face compiles faster beside another than it would alone."""
        is_costly = profile.has_long_reduction or (profile.is_shifted and not is_face(profile))
        return is_costly and self._counts[self._patterns[profile]] >= _LEAST_REPEATS

    def _pattern(self, profile: Profile) -> Hashable:
        stage = profile.stage
        producers = map(self._profiles.__getitem__, stage.producers)
        places = [node.at for node in profile.loads] + [write.at for write in profile.writes]
        return (
            stage.shape,
            stage.dtypes,
            stage.reducer and stage.reducer.kinds,
            tuple(node.op for node in walk(stage.body) if isinstance(node, Apply)),
            tuple(index.constant for at in places for index in at),
            tuple(self._patterns[producer] for producer in producers if producer.is_private),
        )

    def _touches(self, profile: Profile) -> Iterable[int]:
        yield from (self._bit(write.array.memory) for write in profile.writes)
        for source in (source for source in profile.stage.sources if source.shape):
            if not isinstance(source, Stage):
                yield self._bit(source.memory)
            elif self._is_stored(producer := self._profiles[source]):
                yield self._bit(source)
            else:
                yield self._touched[producer]

    def _bit(self, key: Stage | int) -> int:
        return self._bits.setdefault(key, 1 << len(self._bits))
