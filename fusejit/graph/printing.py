"""The steps of a program as text."""

from collections.abc import Iterator, Sequence

from fusejit.graph.steps import arrays_in
from fusejit.ir.printing import Printer, indented
from fusejit.ir.program import Array, Block, Loop, Stage, Step, Write


def program_text(steps: tuple[Step, ...]) -> str:
    printer = Printer()
    arrays = [_array(printer, array) for array in arrays_in(steps)]
    return "\n".join([*arrays, *_steps(printer, steps)])


def _array(printer: Printer, array: Array) -> str:
    kind, name = "temporary" if array.temporary else "array", printer.name(array, array.name)
    layout = f"[{printer.indices(array.shape)}], strides [{printer.indices(array.strides)}]"
    return f"{kind} {name}: {array.dtype}{layout}, memory {array.memory}"


def _steps(printer: Printer, steps: Sequence[Step]) -> Iterator[str]:
    for step in steps:
        match step:
            case Stage():
                yield from _stage(printer, step)
            case Write(array, at, stage, component):
                part = f".{component}" if len(stage.body) > 1 else ""
                value = f"{printer.name(stage, stage.name)}{part}[{printer.indices(stage.point)}]"
                yield f"write {printer.name(array, array.name)}[{printer.indices(at)}] = {value}"
            case Block(writes):
                yield "block:"
                yield from indented(_steps(printer, (*step.stages, *writes)))
            case Loop(counter, body):
                yield f"for {printer.ranges([counter])}:"
                yield from indented(_steps(printer, body))


def _stage(printer: Printer, stage: Stage) -> Iterator[str]:
    head = f"{printer.name(stage, stage.name)}[{printer.ranges(stage.axes)}] ="
    lines, values = printer.values(stage.body)
    value = ", ".join(values)
    if stage.reducer:
        value = f"{'/'.join(stage.reducer.kinds)}({value} for {printer.ranges(stage.reduce_axes)})"
    yield from [head, *indented([*lines, value])] if lines else [f"{head} {value}"]
