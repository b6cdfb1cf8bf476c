"""Makes a replay out of one recorded call."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from fusejit.frontend.python.recording import record
from fusejit.frontend.replay import dry_run
from fusejit.frontend.replay.actions import Actions, Runner
from fusejit.frontend.replay.addresses import guard_addresses
from fusejit.frontend.replay.guards import Guards
from fusejit.frontend.replay.reach import Reach
from fusejit.frontend.replay.slots import Node
from fusejit.frontend.replay.source import NotReplayable, Replay, Source
from fusejit.frontend.replay.state import State
from fusejit.frontend.replay.tripwires import Tripwires
from fusejit.frontend.replay.varying import Followed
from fusejit.frontend.tape.memory import HOST, Memory
from fusejit.frontend.tape.options import Call, Options
from fusejit.frontend.tape.segment import Key, Segment
from fusejit.frontend.tape.trace import statements
from fusejit.frontend.tape.transcript import Given, Launch, Transcript


class Capture:
    """A call that is about to be recorded. The driver adds the `runners` of its segments."""

    def __init__(self, reach: Reach | None, memory: Memory) -> None:
        self.reach = reach or Reach()
        self.memory = memory
        self.before = State(self.reach)
        self.tripwires = Tripwires(self.reach.tripwires)
        self.runners: dict[Key, Runner] = {}


def exact_replay(capture: Capture, call: Call) -> Replay:
    """A replay for the very numbers that the call had."""
    return _Writer(capture).finish(capture.before, call)


def following_replay(capture: Capture, real: Transcript, varying: Sequence[Node]) -> Replay:
    """A replay for other values of `varying`, from a dry run that launches what `real` did."""
    if not _assumptions_hold(real, capture.memory):
        raise NotReplayable("the call overwrote a value that steered it")
    reach, writer = capture.reach, _Writer(capture, set(varying))
    ledger: dict[str, Any] = {}
    stand_ins = {
        node: Followed(node.value, writer.guards.name(node), writer.source, ledger)
        for node in varying
    }
    with dry_run.rewound(reach, capture.before, stand_ins) as (fn, args, kwargs):
        before = State(reach)
        with Tripwires(reach.tripwires, abort=True):
            call = record(fn, args, kwargs, Options(Segment.arrays, strict=True))
        dry = call.transcript
        if dry is None or len(dry.launches) != len(real.launches):
            raise NotReplayable("the function treats a stand-in unlike its number")
        dry.launches = list(map(_with_origins, real.launches, dry.launches))
        return writer.finish(before, call)


class _Writer:
    """Writes the guards on a call's reach, and then what the call did."""

    def __init__(self, capture: Capture, varying: Collection[Node] = ()) -> None:
        self._capture = capture
        self._arrays = capture.reach.of_type(np.ndarray)
        self.source = Source()
        self.guards = Guards(self.source, capture.reach, capture.before, varying)
        names = [self.guards.name(node) for node in self._arrays]
        guard_addresses(self.source, names, [node.value for node in self._arrays])

    def finish(self, before: State, call: Call) -> Replay:
        capture, transcript = self._capture, call.transcript
        assert transcript
        if any(id(node.value) not in transcript.wrapped for node in self._arrays):
            raise NotReplayable("plain NumPy could reach an array without the recorder")
        if any(type(output.value) is np.bool_ for output in transcript.outputs.values()):
            raise NotReplayable("NumPy's booleans are singletons, which hides where one went")
        actions = Actions(self.source, capture.reach, self.guards, transcript, capture.memory)
        actions.require_assumptions()
        actions.launch(capture.runners)
        for slot, value in before.changes():
            actions.store(slot, value)
        return self.source.finish(actions.value(call.result))


def _assumptions_hold(transcript: Transcript, memory: Memory) -> bool:
    for place, expected in transcript.assumptions:
        source = transcript.sources[place.source]
        assert isinstance(source, Given)
        array = memory.readable(HOST.view(source.array, place.form, place.offset))
        if array.tobytes() != expected.tobytes():
            return False
    return True


def _with_origins(real: Launch, dry: Launch) -> Launch:
    """The real launch, with the dry run's arrays and with the stand-ins behind its scalars.

    Scalars that are one object share a slot, so the two runs may number them differently.
    """
    origins: dict[int, Any] = {}
    work, slots = _apart_from_scalars(real)
    dry_work, dry_slots = _apart_from_scalars(dry)
    if work != dry_work:
        raise NotReplayable("the function treats a stand-in unlike its number")
    for slot, dry_slot in zip(slots, dry_slots, strict=True):
        origin = dry.origins[dry_slot] if type(dry.origins[dry_slot]) is Followed else None
        if origins.setdefault(slot, origin) is not origin:
            raise NotReplayable("two numbers that may differ were one object in the real run")
    by_slot = tuple(origins.get(slot) for slot in range(len(real.scalars)))
    return Launch(real.key, dry.sources, real.scalars, by_slot)


def _apart_from_scalars(launch: Launch) -> tuple[list[object], list[int]]:
    """What a launch does, with values for its scalars; and their slots, in order of use."""
    work: list[object] = [launch.key.trace.slots]
    slots = []
    for statement, trips in statements(launch.key.trace.parts):
        work += [trips, statement._replace(operands=())]
        for operand in statement.operands:
            if isinstance(operand, int):
                slots.append(operand)
                work.append((type(launch.scalars[operand]), launch.scalars[operand].tobytes()))
            else:
                work.append(operand)
    return work, slots
