"""How many pairs a long run has passed, and what their schedules used."""

import dataclasses
import json
import re
from dataclasses import dataclass, field

PRIMITIVES = (
    "split merge reorder bind unroll vectorize unswitch rfactor inline compute_root compute_at "
    "compute_with store_at double_buffer swizzle cache time_tile"
)
# What a schedule uses, and a pattern for the text that shows it.
FEATURES = {
    **{name: rf"\.{name}\(" for name in PRIMITIVES.split()},
    "split by parts": "parts=",
    "cache for a stage": r"\.cache\('\w+', ",
    **{f"{memory} memory": f"memory={memory!r}" for memory in ("local", "shared", "global")},
    **{axis: axis for kind in ("block", "thread") for axis in (f"{kind}Idx.{x}" for x in "xyz")},
    "several segments": "outputs ==",
}


def features_of(source):
    return [feature for feature, pattern in FEATURES.items() if re.search(pattern, source)]


@dataclass
class Tally:
    """`pairs` are digests of those that have passed. Hypothesis may draw one more than once."""

    pairs: set[str] = field(default_factory=set)
    uses: dict[str, int] = field(default_factory=lambda: dict.fromkeys(FEATURES, 0))
    cpu_seconds: float = 0.0

    @classmethod
    def load(cls, path):
        saved = json.loads(path.read_text())
        return cls(set(saved["pairs"]), cls().uses | saved["uses"], saved["cpu_seconds"])

    def save(self, path):
        draft = path.with_suffix(".new")
        draft.write_text(json.dumps(dataclasses.asdict(self), default=sorted))
        draft.replace(path)

    def add(self, passed, cpu_seconds):
        self.cpu_seconds += cpu_seconds
        for digest in passed.keys() - self.pairs:
            self.pairs.add(digest)
            for feature in passed[digest]:
                self.uses[feature] += 1

    def report(self):
        lines = [
            f"{len(self.pairs):,} distinct pairs passed in {self.cpu_seconds:,.0f} CPU-seconds."
        ]
        for feature, count in self.uses.items():
            lines.append(f"  {feature:<18}{count / max(1, len(self.pairs)):>7.1%}")
        return "\n".join(lines)
