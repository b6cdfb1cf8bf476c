"""Writes what a replay does once its guards hold: the launches, the stores and the result."""

from collections.abc import Callable, Mapping, Sequence
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from fusejit.frontend.replay import purity
from fusejit.frontend.replay.guards import Guards
from fusejit.frontend.replay.reach import Reach
from fusejit.frontend.replay.slots import Attribute, Slot
from fusejit.frontend.replay.source import NotReplayable, Source, as_tuple
from fusejit.frontend.replay.varying import Followed
from fusejit.frontend.tape.memory import HOST, Memory
from fusejit.frontend.tape.segment import Key
from fusejit.frontend.tape.transcript import Constant, Fresh, Given, Output, Place, Transcript
from fusejit.frontend.tape.zeros import untouched_zeros

# Runs a segment's kernels on its arrays and scalars.
Runner = Callable[[Sequence[Any], Sequence[Any]], object]


class Actions:
    def __init__(
        self, source: Source, reach: Reach, guards: Guards, transcript: Transcript, memory: Memory
    ) -> None:
        self._memory = memory
        self._source = source
        self._reach = reach
        self._guards = guards
        self._transcript = transcript
        self._storage: dict[int, str] = {}
        self._made: dict[int, tuple[str, object]] = {}

    def require_assumptions(self) -> None:
        source = self._source
        for place, expected in self._transcript.assumptions:
            array = self._readable(self._view(place))
            source.require(f"{array}.tobytes() == {source.constant(expected.tobytes())}")

    def launch(self, runners: Mapping[Key, Runner]) -> None:
        """Each array is allocated for its first launch, and dropped after its last."""
        source, launches = self._source, self._transcript.launches
        last_uses = {place.source: launch for launch in launches for place in launch.places}
        for output in self._transcript.outputs.values():
            last_uses.pop(output.place.source, None)
        for launch in launches:
            if launch.key not in runners:
                raise NotReplayable("a segment did not run in kernels")
            arrays = as_tuple([self._view(place) for place in launch.places])
            scalars = self._numbers(launch.scalars, launch.origins)
            source.actions.append(source.call(runners[launch.key], arrays, scalars))
            for number in {p.source for p in launch.places if last_uses.get(p.source) is launch}:
                if isinstance(self._transcript.sources[number], Fresh):
                    source.actions.append(f"del {self._storage[number]}")

    def store(self, slot: Slot, value: object) -> None:
        source, new = self._source, self.value(value)
        if isinstance(slot, Attribute):
            owner, name = self._guards.name(slot.owner), source.constant(slot.key)
            source.actions.append(source.call(object.__setattr__, owner, name, new))
        else:
            source.actions.append(f"{self._guards.place(slot)} = {new}")

    def value(self, value: Any) -> str:
        """An expression for the replay's counterpart of an object that outlived the run."""
        if type(value) is Followed:
            return value.name_in(self._source)
        if id(value) in self._reach.shared:
            name = self._guards.name(self._reach.shared[id(value)])
            return self._handed_over(name) if type(value) is np.ndarray else name
        is_output = id(value) in self._transcript.outputs
        if not is_output and (purity.is_value(value) or purity.is_constant(value)):
            return self._source.constant(value)
        if id(value) not in self._made:
            output = self._transcript.outputs.get(id(value))
            expression = self._output(output) if output else self._rebuilt(value)
            self._made[id(value)] = self._source.make(expression), value
        return self._made[id(value)][0]

    def _output(self, output: Output) -> str:
        view = self._view(output.place)
        if output.is_scalar:
            return f"{self._readable(view)}[()]"
        return self._handed_over(view, output.is_view, output.writeable)

    def _handed_over(self, array: str, is_view: bool = False, writeable: bool = True) -> str:
        if self._memory is HOST and writeable and not is_view:
            return array
        return self._source.call(self._memory.output, array, str(is_view), str(writeable))

    def _rebuilt(self, value: Any) -> str:
        source, cls = self._source, type(value)
        if cls in (tuple, list):
            items = [self.value(item) for item in value]
            return as_tuple(items) if cls is tuple else f"[{', '.join(items)}]"
        if cls is dict:
            pairs = (f"{self.value(key)}: {self.value(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if cls in (slice, range):
            return source.call(cls, *map(self.value, (value.start, value.stop, value.step)))
        if not purity.is_plain_class(cls) or isinstance(value, type):
            raise NotReplayable(f"the run made an object of type {cls.__name__}")
        sequence = self.value(tuple(value)) if isinstance(value, tuple) else "None"
        return source.call(_instance, source.constant(cls), sequence, self.value(_fields(value)))

    def _readable(self, array: str) -> str:
        return array if self._memory is HOST else self._source.call(self._memory.readable, array)

    def _view(self, place: Place) -> str:
        source, name = self._source, self._source_name(place.source)
        origin = self._transcript.sources[place.source]
        form = origin.form if isinstance(origin, Fresh) else HOST.form_of(origin.array)
        if place.form is form and place.offset == 0:
            return name
        return source.call(self._memory.view, name, source.constant(place.form), str(place.offset))

    def _source_name(self, number: int) -> str:
        if number not in self._storage:
            self._storage[number] = self._provide(self._transcript.sources[number])
        return self._storage[number]

    def _provide(self, origin: Given | Fresh | Constant) -> str:
        source = self._source
        match origin:
            case Given(array) if id(array) in self._reach.shared:
                return self._guards.name(self._reach.shared[id(array)])
            case Fresh(form, is_zeroed):
                allocate = untouched_zeros if is_zeroed else self._memory.allocate
                return source.make(source.call(allocate, source.constant(form)))
            case Constant(array, origins) if Followed in map(type, origins):
                numbers = self._numbers(list(array), origins)
                return source.fetch(source.call(np.array, numbers, source.constant(array.dtype)))
            case Constant(array):
                return source.constant(array)
        raise NotReplayable("an array was used that has no guard")

    def _numbers(self, numbers: Sequence[Any], origins: Sequence[Any]) -> str:
        """They are converted among the guards, since an integer may be out of range."""
        source = self._source
        if Followed not in map(type, origins):
            return source.constant(tuple(numbers))
        items = [
            source.call(type(number), origin.name_in(source))
            if type(origin) is Followed
            else source.constant(number)
            for number, origin in zip(numbers, origins, strict=True)
        ]
        return source.fetch(as_tuple(items))


def _fields(instance: object) -> dict[str, Any]:
    state = object.__getstate__(instance)
    own, slots = state if isinstance(state, tuple) else (state, None)
    return {**(own or {}), **(slots or {})}


def _instance(cls: Any, items: tuple[Any, ...] | None, fields: dict[str, Any]) -> Any:
    """Made as unpickling would make it, without running the class's own code."""
    if items is not None:
        instance = tuple.__new__(cls, items)
    else:
        instance = (SimpleNamespace if issubclass(cls, SimpleNamespace) else object).__new__(cls)
    for name, value in fields.items():
        if type(getattr(cls, name, None)) is MemberDescriptorType:
            object.__setattr__(instance, name, value)
        else:
            vars(instance)[name] = value
    return instance
