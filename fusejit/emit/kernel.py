"""A lowered kernel as one Python function."""

import ast

import numpy as np

from fusejit import scalars
from fusejit.emit.code import KernelCode, Parameter, Scratch, TaskBound
from fusejit.emit.comments import comment_on
from fusejit.emit.indices import IndexWriter
from fusejit.emit.names import Names
from fusejit.emit.nodes import assign, call, name, number
from fusejit.ir.expr import Apply, Const, Expr, Position, Scalar, Select
from fusejit.ir.index import ZERO, Size, Var
from fusejit.ir.ranges import evaluate
from fusejit.ir.simplify import specialise
from fusejit.lower.kernel_ir import (
    SHUFFLE,
    AwaitCopies,
    Barrier,
    Body,
    For,
    If,
    KernelIR,
    Let,
    Read,
    Statement,
    Storage,
    Store,
    statements,
    storages,
    stores_in,
)
from fusejit.schedule.gpu_limits import MOST_ALONG
from fusejit.schedule.nest import LANE

# Leaves room for a loop's last step past its stop, which is longest over a grid's y or z axis.
_MOST_INT32 = 2**31 - 1 - MOST_ALONG["blockIdx.y"]
_REGISTERS = ("register", "span")


def emit(kernel: KernelIR, function_name: str, fastmath: bool) -> KernelCode:
    return _Emitter(kernel, fastmath).module(function_name)


class _Emitter:
    def __init__(self, kernel: KernelIR, fastmath: bool) -> None:
        self.kernel, self.fastmath = kernel, fastmath
        self.names = Names()
        self.indices = IndexWriter(self._index_name, self._value, kernel.target == "cuda")
        self.used: dict[Var | Size | Scalar, None] = {}
        self.annotations: list[ast.Name] = []
        self.storages = storages(kernel.body)
        self._has_tiles = any(buffer.memory != "global" for buffer in kernel.buffers.values())
        self._lanes: dict[Var | Size, str] = {}
        self._filling: Storage | None = None
        self.array_names = {storage.name for storage in self.storages if storage.array}

    def module(self, function_name: str) -> KernelCode:
        kernel, on_gpu = self.kernel, self.kernel.target == "cuda"
        function_name = self.names.fresh(function_name)
        loaded = {span for s in statements(kernel.body) if (span := _loaded_span(s))}
        memory = [s for s in self.storages if s.memory != "register" and s not in loaded]
        written = _written(kernel.body)
        # In order of use, so that like work on other arrays has the same machine code.
        memory.sort(key=lambda storage: (storage.array is None, storage in written))
        for storage in memory:
            self._storage_name(storage)
        declared = [s for s in memory if on_gpu and s.memory in ("shared", "local", "span")]
        body = self._body(kernel.body)
        hardware = [
            self._define(var, name(f"cuda.{axis}"))
            for var, axis in kernel.hardware.items()
            if var in self.used
        ]
        parameters = self._parameters([s for s in memory if s not in declared], written)
        narrow = on_gpu and self.indices.largest <= _MOST_INT32
        index_type = np.dtype(np.int32 if narrow else np.int64)
        for annotation in self.annotations:
            annotation.id = index_type.name
        (function,) = ast.parse("def kernel(): pass").body
        assert isinstance(function, ast.FunctionDef)
        function.name = function_name
        function.args.args = [ast.arg(parameter.name) for parameter in parameters]
        function.body = [*map(self._declare, declared), *hardware, *body]
        return KernelCode(
            function_name,
            kernel.target,
            ast.Module([function], []),
            parameters,
            index_type,
            kernel.grid,
            kernel.block,
            sum(storage.padded_bytes for storage in declared if storage.memory == "shared"),
            kernel.buffers,
            kernel.stages,
            kernel.work,
            self.fastmath,
        )

    def _parameters(self, pointers: list[Storage], written: set[Storage]) -> tuple[Parameter, ...]:
        kernel = self.kernel
        parameters = [
            Parameter(
                self._storage_name(storage),
                storage.array or Scratch(storage.dtype, evaluate(storage.size)),
                storage in written,
            )
            for storage in pointers
        ]
        given = [thing for thing in self.used if isinstance(thing, Scalar)]
        parameters += [Parameter(self.names.of(scalar, ""), scalar) for scalar in given]
        sizes = sorted((s for s in self.used if isinstance(s, Size)), key=lambda s: s.serial)
        parameters += [Parameter(self._index_name(size), size.value) for size in sizes]
        own = {s.var for s in statements(kernel.body) if isinstance(s, For | Let)}
        own.update(kernel.hardware, kernel.tasks)
        counters = [var for var in self.used if isinstance(var, Var) and var not in own]
        parameters += [Parameter(self._index_name(var), var) for var in counters]
        for var in kernel.tasks:
            parameters.append(Parameter(self._index_name(var), TaskBound(var is kernel.tasks[1])))
        return tuple(parameters)

    def _index_name(self, atom: Var | Size) -> str:
        self.used[atom] = None
        return self._lanes.get(atom) or self.names.of(atom, atom.name)

    def _storage_name(self, storage: Storage) -> str:
        if storage.memory in ("shared", "local", "global") and storage.name in self.array_names:
            return self.names.of(storage, f"{storage.name}_tile")
        return self.names.of(storage, storage.name or "array")

    def _declare(self, storage: Storage) -> ast.stmt:
        size, dtype = number(evaluate(storage.size)), name(scalars.type_name(storage.dtype))
        memory = "shared" if storage.memory == "shared" else "local"
        return assign(self._storage_name(storage), call(f"cuda.{memory}.array", size, dtype))

    def _define(self, var: Var, value: ast.expr) -> ast.stmt:
        # The width is known only when every index has been seen.
        self.annotations.append(ast.Name("", ast.Load()))
        target = ast.Name(self._index_name(var), ast.Store())
        return ast.AnnAssign(target, self.annotations[-1], value, simple=1)

    def _body(self, body: Body) -> list[ast.stmt]:
        nodes: list[ast.stmt] = []
        start = 0
        for statement in body:
            if isinstance(statement, AwaitCopies):
                nodes.append(ast.Expr(call("commit_copies")))
            filled = self._newly_filled(statement)
            nodes.append(self._statement(statement))
            # `ast.unparse` asks only statements for their line.
            nodes[-1].lineno = 1
            if filled:
                comment_on(
                    nodes[start], self._storage_name(filled), self.kernel.buffers[filled.name]
                )
            if isinstance(statement, Barrier) or not _only_registers(statement):
                start = len(nodes)
        return nodes or [ast.Pass()]

    def _newly_filled(self, statement: Statement) -> Storage | None:
        """The one stage that a statement stores, in a kernel of several, if it is another."""
        if not self._has_tiles:
            return None
        stored = {s for s in _written((statement,)) if s.memory not in _REGISTERS}
        if len(stored) != 1 or (storage := stored.pop()) is self._filling:
            return None
        self._filling = storage
        return storage if storage.name in self.kernel.buffers else None

    def _statement(self, statement: Statement) -> ast.stmt:
        match statement:
            case Let(var, value):
                spelled = self.indices.index(value)
                self.indices.define(var, value)
                return self._define(var, spelled)
            case For(var, start, stop, body, mode, step=step):
                function = "unroll" if mode == "unroll" else "range"
                if mode == "unroll":
                    start, stop = specialise(start), specialise(stop)
                bounds = [self.indices.index(start), self.indices.index(stop), number(step)]
                bounds = bounds if step != 1 else bounds[start is ZERO : 2]
                self.indices.start_loop(var)
                return self._loop(var, call(function, *bounds), body)
            case If(conditions, then, otherwise):
                test = self.indices.test(conditions)
                return ast.If(test, self._body(then), self._body(otherwise) if otherwise else [])
            case Store(targets, (first, *rest), "vector_load"):
                lanes = ast.Tuple([self._target(target) for target in targets], ast.Store())
                vector = call("load_vector", *self._place(first), number(1 + len(rest)))
                return ast.Assign([lanes], vector)
            case Store((first, *_), values, "vector_store"):
                lanes = ast.Tuple([self._value(value) for value in values], ast.Load())
                return ast.Expr(call("store_vector", *self._place(first), lanes))
            case Store((Read(span),), (first,), "span_load"):
                loaded = call("load_span", *self._place(first), *_counts(span))
                return assign(self._storage_name(span), loaded)
            case Store((first,), (Read(span),), "span_store"):
                held = name(self._storage_name(span))
                return ast.Expr(call("store_span", *self._place(first), held, *_counts(span)))
            case Store((target, *rest), (source, *_), "async"):
                places = (*self._place(target), *self._place(source))
                return ast.Expr(call("copy_async", *places, number(1 + len(rest))))
            case Store(targets, values, "transpose"):
                return ast.Expr(call("transpose_square", *self._rows(targets), *self._rows(values)))
            case Store((target,), (chunk, *bounds), "stream"):
                places = (*self._place(target), *self._place(chunk))
                return ast.Expr(call("stream_store", *places, *map(self._count, bounds)))
            case Store((), (first, count), "prefetch"):
                return ast.Expr(call("prefetch", *self._place(first), self._count(count)))
            case AwaitCopies(pending):
                return ast.Expr(call("wait_copies", number(pending)))
            case Store((target,), (value,)):
                spelled = self._value(value)
                return ast.Assign([self._target(target)], spelled)
            case Barrier():
                return ast.Expr(call("cuda.syncthreads"))
        raise AssertionError(f"lowering left {statement}")

    def _loop(self, var: Var, values: ast.expr, body: Body) -> ast.stmt:
        """Loops over lanes share a name, unless one is inside another."""
        if var.name == LANE:
            self._lanes[var] = self.names.of((LANE, len(self._lanes)), LANE)
        loop = ast.For(ast.Name(self._index_name(var), ast.Store()), values, self._body(body), [])
        self._lanes.pop(var, None)
        return loop

    def _place(self, node: Expr) -> tuple[ast.expr, ast.expr]:
        assert isinstance(node, Read)
        return name(self._storage_name(node.storage)), self.indices.index(node.address)

    def _count(self, node: Expr) -> ast.expr:
        assert isinstance(node, Position | Const)
        return (
            self.indices.index(node.index)
            if isinstance(node, Position)
            else number(int(node.value))
        )

    def _rows(self, starts: tuple[Expr, ...]) -> tuple[ast.expr, ...]:
        first, second = starts
        assert isinstance(first, Read) and isinstance(second, Read)
        return (*self._place(first), self.indices.index(second.address - first.address))

    def _target(self, node: Expr) -> ast.expr:
        target = self._value(node)
        assert isinstance(target, ast.Name | ast.Subscript)
        target.ctx = ast.Store()
        return target

    def _value(self, node: Expr) -> ast.expr:
        match node:
            case Const():
                return scalars.literal(node.value, node.dtype)
            case Scalar():
                self.used[node] = None
                return name(self.names.of(node, node.name or "scalar"))
            case Position(index):
                return call("int64", self.indices.index(index))
            case Read(storage) if storage.memory == "register":
                return name(self._storage_name(storage))
            case Read():
                return ast.Subscript(*self._place(node), ast.Load())
            case Select(conditions, then, otherwise):
                test = self.indices.test(conditions)
                return ast.IfExp(test, self._value(then), self._value(otherwise))
            case Apply(op, (value, Const() as mask)) if op == SHUFFLE:
                return call(op, self._value(value), number(int(mask.value)))
            case Apply(op, args):
                spelled, dtypes = [self._value(arg) for arg in args], [arg.dtype for arg in args]
                return scalars.spell(op, spelled, dtypes, node.dtype)
        raise AssertionError(f"lowering left {node}")


def _loaded_span(statement: Statement) -> Storage | None:
    match statement:
        case Store((Read(span),), _, "span_load"):
            return span
    return None


def _counts(span: Storage) -> tuple[ast.expr, ast.expr]:
    return number(span.size.constant), number(span.lanes)


def _only_registers(statement: Statement) -> bool:
    return all(storage.memory in _REGISTERS for storage in _written((statement,)))


def _written(body: Body) -> set[Storage]:
    targets = (target for store in stores_in(body) for target in store.targets)
    return {target.storage for target in targets if isinstance(target, Read)}
