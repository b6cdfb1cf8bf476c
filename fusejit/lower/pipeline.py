"""The passes of lowering, in order."""

import math
from collections.abc import Iterator, Sequence

from fusejit import scalars
from fusejit.graph.sweeps import Sweep
from fusejit.ir.expr import Apply, Expr
from fusejit.ir.index import Var
from fusejit.ir.passes import Passes
from fusejit.ir.program import Load, Stage, Write
from fusejit.ir.ranges import evaluate, volume
from fusejit.ir.rewrite import walk
from fusejit.lower.alignment import root_leads
from fusejit.lower.allocation import allocate
from fusejit.lower.async_copies import copy_asynchronously, drop_narrow_copies
from fusejit.lower.barriers import place_barriers
from fusejit.lower.buffers import Buffer
from fusejit.lower.double_buffering import double_buffer
from fusejit.lower.footprints import measure_halos
from fusejit.lower.halos import Inference, infer_halos
from fusejit.lower.hoisting import hoist_addresses, name_common_offsets
from fusejit.lower.indexing import index_accesses
from fusejit.lower.kernel_ir import KernelIR
from fusejit.lower.limits import check_local_stages, check_loops, check_memory
from fusejit.lower.loops import build_loops
from fusejit.lower.peeling import peel_borders
from fusejit.lower.pinning import OPAQUE_ZERO, pin_addresses
from fusejit.lower.predicates import simplify_predicates
from fusejit.lower.printing import kernel_text
from fusejit.lower.sharing import share_values
from fusejit.lower.sliding import slide_buffers
from fusejit.lower.streaming import outgrows_cache, stream_rows
from fusejit.lower.sweeping import sweep_steps
from fusejit.lower.tasks import loop_over_tasks, task_bounds
from fusejit.lower.tidying import (
    drop_aliases,
    name_tested_coordinates,
    settle_definitions,
    stride_thread_loops,
)
from fusejit.lower.transposing import transpose_squares
from fusejit.lower.unrolling import unroll_all, unroll_unlike, use_registers
from fusejit.lower.unswitch import unswitch
from fusejit.lower.vectorizing import vectorize_loops
from fusejit.lower.verifying import KernelVerifier
from fusejit.lower.whole_tiles import fill_whole_tiles
from fusejit.schedule.gpu_limits import H100, Card
from fusejit.schedule.nest import BLOCK_AXES, THREAD_AXES, Nest, Target


def lower(
    nest: Nest,
    storage: Sequence[Write],
    target: Target,
    sweep: Sweep | None = None,
    card: Card = H100,
) -> KernelIR:
    """One kernel. `storage` says where results go, and where those of earlier kernels are."""
    on_gpu = target == "cuda"
    inference = infer_halos(nest, target, root_leads(nest.root, storage) if on_gpu else {})
    hardware = inference.variables.hardware
    threads = frozenset(hardware.variables(THREAD_AXES).values())
    check_local_stages(inference)
    if on_gpu:
        fill_whole_tiles(inference)
    layouts = allocate(inference)
    tasks = () if on_gpu else task_bounds(hardware)
    given = _parameters(inference, storage, sweep, tasks)
    run = Passes(f"kernel for {nest.root.name}", kernel_text, KernelVerifier(given))

    body = run(build_loops, inference, storage)
    body = run(index_accesses, body, inference, layouts, storage)
    body = run(slide_buffers, body, inference, layouts)
    body = run(double_buffer, body, inference, layouts)
    if on_gpu:
        body = run(copy_asynchronously, body, inference, layouts)
    check_loops(body, nest.root, on_gpu)
    body = run(place_barriers, body, threads)
    body = run(unswitch, body, threads)
    body = run(simplify_predicates, body)
    if on_gpu:
        body = run(vectorize_loops, body, threads)
    else:
        body = run(peel_borders, body)
        body = run(transpose_squares, body)
    body = run(unroll_unlike if on_gpu else unroll_all, body)
    body = run(simplify_predicates, body)
    body = run(use_registers, body)
    if on_gpu:
        check_memory(body, nest, card)
        body = run(drop_narrow_copies, body)
        body = run(drop_aliases, body)
    body = run(share_values, body)
    body = run(name_tested_coordinates, body)
    body = run(stride_thread_loops, body)
    if on_gpu:
        body = run(pin_addresses, body)
    elif not sweep and outgrows_cache(nest):
        body = run(stream_rows, body)
    body = run(hoist_addresses, body)
    body = run(name_common_offsets, body)
    if sweep:
        body = run(sweep_steps, body, sweep)
    if tasks:
        body = run(loop_over_tasks, body, hardware, *tasks)
    body = run(settle_definitions, body)

    grid = hardware.dimensions(BLOCK_AXES)
    return KernelIR(
        target,
        body,
        {var: axis for axis, var in hardware.variables().items()} if on_gpu else {},
        tasks,
        grid if on_gpu else (math.prod(grid), 1, 1),
        hardware.dimensions(THREAD_AXES),
        _describe_buffers(inference),
        _stage_names(nest),
        sum(_work(member.definition) for member in (nest.root, *nest.members)),
    )


def _parameters(
    inference: Inference, storage: Sequence[Write], sweep: Sweep | None, tasks: Sequence[Var]
) -> Iterator[Var]:
    """The variables that a kernel may use without defining them."""
    yield from (OPAQUE_ZERO, *inference.variables.hardware.variables().values(), *tasks)
    yield from (sweep.first, sweep.last) if sweep else ()
    yield from inference.counters
    for write in storage:
        for index in write.at:
            yield from index.variables.difference(write.stage.axes)


def _describe_buffers(inference: Inference) -> dict[str, Buffer]:
    halos = measure_halos(inference.nest)
    buffers: dict[str, Buffer] = {}
    for member in inference.nest.members:
        shape = tuple(map(evaluate, inference.regions[member.stage].needed))
        halo = (
            halos[member.stage] if len(shape) == len(member.stage.axes) else ((0, 0),) * len(shape)
        )
        buffers |= dict.fromkeys(member.names, Buffer(member.memory, shape, halo))
    for result in inference.nest.results:
        shape = tuple(map(evaluate, result.stage.shape))
        buffers[result.name] = Buffer("global", shape, ((0, 0),) * len(shape))
    return buffers


def _stage_names(nest: Nest) -> tuple[str, ...]:
    names = [stage.name for stage in nest.inlined] + [n for m in nest.members for n in m.names]
    return tuple(dict.fromkeys(names + [result.name for result in nest.results]))


def _work(stage: Stage) -> int:
    """Roughly how many scalar operations the whole stage takes."""
    own = stage.axes + stage.reduce_axes
    inlined = {axis for node in walk(stage.body) for axis in node.bound}

    def cost(node: Expr) -> int:
        each = scalars.cost(node.op, node.args[0].dtype) if isinstance(node, Apply) else 0
        repeats = volume(axis.stop for axis in node.variables & inlined)
        return (each + isinstance(node, Load)) * repeats

    return volume(axis.stop for axis in own) * (1 + sum(map(cost, walk(stage.body))))
