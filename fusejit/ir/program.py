"""Programs: stages that define values, writes that put them in memory, and loops."""

from __future__ import annotations

from collections.abc import Iterable

from fusejit.immutable import immutable
from fusejit.ir.expr import DType, Expr
from fusejit.ir.index import Index, IndexLike, Var, as_index, indices
from fusejit.ir.interning import cached
from fusejit.ir.line import Line
from fusejit.ir.ranges import length, volume
from fusejit.ir.reducer import Reducer
from fusejit.ir.rewrite import post_order, walk

# Bytes in the widest vector access.
VECTOR_BYTES = 16


@immutable(eq=False)
class Array:
    """Aligned memory in native byte order: entry `slot` of the buffers that a run is given.

    `strides` count elements and may be negative or zero. Arrays with different `memory` share no
    byte. `phase` is the address of the first element modulo `VECTOR_BYTES`. A `temporary` array
    belongs to the program: no caller provides it or sees it.
    """

    name: str
    dtype: DType
    shape: tuple[Index, ...]
    strides: tuple[Index, ...]
    slot: int
    memory: int
    phase: int = 0
    temporary: bool = False

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return (self.dtype,)


@immutable(eq=False)
class Stage:
    """An array defined by scalar expressions of its `axes`, one for each component.

    With a `reducer`, each element combines `body` over all of `reduce_axes`. No axis is empty.
    `name` is the user's variable, or "" if there is none.
    """

    name: str
    axes: tuple[Var, ...]
    body: tuple[Expr, ...]
    line: Line | None = None
    reduce_axes: tuple[Var, ...] = ()
    reducer: Reducer | None = None

    @cached
    def shape(self) -> tuple[Index, ...]:
        return tuple(axis.stop for axis in self.axes)

    @cached
    def point(self) -> tuple[Index, ...]:
        """The coordinates of the element that the body defines."""
        return indices(self.axes)

    @property
    def terms(self) -> int:
        """How many values one element combines."""
        return volume(axis.stop for axis in self.reduce_axes)

    @cached
    def dtypes(self) -> tuple[DType, ...]:
        return tuple(value.dtype for value in self.body)

    @cached
    def sources(self) -> tuple[Array | Stage, ...]:
        """What the body loads from."""
        return tuple(dict.fromkeys(node.source for node in loads(self.body)))

    @cached
    def producers(self) -> tuple[Stage, ...]:
        return tuple(source for source in self.sources if isinstance(source, Stage))

    def __repr__(self) -> str:
        values = ", ".join(map(repr, self.body))
        if self.reducer:
            values = f"{'/'.join(self.reducer.kinds)} over {list(self.reduce_axes)} of {values}"
        return f"{self.name or '_'}{list(self.axes)} = {values}"


@immutable(eq=False)
class Load(Expr):
    """One element of an array, or of a component of a stage.

    It must be in bounds wherever the `Select`s above it choose it.
    """

    source: Array | Stage
    at: tuple[Index, ...]
    component: int

    @property
    def dtype(self) -> DType:
        return self.source.dtypes[self.component]

    @property
    def indices(self) -> tuple[Index, ...]:
        return self.at

    def rebuilt(self, operands: tuple[Expr, ...], indices: tuple[Index, ...]) -> Expr:
        return Load(self.source, indices, self.component)

    def __repr__(self) -> str:
        return f"{self.source.name or '_'}{list(self.at)}"


@immutable(eq=False)
class Write:
    """`array[at] = stage[axes]` at each point of the stage. No two points hit one element.

    `at` is affine in the stage's axes and the counters of the loops around it.
    """

    array: Array
    at: tuple[Index, ...]
    stage: Stage
    component: int = 0


@immutable(eq=False)
class Block:
    """A parallel assignment: every load sees memory as it was before any of them.

    No element is written twice. The stages are those that the writes depend on.
    """

    writes: tuple[Write, ...]

    @cached
    def stages(self) -> tuple[Stage, ...]:
        """Producers before consumers."""
        roots = [write.stage for write in self.writes]
        return tuple(post_order(roots, lambda stage: stage.producers))


@immutable(eq=False)
class Loop:
    """Runs `body` for each value of `counter`. Values cross its edges only through arrays."""

    counter: Var
    body: tuple[Step, ...]

    @property
    def trips(self) -> int:
        return length(self.counter)


# Steps run in order. A stage reads arrays as they are at its own place in that order.
Step = Stage | Write | Block | Loop


@immutable(eq=False)
class Program:
    """One flushed segment of a function.

    The recorder gives stages, writes and loops, with constant extents and strides. Planning
    gathers them into blocks. `outputs` are the arrays whose contents the caller sees afterwards:
    returned values, then written arguments, then anything else that is still alive.
    """

    name: str
    steps: tuple[Step, ...]
    outputs: tuple[Array, ...]


def load(source: Array | Stage, at: Iterable[Index], component: int = 0) -> Load:
    return Load(source, tuple(at), component)


def result_at(source: Array | Stage, at: Iterable[Index]) -> Load:
    """The last component, which is the value of a stage as the recorder makes it."""
    return load(source, at, len(source.dtypes) - 1)


def loads(roots: Iterable[Expr]) -> list[Load]:
    return [node for node in walk(roots) if isinstance(node, Load)]


def new_axes(shape: Iterable[IndexLike], letters: str = "ijklmn") -> tuple[Var, ...]:
    """Fresh variables that run over `shape`."""
    return tuple(
        Var(letters[axis] if axis < len(letters) else f"{letters[0]}{axis}", as_index(extent))
        for axis, extent in enumerate(shape)
    )


def is_search(stage: Stage) -> bool:
    """Whether the stage is nothing but an `argmin` or `argmax` of real numbers."""
    kinds = stage.reducer.kinds if stage.reducer else ()
    return kinds in (("argmin",), ("argmax",)) and stage.body[0].dtype.kind != "c"
