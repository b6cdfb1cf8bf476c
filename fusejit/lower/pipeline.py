"""The passes of lowering, in order."""

import math
from collections.abc import Sequence

from fusejit import scalars
from fusejit.graph.sweeps import Sweep
from fusejit.ir.expr import Apply, Expr
from fusejit.ir.index import Var, product
from fusejit.ir.program import Load, Stage, Write
from fusejit.ir.ranges import evaluate, volume
from fusejit.ir.rewrite import walk
from fusejit.ir.simplify import unflatten
from fusejit.lower.allocation import allocate
from fusejit.lower.async_copies import copy_asynchronously, drop_narrow_copies
from fusejit.lower.barriers import place_barriers
from fusejit.lower.buffers import Buffer
from fusejit.lower.double_buffering import double_buffer
from fusejit.lower.footprints import measure_halos
from fusejit.lower.halos import Inference, infer_halos
from fusejit.lower.hardware import Hardware
from fusejit.lower.hoisting import hoist_addresses, name_common_offsets
from fusejit.lower.indexing import index_accesses
from fusejit.lower.kernel_ir import Body, For, KernelIR, Let
from fusejit.lower.limits import check_local_stages, check_loops, check_memory
from fusejit.lower.loops import build_loops
from fusejit.lower.peeling import peel_borders
from fusejit.lower.pinning import pin_addresses
from fusejit.lower.predicates import simplify_predicates
from fusejit.lower.sharing import share_values
from fusejit.lower.sliding import slide_buffers
from fusejit.lower.sweeping import sweep_steps
from fusejit.lower.tidying import name_tested_coordinates, settle_definitions, stride_thread_loops
from fusejit.lower.transposing import transpose_squares
from fusejit.lower.unrolling import unroll_loops, use_registers
from fusejit.lower.unswitch import unswitch
from fusejit.lower.vectorizing import vectorize_loops
from fusejit.schedule.nest import BLOCK_AXES, THREAD_AXES, Nest, Target


def lower(
    nest: Nest, storage: Sequence[Write], target: Target, sweep: Sweep | None = None
) -> KernelIR:
    """One kernel. `storage` says where results go, and where those of earlier kernels are."""
    on_gpu = target == "cuda"
    inference = infer_halos(nest, target)
    hardware = inference.variables.hardware
    threads = frozenset(hardware.variables(THREAD_AXES).values())
    check_local_stages(inference)
    layouts = allocate(inference)

    body = build_loops(inference, storage)
    body = index_accesses(body, inference, layouts, storage)
    body = slide_buffers(body, inference, layouts)
    body = double_buffer(body, inference, layouts)
    body = copy_asynchronously(body, inference, layouts) if on_gpu else body
    check_loops(body, nest.root, on_gpu)
    body = place_barriers(body, threads)
    body = unswitch(body, threads)
    body = simplify_predicates(body)
    body = vectorize_loops(body, threads) if on_gpu else transpose_squares(peel_borders(body))
    body = simplify_predicates(unroll_loops(body))
    body = use_registers(body)
    if on_gpu:
        check_memory(body, nest)
    body = share_values(drop_narrow_copies(body))
    body = name_tested_coordinates(body)
    body = stride_thread_loops(body)
    body = pin_addresses(body) if on_gpu else body
    body = name_common_offsets(hoist_addresses(body))
    body = sweep_steps(body, sweep) if sweep else body
    body, tasks = (body, ()) if on_gpu else _loop_over_tasks(body, hardware)
    body = settle_definitions(body)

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


def _loop_over_tasks(body: Body, hardware: Hardware) -> tuple[Body, tuple[Var, ...]]:
    """A CPU kernel runs a range of its blocks, numbered with x varying fastest."""
    blocks = list(hardware.variables(BLOCK_AXES).values())[::-1]
    count = product(block.stop for block in blocks)
    task, first, last = Var("task", count), Var("first_task", count), Var("last_task", count + 1)
    lets = map(Let, blocks, unflatten(task.index, (block.stop for block in blocks)))
    return (For(task, first.index, last.index, (*lets, *body)),), (first, last)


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
