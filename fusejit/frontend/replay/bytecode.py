"""The names through which a function's bytecode can reach anything outside its own frame."""

import dis
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType

# The `id` of a code object, and a line of it. A line of None stands for all of them.
Spot = tuple[int, int | None]
# A variable and the attributes that are taken from it at once, as in `np.linalg.norm`.
Chain = tuple[str, ...]

_ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD"}
_UNNAMED_ACCESS = {"LOAD_BUILD_CLASS", "MATCH_CLASS", "DELETE_DEREF"}
# These lead from a harmless value to a file, raw memory, a frame or attributes named by text.
_LEAKY_ATTRIBUTES = {"tofile", "dump", "base", "ctypes", "format", "format_map"}
_LEAKY_PREFIXES = ("__", "gi_", "cr_", "ag_")


def _spots_by_name() -> dict[str, set[Spot]]:
    return defaultdict(set)


def _spots_by_chain() -> dict[Chain, set[Spot]]:
    return defaultdict(set)


@dataclass(frozen=True)
class Names:
    """Where each name is loaded or stored, in a function and the code nested in it.

    `unsafe` are the spots that do anything else to the outside, or that catch an exception:
    what a handler learns, such as a missing attribute, has no guard.
    """

    globals: dict[Chain, set[Spot]] = field(default_factory=_spots_by_chain)
    cells: dict[Chain, set[Spot]] = field(default_factory=_spots_by_chain)
    attributes: dict[str, set[Spot]] = field(default_factory=_spots_by_name)
    stored_variables: set[str] = field(default_factory=set)
    stored_attributes: set[str] = field(default_factory=set)
    unsafe: set[Spot] = field(default_factory=set)


def names_in(code: CodeType) -> Names:
    # Code objects compare by content, while a spot is about the very object.
    return _names_in(code, id(code))


@lru_cache(maxsize=1024)
def _names_in(code: CodeType, identity: int) -> Names:
    names = Names()
    for inner in _nested(code):
        instructions = [i for i in dis.get_instructions(inner) if i.opname != "EXTENDED_ARG"]
        for position in range(len(instructions)):
            _note(names, inner, instructions, position)
    return names


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _note(names: Names, code: CodeType, instructions: list[dis.Instruction], at: int) -> None:
    instruction = instructions[at]
    name, spot = instruction.argval, (id(code), _line(instruction))
    match instruction.opname:
        case "LOAD_GLOBAL":
            names.globals[_chain(instructions, at)].add(spot)
        case "STORE_GLOBAL":
            names.globals[(name,)].add(spot)
            names.stored_variables.add(name)
        case "LOAD_DEREF":
            names.cells[_chain(instructions, at)].add(spot)
        case "STORE_DEREF":
            names.cells[(name,)].add(spot)
            names.stored_variables.add(name)
        case "LOAD_ATTR" | "LOAD_METHOD" | "LOAD_SUPER_ATTR" | "STORE_ATTR" if not _is_leaky(name):
            names.attributes[name].add(spot)
            if instruction.opname == "STORE_ATTR":
                names.stored_attributes.add(name)
        case "PUSH_EXC_INFO" if instructions[at + 1].opname != "WITH_EXCEPT_START":
            names.unsafe.add((id(code), _line(instructions[at + 1])))
        case opname if instruction.opcode in dis.hasname or opname in _UNNAMED_ACCESS:
            names.unsafe.add(spot)


def _chain(instructions: list[dis.Instruction], at: int) -> Chain:
    end = at + 1
    while instructions[end].opname in _ATTRIBUTE_LOADS:
        end += 1
    return tuple(instruction.argval for instruction in instructions[at:end])


def _is_leaky(attribute: str) -> bool:
    return attribute in _LEAKY_ATTRIBUTES or attribute.startswith(_LEAKY_PREFIXES)


def _line(instruction: dis.Instruction) -> int | None:
    return instruction.positions.lineno if instruction.positions else None
