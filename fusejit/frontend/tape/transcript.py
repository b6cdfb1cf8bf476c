"""What a run did to arrays, in terms that let it be done again without the function."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from fusejit.frontend.tape.forms import Form
from fusejit.frontend.tape.ops import Buffer, View
from fusejit.frontend.tape.segment import Key, Segment
from fusejit.frontend.tape.trace import Role


@dataclass(frozen=True, eq=False)
class Given:
    """An array that existed before the call."""

    array: Any


@dataclass(frozen=True, eq=False)
class Fresh:
    """An array that the call allocates."""

    form: Form
    is_zeroed: bool = False


@dataclass(frozen=True, eq=False)
class Constant:
    """An array made from Python values, which is only read. A loop's table has `origins`."""

    array: Any
    origins: tuple[Any, ...] = ()


Source = Given | Fresh | Constant


class Place(NamedTuple):
    """The view of `form` that starts `offset` bytes after the first element of a source."""

    source: int
    form: Form
    offset: int


@dataclass(frozen=True, eq=False)
class Launch:
    """A segment. `origins` are the objects that its scalars were made from."""

    key: Key
    sources: tuple[int, ...]
    scalars: tuple[Any, ...]
    origins: tuple[Any, ...]

    @cached_property
    def places(self) -> tuple[Place, ...]:
        """By `Array.slot`."""
        regions = self.key.translation.regions
        return tuple(Place(self.sources[slot], form, offset) for slot, form, offset in regions)


@dataclass(frozen=True, eq=False)
class Output:
    """A value that left the function. One that `is_view` is not its source, though it covers it."""

    value: Any
    place: Place
    is_scalar: bool
    is_view: bool
    writeable: bool


@dataclass(eq=False)
class Transcript:
    """`assumptions` are contents of given arrays that Python saw before anything wrote them.

    `outputs` go by the identity of their value.
    """

    sources: list[Source] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    assumptions: list[tuple[Place, Any]] = field(default_factory=list)
    outputs: dict[int, Output] = field(default_factory=dict)
    # The identities of the arrays from before the call that were replaced by recording ones.
    wrapped: frozenset[int] = frozenset()
    _assumed: set[Place] = field(default_factory=set)

    def place(self, view: View) -> Place:
        view = view.housed()
        return Place(self._source(view.buffer), view.form, view.offset)

    def assume(self, view: View, contents: Any) -> None:
        place = self.place(view)
        if place not in self._assumed:
            self._assumed.add(place)
            self.assumptions.append((place, contents.copy()))

    def add_launch(self, segment: Segment) -> None:
        slots = segment.key.trace.slots
        sources = [
            self._add(Fresh(slot.form)) if slot.role is Role.TEMPORARY else self._source(buffer)
            for slot, buffer in zip(slots, segment.buffers, strict=True)
        ]
        origins = tuple([number.origin for number in segment.numbers])
        self.launches.append(Launch(segment.key, tuple(sources), segment.scalars, origins))

    def _source(self, buffer: Buffer) -> int:
        if buffer.source is None:
            if buffer.given:
                buffer.source = self._add(Given(buffer.storage))
            elif buffer.known is not None and buffer.known is buffer.storage:
                buffer.source = self._add(Constant(buffer.storage, buffer.origins))
            else:
                buffer.source = self._add(Fresh(buffer.form, buffer.is_zeroed))
        return buffer.source

    def _add(self, source: Source) -> int:
        self.sources.append(source)
        return len(self.sources) - 1
