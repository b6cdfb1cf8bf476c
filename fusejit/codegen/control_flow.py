"""Loops, branches and choices as LLVM's blocks, for the CPU and for a GPU."""

import ast
from collections.abc import Callable, Sequence

from llvmlite import ir

from fusejit.codegen.variables import Typed, Variables


def counted_loop(
    builder: ir.IRBuilder, bounds: Sequence[ir.Value], trip: Callable[[ir.Value], object]
) -> ir.Instruction:
    """A loop over `range(*bounds)`. Returns the branch that repeats it."""
    word = bounds[0].type
    start, stop = bounds[:2] if len(bounds) > 1 else (word(0), bounds[0])
    step = bounds[2] if len(bounds) > 2 else word(1)
    goes_on = ">" if isinstance(step, ir.Constant) and step.constant < 0 else "<"
    before, body, done = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(builder.icmp_signed(goes_on, start, stop), body, done)

    builder.position_at_end(body)
    counter = builder.phi(word)
    trip(counter)
    following = builder.add(counter, step, flags=["nsw"])
    counter.add_incoming(start, before)
    counter.add_incoming(following, builder.block)
    latch = builder.cbranch(builder.icmp_signed(goes_on, following, stop), body, done)
    builder.position_at_end(done)
    return latch


def choose(builder: ir.IRBuilder, test: ir.Value, *sides: Callable[[], Typed]) -> Typed:
    """Only the chosen side runs, since the other's loads may be out of bounds."""
    *starts, end = (builder.append_basic_block() for _ in range(3))
    builder.cbranch(test, *starts)
    outcomes = []
    for start, side in zip(starts, sides, strict=True):
        builder.position_at_end(start)
        outcomes.append((side(), builder.block))
        builder.branch(end)
    (then, _), (otherwise, _) = outcomes
    if then.dtype != otherwise.dtype:
        raise TypeError(f"a kernel chooses between a {then.dtype} and a {otherwise.dtype}")
    builder.position_at_end(end)
    chosen = builder.phi(then.llvm.type)
    for value, block in outcomes:
        chosen.add_incoming(value.llvm, block)
    return Typed(chosen, then.dtype)


class ControlFlow:
    """`for` and `if` statements, whose bodies `write` is given."""

    def __init__(
        self,
        builder: ir.IRBuilder,
        variables: Variables,
        write: Callable[[Sequence[ast.stmt]], None],
    ) -> None:
        self._builder, self._variables, self._write = builder, variables, write

    def loop(self, loop: ast.For, bounds: Sequence[Typed]) -> ir.Instruction:
        """Returns the branch that repeats it."""
        variables, known = self._variables, self._variables.branch()

        def trip(counter: ir.Value) -> None:
            assert isinstance(loop.target, ast.Name)
            variables.resume(known, [loop])
            variables.write(loop.target.id, Typed(counter, bounds[0].dtype))
            self._write(loop.body)

        latch = counted_loop(self._builder, [bound.llvm for bound in bounds], trip)
        variables.resume(known, [loop])
        return latch

    def branch(self, choice: ast.If, test: ir.Value) -> None:
        builder, known = self._builder, self._variables.branch()
        then, done = builder.append_basic_block(), builder.append_basic_block()
        otherwise = builder.append_basic_block() if choice.orelse else done
        builder.cbranch(test, then, otherwise)
        for block, body in ((then, choice.body), (otherwise, choice.orelse)):
            if block is not done:
                builder.position_at_end(block)
                self._variables.resume(known)
                self._write(body)
                builder.branch(done)
        builder.position_at_end(done)
        self._variables.resume(known, [choice])
