"""The rules that every program keeps, from the recorder's to the last pass's."""

from collections.abc import Sequence, Set

from fusejit import scalars
from fusejit.graph.steps import arrays_in
from fusejit.ir.expr import Apply, Expr, Select
from fusejit.ir.index import Var
from fusejit.ir.passes import InvalidIR
from fusejit.ir.program import Array, Block, Load, Loop, Stage, Step, Write
from fusejit.ir.rewrite import walk


def verify_program(steps: tuple[Step, ...]) -> None:
    """Raises `InvalidIR` unless all is defined once, before its use, and the types agree."""
    for array in arrays_in(steps):
        if array.dtype not in scalars.DTYPES or array.phase % array.dtype.itemsize:
            raise InvalidIR(f"{array.name} is not an aligned array of a dtype that kernels take")
    _verify_steps(steps, frozenset(), set())


def verify_types(node: Expr) -> None:
    """Checks one node against its operands."""
    match node:
        case Apply(op, args):
            dtypes = [arg.dtype for arg in args]
            if not scalars.supports(op, dtypes):
                raise InvalidIR(f"{op} does not take {', '.join(map(str, dtypes))}")
            if op != "cast" and (result := scalars.result_dtype(op, dtypes)) != node.dtype:
                raise InvalidIR(f"{node} is marked {node.dtype}, but gives {result}")
        case Select(_, then, otherwise) if then.dtype != otherwise.dtype:
            raise InvalidIR(f"a select has sides of {then.dtype} and {otherwise.dtype}")
        case Load(source, at, component):
            if len(at) != len(source.shape) or component >= len(source.dtypes):
                raise InvalidIR(f"{node} does not fit the rank or components of its source")
    for index in node.indices:
        if any(lookup.value.dtype.kind not in "iu" for lookup in index.lookups):
            raise InvalidIR(f"the index {index} looks up a value that is no integer")


def _verify_steps(steps: Sequence[Step], counters: frozenset[Var], used: set[Var]) -> None:
    """`counters` are in scope. `used` gathers those of all loops, which must differ."""
    defined: set[Stage] = set()
    for step in steps:
        match step:
            case Stage():
                _verify_stage(step, defined, counters)
                defined.add(step)
            case Write():
                _verify_write(step, defined, counters)
            case Block(writes):
                _verify_steps((*step.stages, *writes), counters, used)
                _verify_targets(writes)
            case Loop(counter, body):
                if counter in used:
                    raise InvalidIR(f"{counter} counts two loops")
                used.add(counter)
                _verify_steps(body, counters | {counter}, used)


def _verify_stage(stage: Stage, defined: Set[Stage], counters: frozenset[Var]) -> None:
    axes = stage.axes + stage.reduce_axes
    scope = counters.union(axes)
    if stage in defined:
        raise InvalidIR(f"{stage} is defined twice")
    if len(scope) < len(counters) + len(axes):
        raise InvalidIR(f"{stage} defines a variable that is already in scope")
    if stage.reduce_axes and not stage.reducer:
        raise InvalidIR(f"{stage} has reduce axes but no reducer")
    if any(producer not in defined for producer in stage.producers):
        raise InvalidIR(f"{stage} loads a stage that is not defined before it")
    for value in stage.body:
        _verify_scope(value.variables, scope, stage)
    for node in walk(stage.body):
        verify_types(node)


def _verify_write(write: Write, defined: Set[Stage], counters: frozenset[Var]) -> None:
    array, stage = write.array, write.stage
    place = f"the write to {array.name}{list(write.at)}"
    if stage not in defined:
        raise InvalidIR(f"{place} stores a stage that is not defined before it")
    if len(write.at) != len(array.shape):
        raise InvalidIR(f"{place} does not fit the rank of its array")
    if (dtype := stage.dtypes[write.component]) != array.dtype:
        raise InvalidIR(f"{place} stores {dtype} in {array.dtype}")
    for index in write.at:
        _verify_scope(index.variables, counters.union(stage.axes), place)


def _verify_targets(writes: Sequence[Write]) -> None:
    arrays: dict[int, Array] = {}
    for write in writes:
        if (other := arrays.setdefault(write.array.memory, write.array)) is not write.array:
            raise InvalidIR(f"a block writes {other.name} and {write.array.name}, which overlap")


def _verify_scope(variables: frozenset[Var], scope: frozenset[Var], place: object) -> None:
    if not variables <= scope:
        raise InvalidIR(f"{place} uses {set(variables - scope)} outside any definition")
