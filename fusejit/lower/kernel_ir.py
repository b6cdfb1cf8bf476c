"""The statements of a kernel, and the traversals that the passes share."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal

from fusejit.immutable import immutable
from fusejit.ir import rewrite, simplify
from fusejit.ir.expr import Apply, DType, Expr
from fusejit.ir.index import ONE, ZERO, Conditions, Index, Var, as_index
from fusejit.ir.program import VECTOR_BYTES, Array, Stage
from fusejit.ir.ranges import UNBOUNDED, evaluate, fails, holds, round_up
from fusejit.lower.buffers import Buffer
from fusejit.schedule.nest import Memory, Target

SHUFFLE = "shuffle_xor"
# The name of a value that has none. It is written `t1`, `t2` and so on, which leaves `t` to users.
TEMPORARY = "<t>"


@immutable(eq=False)
class Storage:
    """Flat memory: the caller's `array`, a buffer of the kernel's own, or one variable.

    A span is registers that are loaded or stored all at once, in vectors of so many `lanes`.
    """

    name: str
    dtype: DType
    memory: Memory | Literal["array", "register", "span"]
    size: Index = ONE
    array: Array | None = None
    lanes: int = 1

    @property
    def padded_bytes(self) -> int:
        """Its size with the padding that aligns the next buffer."""
        return round_up(evaluate(self.size) * self.dtype.itemsize, VECTOR_BYTES)


@immutable(eq=False)
class Read(Expr):
    """An element of storage, as a value or as a store's target.

    It exists where `valid` holds, which needs testing only if it is read speculatively.
    """

    storage: Storage
    address: Index
    valid: Conditions

    @property
    def dtype(self) -> DType:
        return self.storage.dtype

    @property
    def indices(self) -> tuple[Index, ...]:
        return (self.address, *self.valid)

    def rebuilt(self, operands: tuple[Expr, ...], indices: tuple[Index, ...]) -> Expr:
        return Read(self.storage, indices[0], indices[1:])

    def __repr__(self) -> str:
        return f"{self.storage.name}[{self.address}]"


def register(name: str, dtype: DType) -> Read:
    """A new scalar variable."""
    return Read(Storage(name, dtype, "register"), ZERO, ())


LoopMode = Literal["serial", "unroll", "vector"]
StoreForm = Literal[
    "scalar",
    "vector_load",
    "vector_store",
    "span_load",
    "span_store",
    "async",
    "transpose",
    "stream",
    "prefetch",
]


@immutable
class For:
    """An `ordered` loop carries a sliding or prefetched buffer from one iteration to the next."""

    var: Var
    start: Index
    stop: Index
    body: Body
    mode: LoopMode = "serial"
    ordered: bool = False
    step: int = 1


@immutable
class Let:
    """Names an index for the rest of the body. The variable's range holds only under its guard.

    A kernel is one Python scope, so a copy that gives it another value needs a new variable.
    """

    var: Var
    value: Index


@immutable
class If:
    conditions: Conditions
    then: Body
    otherwise: Body = ()


@immutable
class Store:
    """Evaluates all values, then stores all. In a vector form, one side is consecutive memory.

    In the async form both sides are, and the stores complete only by the next `AwaitCopies`.
    A transpose moves a square, and each side holds the starts of its first two rows.
    A span form moves a whole span, and each side holds its first element.
    A stream and a prefetch have their intrinsics' counts as further values.
    """

    targets: tuple[Expr, ...]
    values: tuple[Expr, ...]
    form: StoreForm = "scalar"


@immutable
class Barrier:
    pass


@immutable
class AwaitCopies:
    """Closes a group of async stores, and waits until only the last `pending` are unfinished."""

    pending: int


@immutable
class Produce:
    """Marks the statements that fill a stage's buffer, until barriers are placed.

    `prefetched` is that buffer, if it is being filled for a later iteration.
    """

    stage: Stage
    body: Body
    prefetched: tuple[Storage, ...] = ()


@immutable
class Unswitch:
    """Marks a body for the unswitch pass. `threads` are bound inside it."""

    body: Body
    threads: frozenset[Var]


Statement = For | Let | If | Store | Barrier | AwaitCopies | Produce | Unswitch
Body = tuple[Statement, ...]


@immutable(eq=False)
class KernelIR:
    """`hardware` names the variables that are thread and block indices.

    `tasks` holds the two ends of a CPU kernel's outermost loop.
    """

    target: Target
    body: Body
    hardware: Mapping[Var, str]
    tasks: tuple[Var, ...]
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    buffers: Mapping[str, Buffer]
    stages: tuple[str, ...]
    work: int


def free_variable(name: str) -> Var:
    """An index variable of which nothing is known."""
    return Var(name, as_index(UNBOUNDED), as_index(-UNBOUNDED))


def loop_over(var: Var, body: Iterable[Statement], mode: LoopMode = "serial") -> For:
    return For(var, var.start, var.stop, tuple(body), mode)


def guarded(conditions: Iterable[Index], then: Body, otherwise: Body = ()) -> Body:
    """An `If`, without the conditions that ranges decide."""
    undecided = tuple(dict.fromkeys(c for c in conditions if not holds(c)))
    if not undecided:
        return then
    if any(fails(condition) for condition in undecided):
        return otherwise
    return (If(undecided, then, otherwise),) if then or otherwise else ()


def bodies(statement: Statement) -> tuple[Body, ...]:
    match statement:
        case If(_, then, otherwise):
            return then, otherwise
        case For() | Produce() | Unswitch():
            return (statement.body,)
    return ()


def map_bodies(statement: Statement, change: Callable[[Body], Body]) -> Statement:
    match statement:
        case Store() | Let():
            return statement
        case If(conditions, then, otherwise):
            return If(conditions, change(then), change(otherwise) if otherwise else ())
        case For(var, start, stop, body, mode, ordered, step):
            return For(var, start, stop, change(body), mode, ordered, step)
        case Produce() | Unswitch():
            return dataclasses.replace(statement, body=change(statement.body))
    return statement


def statements(body: Body) -> Iterator[Statement]:
    """Every statement at any depth, in source order."""
    pending = list(reversed(body))
    while pending:
        statement = pending.pop()
        yield statement
        if type(statement) is not Store:
            for inner in reversed(bodies(statement)):
                pending += reversed(inner)


def transform(body: Body, change: Callable[[Statement], Body]) -> Body:
    """Replace each statement, innermost first."""

    def inside(inner: Body) -> Body:
        changed: list[Statement] = []
        for statement in inner:
            changed += change(map_bodies(statement, inside))
        return tuple(changed)

    return inside(body)


def stores_in(body: Body) -> Iterator[Store]:
    """Every store at any depth, in source order."""
    return (statement for statement in statements(body) if isinstance(statement, Store))


def expressions(body: Body) -> Iterator[Expr]:
    """Every distinct subexpression, targets included."""
    return rewrite.walk(root for store in stores_in(body) for root in store.targets + store.values)


def storages(body: Body) -> list[Storage]:
    """All that is read or written, in order of first use."""
    return list(dict.fromkeys(n.storage for n in expressions(body) if isinstance(n, Read)))


def own_variables(statement: Statement) -> frozenset[Var]:
    """The variables that a statement uses, but not those nested in it."""
    parts: tuple[Expr | Index, ...] = ()
    match statement:
        case Store(targets, values):
            parts = targets + values
        case For(_, start, stop):
            parts = start, stop
        case Let(_, value):
            parts = (value,)
        case If(conditions):
            parts = conditions
    return frozenset[Var]().union(*[part.variables for part in parts])


def map_store(store: Store, change: Callable[[tuple[Expr, ...]], tuple[Expr, ...]]) -> Store:
    """Rewrite the targets and values together."""
    changed, count = change(store.targets + store.values), len(store.targets)
    return Store(changed[:count], changed[count:], store.form)


def rewrite_stores(
    body: Body,
    on_expr: Callable[[Expr], Expr] | None = None,
    on_index: Callable[[Index], Index] | None = None,
) -> Body:
    """`rewrite` on the targets and values of every store."""

    def change(statement: Statement) -> Body:
        if isinstance(statement, Store):
            return (map_store(statement, lambda roots: rewrite.rewrite(roots, on_expr, on_index)),)
        return (statement,)

    return transform(body, change)


def substitute(body: Body, values: Mapping[Var, Index]) -> Body:
    """Replace free variables, and drop the tests that this decides."""

    def new(index: Index) -> Index:
        return simplify.substitute(index, values)

    def change(statement: Statement) -> Body:
        match statement:
            case For(_, start, stop):
                return (dataclasses.replace(statement, start=new(start), stop=new(stop)),)
            case Let(var, value):
                return (Let(var, new(value)),)
            case If(conditions, then, otherwise):
                return guarded(map(new, conditions), then, otherwise)
            case Store():
                return (map_store(statement, lambda roots: rewrite.substitute(roots, values)),)
        return (statement,)

    return transform(body, change)


def synchronises(body: Body) -> bool:
    """Whether all threads must take the same path through `body`."""
    return any(isinstance(statement, Barrier) for statement in statements(body)) or any(
        isinstance(node, Apply) and node.op == SHUFFLE for node in expressions(body)
    )
