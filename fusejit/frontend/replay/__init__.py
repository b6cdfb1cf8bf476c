"""Repeats a recorded call without running its Python, when guards prove that it would be the same.

`reach` finds all that a call could touch, `tripwires` checks that the recorded run stayed within
it, and `guards`, `addresses` and `actions` write one function that tests the reach and repeats the
run. `dry_run` and `varying` let numbers change between calls. `capture` puts these together,
and `replays` keeps the results.
"""

from fusejit.frontend.replay.replays import Replays
from fusejit.frontend.replay.source import MISS

__all__ = ["MISS", "Replays"]
