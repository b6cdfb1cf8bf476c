"""What the user asked to measure."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Options:
    size: Literal["toy", "cpu"]
    programs: frozenset[str]  # empty for all
    peers: tuple[str, ...]
    mallocs: tuple[str, ...]

    def chosen(self, programs: dict) -> dict:
        return {n: p for n, p in programs.items() if not self.programs or n in self.programs}
