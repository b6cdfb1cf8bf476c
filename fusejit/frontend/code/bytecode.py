"""Reads from bytecode which variable a result is bound to, and which operands are literals.

These only name stages and pick what to compile in, so a wrong guess cannot change a value.
"""

import bisect
import dis
import weakref
from collections import defaultdict
from collections.abc import Callable
from types import CodeType, FrameType
from typing import TypeVar

from fusejit.immutable import immutable
from fusejit.ir.line import Line

T = TypeVar("T")
# The position of a value within nested tuples, outermost first.
Path = tuple[int, ...]

_STORES = ("STORE_FAST", "STORE_DEREF", "STORE_GLOBAL", "STORE_NAME")
_INERT = ("NOP", "EXTENDED_ARG", "KW_NAMES", "PRECALL", "RESUME", "NOT_TAKEN")
NO_FALLING_THROUGH = {
    *("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"),
    *("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"),
}
# An assignment's target follows its value closely, unless the value is one of a long tuple.
_MAX_DISTANCE = 400
_MOST_REMEMBERED = 4096


@immutable
class Step:
    """An instruction, and the change that it makes to the depth of the stack."""

    name: str
    argument: object
    offset: int
    effect: int


@immutable
class Fate:
    """Step number `step` takes a value, which is then `depth` from the top and at `path`."""

    step: int
    depth: int
    path: Path


class Listing:
    """The instructions of one code object."""

    def __init__(self, code: CodeType) -> None:
        self.steps = [step for found in dis.get_instructions(code) for step in _steps(found)]
        self.offsets = [step.offset for step in self.steps]
        self.literals: dict[int, set[int]] = defaultdict(set)
        self.lines: dict[int, Line] = {}
        self.returned: dict[object, Path] = {}
        for number, step in enumerate(self.steps):
            is_number = isinstance(step.argument, int | float | complex)
            if step.name in ("LOAD_CONST", "LOAD_SMALL_INT") and is_number:
                if fate := self._follow(number, ()):
                    self.literals[fate.step].add(id(step.argument))
            elif step.name.startswith("LOAD_FAST"):
                fate = self._follow(number, ())
                if fate and self.steps[fate.step].name == "RETURN_VALUE":
                    self.returned[step.argument] = fate.path

    def step_at(self, offset: int) -> int:
        """The step that is running when a frame's last instruction is at `offset`."""
        number = bisect.bisect_right(self.offsets, offset) - 1
        return number + (self.steps[number].name == "PRECALL")

    def first_step_at(self, offset: int) -> int:
        """Where a jump to `offset` arrives."""
        return bisect.bisect_left(self.offsets, offset)

    def destination(self, number: int, path: Path) -> tuple[str, Path | None]:
        """The variable that gets part `path` of a step's result, and its path when returned."""
        fate = self._follow(number, path)
        if fate is None:
            return "", None
        step = self.steps[fate.step]
        if step.name == "RETURN_VALUE":
            return "", fate.path
        is_stored = step.name in _STORES or (step.name == "STORE_ATTR" and fate.depth == 1)
        if is_stored and not fate.path:
            return str(step.argument), self.returned.get(step.argument)
        return "", None

    def _follow(self, number: int, path: Path) -> Fate | None:
        """Track the result of a step on the stack, through tuples, to the step that takes it."""
        depth = 0
        for _ in range(_MAX_DISTANCE):
            number += 1
            if number >= len(self.steps):
                break
            step = self.steps[number]
            count = step.argument if isinstance(step.argument, int) else 0
            if step.name in _INERT:
                continue
            if step.name in ("LOAD_ATTR", "LOAD_METHOD") and depth == 0:
                return Fate(number, depth, path)
            if step.name == "JUMP_FORWARD":
                number = self.first_step_at(count) - 1
            elif step.name == "SWAP":
                depth = {0: count - 1, count - 1: 0}.get(depth, depth)
            elif step.name == "BUILD_TUPLE" and depth < count:
                depth, path = 0, (count - 1 - depth, *path)
            elif step.name == "UNPACK_SEQUENCE" and depth == 0 and path:
                depth, path = path[0], path[1:]
            elif depth + step.effect < (0 if step.name.startswith(("STORE", "POP")) else 1):
                return Fate(number, depth, path)
            else:
                depth += step.effect
        return None


# By identity: for code that has been given hooks, the original and the offset behind each unit.
_origins: dict[int, tuple[CodeType, list[int], object]] = {}


def note_origin(rewritten: CodeType, original: CodeType, offsets: list[int]) -> None:
    identity, origins = id(rewritten), _origins
    origins[identity] = original, offsets, weakref.ref(rewritten, lambda _: origins.pop(identity))


def is_rewritten(code: CodeType) -> bool:
    return id(code) in _origins


def original_of(code: CodeType) -> CodeType:
    return _origins[id(code)][0] if id(code) in _origins else code


def locate(frame: FrameType) -> tuple[CodeType, int]:
    """The code that the user wrote, and the step of it that a frame is at."""
    code, offset = frame.f_code, frame.f_lasti
    if id(code) in _origins:
        code, offsets, _ = _origins[id(code)]
        offset = offsets[offset // 2]
    return code, listing_of(code).step_at(offset)


def by_code(question: Callable[[CodeType], T]) -> Callable[[CodeType], T]:
    """Remember the answers by identity: code is slow to hash, and equal code may be another's."""
    answers: dict[int, tuple[CodeType, T]] = {}

    def remembered(code: CodeType) -> T:
        found = answers.get(id(code))
        if found is None:
            if len(answers) > _MOST_REMEMBERED:
                answers.clear()
            found = answers[id(code)] = code, question(code)
        return found[1]

    return remembered


listing_of = by_code(Listing)


def _steps(found: dis.Instruction) -> list[Step]:
    name, argument, offset = found.opname, found.argval, found.offset
    # Python 3.13 packs two loads or stores of variables into one instruction.
    if name.count("_FAST") == 2:
        first = "STORE_FAST" if name.startswith("STORE") else "LOAD_FAST"
        second = "STORE_FAST" if name.endswith("STORE_FAST") else "LOAD_FAST"
        halves = zip((first, second), argument, strict=True)
        return [Step(half, of, offset, 1 if half == "LOAD_FAST" else -1) for half, of in halves]
    # Python 3.11 counts a call's arguments against PRECALL.
    if name == "CALL":
        return [Step(name, argument, offset, -1 - argument)]
    return [Step(name, argument, offset, dis.stack_effect(found.opcode, found.arg, jump=False))]
