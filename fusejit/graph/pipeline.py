"""The passes from a recorded program to blocks, in order."""

from __future__ import annotations

from fusejit.graph.blocks import gather_blocks
from fusejit.graph.initial_copies import InitialCopies, without_initial_copies
from fusejit.graph.printing import program_text
from fusejit.graph.recomputing import with_recomputable_outputs, with_staged_outputs
from fusejit.graph.steps import arrays_in, blocks_in, unshared
from fusejit.graph.symbols import with_symbols
from fusejit.graph.temporaries import Temporaries
from fusejit.graph.time_tiling import unrolled
from fusejit.graph.verifying import verify_program
from fusejit.immutable import immutable
from fusejit.ir.passes import Passes
from fusejit.ir.program import Array, Block, Loop, Program, Step


@immutable(eq=False)
class Graph:
    """`program`, whose sizes are symbols, as `steps` that are blocks and loops of them.

    `arrays` are all that the steps and the `initial_copies` use.
    """

    program: Program
    steps: tuple[Step, ...]
    initial_copies: InitialCopies
    arrays: tuple[Array, ...]

    @staticmethod
    def of(block: Block) -> Graph:
        return Graph(Program("", (block,), ()), (block,), {}, tuple(arrays_in([block])))

    @property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(blocks_in(self.steps))

    @property
    def unshared(self) -> frozenset[Array]:
        return unshared(self.arrays)

    def temporaries(self) -> Temporaries:
        return Temporaries([*self.arrays, *self.program.outputs])


def build_graph(program: Program, symbolic: Program | None = None) -> Graph:
    """`symbolic` is the program with symbols, where the caller has it already."""
    run = Passes(f"program {program.name}", program_text, verify_program)
    run.note("as recorded", program.steps)
    program = symbolic or with_symbols(program)
    steps = run.note("after with_symbols", program.steps)
    steps = run(gather_blocks, steps, Temporaries(arrays_in(steps)))
    steps = run(with_recomputable_outputs, steps)
    return _finished(run, program, steps)


def time_tiled(graph: Graph, factor: int) -> Graph:
    """The graph of the same program, with each innermost loop taking `factor` steps a trip."""
    program, tiles = graph.program, set[Loop]()
    run = Passes(f"program {program.name}, tiled by {factor},", program_text, verify_program)
    steps = run(unrolled, program.steps, factor, tiles)
    steps = run(gather_blocks, steps, Temporaries(arrays_in(steps)), tiles)
    steps = run(with_staged_outputs, steps, tiles)
    return _finished(run, program, steps)


def _finished(run: Passes[tuple[Step, ...]], program: Program, steps: tuple[Step, ...]) -> Graph:
    copies: InitialCopies = {}
    arrays = tuple(arrays_in(steps))
    return Graph(program, run(without_initial_copies, steps, copies), copies, arrays)
