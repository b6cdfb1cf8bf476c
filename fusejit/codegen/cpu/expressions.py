"""A kernel's expressions as LLVM instructions. `dialect` says which of them are indices."""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir

from fusejit.codegen import indices
from fusejit.codegen.control_flow import choose
from fusejit.codegen.variables import Typed, Variables
from fusejit.ir.expr import BOOL, INT64, DType
from fusejit.scalars import DTYPES, cost, result_dtype, storage_dtype, supports, type_name
from fusejit.scalars.dtypes import FLOAT64, part_dtype
from fusejit.scalars.llvm import emit, llvm_type
from fusejit.scalars.spelling import CONSTANTS, OP_OF_OPERATOR

WORD = ir.IntType(64)
_BYTE, _BIT = ir.IntType(8), ir.IntType(1)
_CASTS = {type_name(dtype): dtype for dtype in DTYPES}
_LITERAL_TYPES = {bool: BOOL, int: INT64, float: FLOAT64}

# Takes a builder and indices, and gives an index.
IndexFunction = Callable[..., ir.Value]


def pointer_type(dtype: DType) -> ir.Type:
    return (_BYTE if dtype == BOOL else llvm_type(dtype)).as_pointer()


def load(builder: ir.IRBuilder, address: ir.Value, dtype: DType) -> ir.Value:
    if dtype.kind == "c":
        pair = llvm_type(dtype)(None)
        for part, at in enumerate(_parts(builder, address)):
            pair = builder.insert_value(pair, load(builder, at, part_dtype(dtype)), part)
        return pair
    value = builder.load(address)
    return builder.icmp_unsigned("!=", value, _BYTE(0)) if dtype == BOOL else value


def store(builder: ir.IRBuilder, address: ir.Value, value: Typed) -> None:
    if value.dtype.kind == "c":
        for part, at in enumerate(_parts(builder, address)):
            builder.store(builder.extract_value(value.llvm, part), at)
    else:
        llvm = builder.zext(value.llvm, _BYTE) if value.dtype == BOOL else value.llvm
        builder.store(llvm, address)


def _parts(builder: ir.IRBuilder, pair: ir.Value) -> list[ir.Value]:
    field = ir.IntType(32)
    return [builder.gep(pair, [field(0), field(part)], inbounds=True) for part in range(2)]


class Expressions:
    """`pointers` have the type of their elements. `cost` and `accesses` tally what was written."""

    def __init__(
        self,
        builder: ir.IRBuilder,
        variables: Variables,
        pointers: Mapping[str, Typed],
        functions: Mapping[str, IndexFunction],
        fastmath: bool,
    ) -> None:
        self._builder, self._variables, self._pointers = builder, variables, pointers
        self._functions, self._fastmath = functions, fastmath
        self.cost = self.accesses = 0

    def index(self, node: ast.expr) -> ir.Value:
        builder = self._builder
        match node:
            case ast.Constant(int(value)):
                return WORD(int(value))
            case ast.BinOp(left, op, right):
                operator = indices.OPERATORS[type(op).__name__]
                return operator(builder, self.index(left), self.index(right))
            case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
                return WORD(-value)
            case ast.UnaryOp(ast.USub(), operand):
                return builder.neg(self.index(operand))
            case ast.IfExp(test, then, otherwise):
                sides = (partial(self.typed_index, side) for side in (then, otherwise))
                return choose(self._builder, self.test(test), *sides).llvm
        return self._cast(self.data(node), INT64).llvm

    def typed_index(self, node: ast.expr) -> Typed:
        return Typed(self.index(node), INT64)

    def test(self, node: ast.expr) -> ir.Value:
        builder = self._builder
        match node:
            case ast.Compare(left, ops, others):
                values = [self.index(operand) for operand in (left, *others)]
                symbols = (indices.COMPARISONS[type(op).__name__] for op in ops)
                return reduce(builder.and_, map(builder.icmp_signed, symbols, values, values[1:]))
            case ast.BoolOp(op, tests):
                return self._combine(isinstance(op, ast.Or), tests)
            case ast.UnaryOp(ast.Not(), operand):
                return builder.not_(self.test(operand))
        return builder.icmp_unsigned("!=", self.index(node), WORD(0))

    def _combine(self, is_or: bool, tests: Sequence[ast.expr]) -> ir.Value:
        """Makes all the tests at once, unless one may be there to keep a load in bounds."""
        first, *rest = tests
        if not rest or not any(isinstance(n, ast.Subscript) for t in rest for n in ast.walk(t)):
            return reduce(self._builder.or_ if is_or else self._builder.and_, map(self.test, tests))
        sides = [lambda: Typed(_BIT(is_or), BOOL), lambda: Typed(self._combine(is_or, rest), BOOL)]
        return choose(self._builder, self.test(first), *(sides if is_or else reversed(sides))).llvm

    def data(self, node: ast.expr) -> Typed:
        match node:
            case ast.Name(name) if name not in CONSTANTS:
                return self._variables.read(name)
            case ast.Subscript():
                address, dtype = self.element(node)
                return Typed(load(self._builder, address, dtype), dtype)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._apply(OP_OF_OPERATOR[type(op)], self.data(left), self.data(right))
            case ast.Call(ast.Name(name), args):
                return self._call(name, args)
            case ast.IfExp(test, then, otherwise):
                sides = (partial(self.data, side) for side in (then, otherwise))
                return choose(self._builder, self.test(test), *sides)
            case ast.UnaryOp(op, operand) if _number(node) is None:
                return self._apply(OP_OF_OPERATOR[type(op)], self.data(operand))
        number = _number(node)
        assert number is not None, f"a kernel cannot hold {ast.unparse(node)}"
        return _constant(number, _LITERAL_TYPES[type(number)])

    def element(self, node: ast.Subscript) -> Typed:
        """Its address, and the type that is stored there."""
        pointer, dtype = self.pointer(node.value)
        self.accesses += 1
        return Typed(indices.element_address(self._builder, pointer, self.index(node.slice)), dtype)

    def pointer(self, node: ast.expr) -> Typed:
        assert isinstance(node, ast.Name)
        return self._pointers[node.id]

    def _apply(self, op: str, *args: Typed) -> Typed:
        values, dtypes = zip(*args, strict=True)
        if not supports(op, dtypes):
            raise TypeError(f"a kernel calls {op}{dtypes}, which takes no such types")
        dtype = result_dtype(op, dtypes)
        self.cost += cost(op, dtypes[0])
        return Typed(emit(self._builder, op, values, dtypes, dtype, self._fastmath), dtype)

    def _call(self, name: str, args: Sequence[ast.expr]) -> Typed:
        builder = self._builder
        if name in self._functions:
            return Typed(self._functions[name](builder, *map(self.index, args)), INT64)
        if name in _CASTS:
            if (number := _number(args[0])) is not None:
                return _constant(number, _CASTS[name])
            return self._cast(self.data(args[0]), _CASTS[name])
        if name in indices.FUNCTIONS:
            function = partial(indices.FUNCTIONS[name], builder)
            return Typed(reduce(function, map(self.index, args)), INT64)
        if name == "clamp_index":
            value = self.data(args[0])
            wide, stop = self._cast(value, INT64).llvm, self.index(args[1])
            return Typed(indices.clamp(builder, wide, stop, value.dtype == np.uint64), INT64)
        if name == "opaque_zero":
            return Typed(builder.sext(indices.opaque_zero(builder), WORD), INT64)
        return self._apply(name, *map(self.data, args))

    def _cast(self, value: Typed, dtype: DType) -> Typed:
        if value.dtype == dtype:
            return value
        return Typed(emit(self._builder, "cast", [value.llvm], [value.dtype], dtype), dtype)


def _number(node: ast.expr) -> Any:
    """The value of a literal, or None for any other expression."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return CONSTANTS.get(name)
        case ast.UnaryOp(ast.USub(), operand) if (value := _number(operand)) is not None:
            return -value
    return None


def _constant(number: float, dtype: DType) -> Typed:
    value = dtype.type(number).view(storage_dtype(dtype)).item()
    parts = [value.real, value.imag] if dtype.kind == "c" else value
    return Typed(ir.Constant(llvm_type(dtype), parts), dtype)
