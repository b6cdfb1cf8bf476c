"""The body of a function in the kernels' dialect, as the blocks of an LLVM function."""

import ast
from collections.abc import Container, Mapping, Sequence

from llvmlite import ir

from fusejit.codegen.control_flow import ControlFlow
from fusejit.codegen.cpu.expressions import WORD, Expressions, IndexFunction, store
from fusejit.codegen.cpu.streams import prefetch, stream_store
from fusejit.codegen.cpu.transposes import transpose_square
from fusejit.codegen.indices import opaque
from fusejit.codegen.quick_builder import QuickBuilder
from fusejit.codegen.variables import Typed, Variables
from fusejit.ir.expr import INT64


class FunctionWriter:
    """`arguments` are numbers, or pointers with the type of their elements.

    The optimiser is not to see through the definitions that are `hidden`.
    `latches` has the branch that repeats each `for` loop. The syntax tree is only read.
    """

    def __init__(
        self,
        function: ir.Function,
        arguments: Mapping[str, Typed],
        functions: Mapping[str, IndexFunction],
        fastmath: bool = False,
        only_indices: bool = False,
        hidden: Container[ast.stmt] = (),
    ) -> None:
        entry, start = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(entry).branch(start)
        self._builder = QuickBuilder(start)
        self._variables = Variables(self._builder)
        self._flow = ControlFlow(self._builder, self._variables, self._statements)
        pointers = {}
        for name, argument in arguments.items():
            if isinstance(argument.llvm.type, ir.PointerType):
                pointers[name] = argument
            else:
                self._variables.write(name, argument)
        self.values = Expressions(self._builder, self._variables, pointers, functions, fastmath)
        self._value = self.values.typed_index if only_indices else self.values.data
        self._hidden = hidden
        self.latches: list[tuple[ast.For, ir.Instruction]] = []

    def write(self, body: Sequence[ast.stmt]) -> None:
        self._statements(body)
        self._builder.ret(WORD(0))
        self._variables.finish()

    def _statements(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            self._statement(statement)

    def _statement(self, statement: ast.stmt) -> None:
        builder, values = self._builder, self.values
        match statement:
            case ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                index = values.index(value)
                index = opaque(builder, index) if statement in self._hidden else index
                self._variables.write(name, Typed(index, INT64))
            case ast.Assign([target], value):
                self._assign(target, self._value(value))
            case ast.AugAssign(target, op, value):
                self._assign(target, self._value(ast.BinOp(target, op, value)))
            case ast.For(iter=ast.Call(args=bounds)):
                latch = self._flow.loop(statement, [*map(values.typed_index, bounds)])
                self.latches.append((statement, latch))
            case ast.While():
                self._while(statement)
            case ast.If():
                self._flow.branch(statement, values.test(statement.test))
            case ast.Expr(ast.Call(ast.Name("transpose_square"), args)):
                rows, columns = (
                    (values.pointer(pointer).llvm, *map(values.index, steps))
                    for pointer, *steps in (args[:3], args[3:])
                )
                transpose_square(builder, rows, columns)
            case ast.Expr(ast.Call(ast.Name("stream_store"), [array, at, chunk, first, *bounds])):
                run, dtype = values.element(ast.Subscript(array, at))
                source, _ = values.element(ast.Subscript(chunk, first))
                stream_store(builder, run, source, dtype.itemsize, *map(values.index, bounds))
            case ast.Expr(ast.Call(ast.Name("prefetch"), [array, at, ast.Constant(int(count))])):
                pointer, dtype = values.pointer(array)
                prefetch(builder, pointer, values.index(at), count * dtype.itemsize)
            case ast.Expr(ast.Call() as call):
                values.data(call)
            case ast.Return(ast.expr() as value):
                builder.ret(values.index(value))
                builder.position_at_end(builder.append_basic_block())
            case ast.Pass() | ast.Expr(ast.Constant(str())):
                pass
            case _:
                raise AssertionError(f"a kernel cannot hold {ast.unparse(statement)}")

    def _assign(self, target: ast.expr, value: Typed) -> None:
        if isinstance(target, ast.Name):
            self._variables.write(target.id, value)
            return
        assert isinstance(target, ast.Subscript)
        address, dtype = self.values.element(target)
        if dtype != value.dtype:
            raise TypeError(f"a kernel stores a {value.dtype} among {dtype}")
        store(self._builder, address, value)

    def _while(self, loop: ast.While) -> None:
        builder, known = self._builder, self._variables.branch()
        test, body, done = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        self._variables.resume(known, [loop])
        builder.cbranch(self.values.test(loop.test), body, done)
        builder.position_at_end(body)
        self._statements(loop.body)
        builder.branch(test)
        builder.position_at_end(done)
        self._variables.resume(known, [loop])
