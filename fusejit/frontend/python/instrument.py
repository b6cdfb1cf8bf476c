"""Rewrites bytecode so that whatever could look into an object, or change one, calls a hook.

`x.name` becomes `attribute(x, "name")`, `a + b` becomes `binary(a, b, "+")`, and `f(x)` becomes
`callee(f)(x)`. Jumps, variables and exception handlers stay, and CPython runs the result. Code with
an instruction that is not listed here is not read, so a new Python cannot give a wrong answer.
"""

import dis
import inspect
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

from fusejit.frontend.code.assembler import Disassembly, Instruction
from fusejit.frontend.code.bytecode import NO_FALLING_THROUGH, by_code, note_origin

Hook = TypeVar("Hook", bound=Callable[..., Any])
Group = list[Instruction]

_HOOKS: dict[str, Callable[..., Any]] = {}
_VERSION = sys.version_info[:2]
_NEWEST = (3, 14)
# A call's slot for `self`, empty unless it calls a method, lies above the function from 3.13 on.
_NULL_IS_ABOVE = _VERSION >= (3, 13)
_EXTRA_STACK = 8

# These only move values about, or make new objects that hold them.
_INERT = frozenset(
    """
    NOP RESUME NOT_TAKEN POP_TOP POP_ITER END_FOR END_SEND COPY SWAP PUSH_NULL MAKE_CELL
    COPY_FREE_VARS LOAD_CONST LOAD_SMALL_INT LOAD_COMMON_CONSTANT LOAD_ASSERTION_ERROR LOAD_CLOSURE
    LOAD_BUILD_CLASS LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_AND_CLEAR LOAD_FAST_LOAD_FAST STORE_FAST
    STORE_FAST_LOAD_FAST STORE_FAST_STORE_FAST DELETE_FAST BUILD_TUPLE BUILD_LIST BUILD_SLICE
    BUILD_STRING BUILD_CONST_KEY_MAP BUILD_INTERPOLATION BUILD_TEMPLATE LIST_APPEND LIST_TO_TUPLE
    MAKE_FUNCTION SET_FUNCTION_ATTRIBUTE CALL_INTRINSIC_1 CALL_INTRINSIC_2 RETURN_VALUE RETURN_CONST
    RETURN_GENERATOR YIELD_VALUE SEND CLEANUP_THROW FOR_ITER JUMP_FORWARD JUMP_BACKWARD_NO_INTERRUPT
    POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE POP_JUMP_FORWARD_IF_NONE POP_JUMP_FORWARD_IF_NOT_NONE
    RAISE_VARARGS RERAISE POP_EXCEPT CHECK_EXC_MATCH CHECK_EG_MATCH PREP_RERAISE_STAR
    WITH_EXCEPT_START MATCH_KEYS GET_LEN
    """.split()  # noqa: SIM905
)
# By instruction: the hook that filters an operand, and the operand's depth on the stack.
_FILTERS = {
    **dict.fromkeys(("GET_ITER", "UNPACK_SEQUENCE"), ("iterable", 1)),
    **dict.fromkeys(("UNPACK_EX", "LIST_EXTEND"), ("unpacked", 1)),
    **dict.fromkeys(("BEFORE_WITH", "LOAD_SPECIAL"), ("manager", 1)),
    **dict.fromkeys(("DICT_UPDATE", "DICT_MERGE"), ("mapping", 1)),
    **dict.fromkeys(("MATCH_SEQUENCE", "MATCH_MAPPING"), ("subject", 1)),
    "GET_YIELD_FROM_ITER": ("delegate", 1),
    "SET_UPDATE": ("keys", 1),
    "SET_ADD": ("key", 1),
    "MAP_ADD": ("key", 2),
}
_UNARY = {"UNARY_NEGATIVE": "neg", "UNARY_POSITIVE": "pos", "UNARY_INVERT": "invert"}
_CONVERSIONS = (None, str, repr, ascii)
_POP = Instruction("POP_TOP")


class _Unknown(Exception):
    """An instruction that has no rewriting."""


def hook(function: Hook) -> Hook:
    """Make a function known to rewritten code by its name."""
    _HOOKS[function.__name__] = function
    return function


@by_code
def instrumented(code: CodeType) -> CodeType | None:
    """The code with hooks, or None if it cannot be read. Code nested in it is left as it is."""
    if _VERSION > _NEWEST or code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        return None
    rewriter = _Rewriter(code)
    try:
        groups = [rewriter.rewrite(at) for at in range(len(rewriter.instructions))]
    except _Unknown:
        return None
    changed, offsets = rewriter.assemble(
        groups, co_consts=tuple(rewriter.constants), co_stacksize=code.co_stacksize + _EXTRA_STACK
    )
    note_origin(changed, code, offsets)
    return changed


class _Rewriter(Disassembly):
    def __init__(self, code: CodeType) -> None:
        super().__init__(code)
        self.constants = list(code.co_consts)
        self._places: dict[tuple[type, object], int] = {}
        self._stacks = {} if _NULL_IS_ABOVE else self._find_nulls()

    def rewrite(self, at: int) -> Group:
        found = self.instructions[at]
        name, same = found.opname, self.unchanged(found)
        if name == "CALL_INTRINSIC_1" and found.argrepr == "INTRINSIC_UNARY_POSITIVE":
            name = "UNARY_POSITIVE"
        if name in _INERT:
            return [same]
        if name in _FILTERS:
            return [*self._filter(*_FILTERS[name]), same]
        if name in _UNARY:
            return self._call("unary", 1, _UNARY[name])
        if "BORROW" in name:
            # A flush may unbind a variable, so the stack needs a reference of its own.
            return [same._replace(name=name.replace("_BORROW", ""))]
        if "JUMP" in name:
            return self._jump(same)
        if name.startswith("CALL") or name in ("PRECALL", "KW_NAMES"):
            return [*self._before_call(at), same]
        return self._access(found) or self._operator(found) or self._statement(found, same)

    def _access(self, found: dis.Instruction) -> Group | None:
        name, call, is_method = found.argval, self._call, bool((found.arg or 0) & 1)
        cell = Instruction("LOAD_FAST" if _VERSION >= (3, 13) else "LOAD_CLOSURE", found.arg or 0)
        bounds = Instruction("BUILD_SLICE", 2)
        match found.opname:
            case "LOAD_GLOBAL":
                return self._with_null(call("load_global", 0, name), is_method)
            case "STORE_GLOBAL":
                return [*call("store_global", 1, name), _POP]
            case "DELETE_GLOBAL":
                return [*call("delete_global", 0, name), _POP]
            case "LOAD_DEREF":
                return [cell, *call("load_cell", 1, name)]
            case "STORE_DEREF":
                return [cell, *call("store_cell", 2), _POP]
            case "DELETE_DEREF":
                return [cell, *call("delete_cell", 1), _POP]
            case "LOAD_ATTR":
                return self._with_null(call("attribute", 1, name), is_method and _VERSION > (3, 11))
            case "LOAD_METHOD":
                return self._with_null(call("attribute", 1, name), True)
            case "LOAD_SUPER_ATTR":
                return self._with_null(call("super_attribute", 3, name), is_method)
            case "STORE_ATTR":
                return [*call("store_attribute", 2, name), _POP]
            case "DELETE_ATTR":
                return [*call("delete_attribute", 1, name), _POP]
            case "BINARY_SUBSCR" | "BINARY_OP" if found.argrepr in ("", "[]"):
                return call("item", 2)
            case "BINARY_SLICE":
                return [bounds, *call("item", 2)]
            case "STORE_SUBSCR":
                return [*call("store_item", 3), _POP]
            case "STORE_SLICE":
                return [bounds, *call("store_item", 3), _POP]
            case "DELETE_SUBSCR":
                return [*call("delete_item", 2), _POP]
        return None

    def _operator(self, found: dis.Instruction) -> Group | None:
        argument, call = found.arg or 0, self._call
        match found.opname:
            case "BINARY_OP":
                return call("binary", 2, found.argrepr)
            case "COMPARE_OP":
                is_tested = found.argrepr.startswith("bool")
                return call("binary", 2, found.argval) + call("truth", 1) * is_tested
            case "IS_OP":
                return call("is_same", 2) + [Instruction("UNARY_NOT")] * argument
            case "CONTAINS_OP":
                return call("is_in", 2) + [Instruction("UNARY_NOT")] * argument
            case "TO_BOOL":
                return call("truth", 1)
            case "UNARY_NOT":
                return [*call("truth", 1), Instruction("UNARY_NOT")]
            case "FORMAT_VALUE":
                operands = (2,) if argument & 4 else (1, "")
                return call("formatted", *operands, _CONVERSIONS[argument & 3])
            case "FORMAT_SIMPLE":
                return call("formatted", 1, "", None)
            case "FORMAT_WITH_SPEC":
                return call("formatted", 2, None)
            case "CONVERT_VALUE":
                return call("formatted", 1, "", _CONVERSIONS[argument])
        return None

    def _statement(self, found: dis.Instruction, same: Instruction) -> Group:
        call, count = self._call, same.argument
        match found.opname:
            case "BUILD_SET":
                return [Instruction("BUILD_TUPLE", count), *call("build_set", 1)]
            case "BUILD_MAP":
                return [Instruction("BUILD_TUPLE", 2 * count), *call("build_dict", 1)]
            case "MATCH_CLASS":
                return call("match_class", 3, count)
            case "IMPORT_NAME":
                return call("import_module", 2, found.argval)
            case "IMPORT_FROM":
                return [Instruction("COPY", 1), *call("import_from", 1, found.argval)]
            case "PUSH_EXC_INFO":
                return [same, *call("caught", 0, None), _POP]
        raise _Unknown

    def _jump(self, same: Instruction) -> Group:
        group = [*self._call("safepoint", 0, None), _POP] if "BACKWARD" in same.name else []
        if same.name.endswith("_OR_POP"):
            name = same.name.removesuffix("_OR_POP").replace("JUMP", "POP_JUMP_FORWARD")
            return [Instruction("COPY", 1), *self._call("truth", 1), same._replace(name=name), _POP]
        # From 3.13 on, a test is an instruction of its own.
        if same.name.endswith(("_TRUE", "_FALSE")) and _VERSION < (3, 13):
            group += self._call("truth", 1)
        return [*group, same]

    def _before_call(self, at: int) -> Group:
        """Filter the function, ahead of the first of a call's instructions."""
        found = self.instructions[at]
        if found.opname == "CALL_FUNCTION_EX":
            depth = 2 if _VERSION >= (3, 14) else 1 + (found.arg or 0) % 2
            function = depth + 1 + _NULL_IS_ABOVE
            return self._filter("unpacked", depth) + self._filter("callee", function)
        if found.opname not in ("KW_NAMES", "PRECALL", "CALL", "CALL_KW"):
            raise _Unknown
        if self.instructions[at - 1].opname in ("KW_NAMES", "PRECALL"):
            return []
        count = self.instructions[at + (found.opname == "KW_NAMES")].arg or 0
        depth = count + 2 + (found.opname == "CALL_KW")
        stack = self._stacks.get(at)
        return self._filter("callee", depth - bool(stack and stack[-depth]))

    def _find_nulls(self) -> dict[int, tuple[bool, ...]]:
        """Which slots of the stack are empty before each instruction."""
        stacks: dict[int, tuple[bool, ...]] = {}
        handlers = {at: each for each in self.handlers for at in range(each.start, each.stop)}
        # A generator starts with the value that was sent to it.
        waiting = [(0, (False,) * bool(self.code.co_flags & inspect.CO_GENERATOR))]
        while waiting:
            at, stack = waiting.pop()
            if at in stacks:
                continue
            found, stacks[at] = self.instructions[at], stack
            if handler := handlers.get(at):
                pushed = (False,) * (1 + handler.pushes_offset)
                waiting.append((handler.target, stack[: handler.depth] + pushed))
            if found.opcode in dis.hasjrel:
                waiting.append((self.numbers[found.argval], _stack_after(found, stack, True)))
            if found.opname not in NO_FALLING_THROUGH:
                waiting.append((at + 1, _stack_after(found, stack, False)))
        return stacks

    def _constant(self, value: object) -> Instruction:
        if (type(value), value) not in self._places:
            self._places[type(value), value] = len(self.constants)
            self.constants.append(value)
        return Instruction("LOAD_CONST", self._places[type(value), value])

    def _call(self, name: str, operands: int, *constants: object) -> Group:
        """Replace the top of the stack by a hook's result.

        The hook sinks below its arguments, and is called as a method of the first of them.
        """
        count = operands + len(constants)
        group = [*map(self._constant, (*constants, _HOOKS[name]))]
        group += [Instruction("SWAP", depth) for depth in range(count + 1, 1, -1)]
        names = ("PRECALL", "CALL") if _VERSION == (3, 11) else ("CALL",)
        return group + [Instruction(each, count - 1) for each in names]

    def _filter(self, name: str, depth: int) -> Group:
        swap = [Instruction("SWAP", depth)] * (depth > 1)
        return swap + self._call(name, 1) + swap

    def _with_null(self, group: Group, is_called: bool) -> Group:
        null = [Instruction("PUSH_NULL")] + [Instruction("SWAP", 2)] * (not _NULL_IS_ABOVE)
        return group + null * is_called


def _stack_after(found: dis.Instruction, stack: tuple[bool, ...], jumps: bool) -> tuple[bool, ...]:
    name, effect = found.opname, dis.stack_effect(found.opcode, found.arg, jump=jumps)
    after = stack[: len(stack) + effect] + (False,) * effect
    if name == "PUSH_NULL" or name in ("CALL", "CALL_FUNCTION_EX"):
        return (*after[:-1], name == "PUSH_NULL")
    pushed = {"LOAD_GLOBAL": 2, "LOAD_METHOD": 1, "LOAD_ATTR": 1, "LOAD_SUPER_ATTR": -1}
    return (*after[:-2], True, False) if pushed.get(name) == effect else after
