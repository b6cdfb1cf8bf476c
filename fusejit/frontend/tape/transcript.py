"""What a session tells whoever is writing a replay of it."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from fusejit.frontend.tape.ops import View
from fusejit.frontend.tape.segment import Segment


class Transcript(Protocol):
    """A session drops its transcript when it does something that is not told here."""

    def add_launch(self, segment: Segment) -> None: ...

    def assume(self, view: View, contents: Any) -> None:
        """Python saw these contents of an array from before the call, which no kernel wrote."""

    def add_call(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any
    ) -> Any:
        """A library call that keeps no state was made. Returns what the function should get."""
