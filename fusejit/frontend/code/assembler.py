"""Takes a code object apart into instructions, and puts a changed list of them together."""

import dis
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from types import CodeType
from typing import Any, NamedTuple

_CACHES: Any = dis._inline_cache_entries  # type: ignore[attr-defined]
_LONG_FORM, _NO_POSITION = 14, 15


class Instruction(NamedTuple):
    """A jump's `target` is the number of an instruction of the original code."""

    name: str
    argument: int = 0
    target: int | None = None


class Handler(NamedTuple):
    """An entry of the exception table, in numbers of instructions."""

    start: int
    stop: int
    target: int
    depth: int
    pushes_offset: bool


class Disassembly:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.instructions: list[dis.Instruction] = []
        # By offset. A jump may arrive at an instruction's prefix.
        self.numbers: dict[int, int] = {}
        for found in dis.get_instructions(code):
            self.numbers[found.offset] = len(self.instructions)
            if found.opname != "EXTENDED_ARG":
                self.instructions.append(found)
        self.numbers[len(code.co_code)] = len(self.instructions)
        at = self.numbers
        self.handlers = [
            Handler(at[entry.start], at[entry.end], at[entry.target], entry.depth, entry.lasti)
            for entry in dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        ]

    def unchanged(self, found: dis.Instruction) -> Instruction:
        target = self.numbers[found.argval] if found.opcode in dis.hasjrel else None
        return Instruction(found.opname, found.arg or 0, target)

    def assemble(
        self, groups: Sequence[Sequence[Instruction]], **changes: Any
    ) -> tuple[CodeType, list[int]]:
        """Code in which each group stands for one instruction, with its position and handler.

        The list has the original offset behind each of the new code's units.
        """
        encoded = [_encode(group, 0, None) for group in groups]
        jumping = [at for at, group in enumerate(groups) if any(i.target for i in group)]
        starts: list[int] = []
        # A jump that needs another prefix moves what follows it, so repeat until none does.
        while starts != (starts := [0, *accumulate(len(units) // 2 for units in encoded)]):
            for at in jumping:
                encoded[at] = _encode(groups[at], starts[at], starts)
        owners = [
            found
            for found, units in zip(self.instructions, encoded, strict=True)
            for _ in range(len(units) // 2)
        ]
        code = self.code.replace(
            co_code=b"".join(encoded),
            co_linetable=line_table(self.code.co_firstlineno, [i.positions for i in owners]),
            co_exceptiontable=bytes(_exception_table(self.handlers, starts)),
            **changes,
        )
        return code, [found.offset for found in owners]


def _encode(group: Sequence[Instruction], start: int, starts: Sequence[int] | None) -> bytes:
    units = bytearray()
    for name, argument, target in group:
        opcode = dis.opmap[name]
        caches = _CACHES.get(name, 0) if isinstance(_CACHES, dict) else _CACHES[opcode]
        for prefixes in range(4):
            if target is not None and starts:
                after = start + len(units) // 2 + prefixes + 1 + caches
                argument = abs(starts[target] - after)
            if argument < 256 << 8 * prefixes:
                break
        for place in range(prefixes, 0, -1):
            units += bytes([dis.EXTENDED_ARG, argument >> 8 * place & 255])
        units += bytes([opcode, argument & 255]) + bytes(2 * caches)
    return bytes(units)


def line_table(line: int, positions: Iterable[Any]) -> bytes:
    """The format of `co_linetable`, for a (line, end line, column, end column) for each unit."""
    table = bytearray()
    for (first, last, left, right), run in groupby(positions):
        count = len(list(run))
        for done in range(0, count, 8):
            form = _NO_POSITION if first is None else _LONG_FORM
            table.append(128 | form << 3 | min(count - done, 8) - 1)
            if first is None:
                continue
            step, line = first - line, first
            columns = (0 if column is None else column + 1 for column in (left, right))
            for number in (2 * abs(step) + (step < 0), max((last or 0) - first, 0), *columns):
                *low, high = _digits(number)
                table += bytes([*(digit | 64 for digit in low), high])
    return bytes(table)


def _exception_table(handlers: Sequence[Handler], starts: Sequence[int]) -> Iterator[int]:
    for start, stop, target, depth, pushes_offset in handlers:
        size, mark = starts[stop] - starts[start], 128
        for number in (starts[start], size, starts[target], depth << 1 | pushes_offset):
            *high, low = reversed(_digits(number))
            for byte in (*(digit | 64 for digit in high), low):
                yield byte | mark
                mark = 0


def _digits(number: int) -> list[int]:
    """In base 64, least first."""
    return [number >> place & 63 for place in range(0, number.bit_length() or 1, 6)]
