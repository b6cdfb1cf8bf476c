"""Schedule errors that show only once boxes and extents are known."""

from fusejit.errors import ScheduleError
from fusejit.ir.index import Var
from fusejit.ir.ranges import evaluate
from fusejit.lower.footprints import measure_halos
from fusejit.lower.frames import Frame
from fusejit.lower.halos import Inference, infer_halos
from fusejit.lower.kernel_ir import Body, For, bodies, storages
from fusejit.schedule.gpu_limits import Card
from fusejit.schedule.nest import THREAD_AXES, Member, Nest, describe

MOST_LOCAL_BYTES = 256 * 1024
MOST_UNROLLED_COPIES = 1024
# Python compiles no more than 20 nested blocks.
MOST_NESTED_LOOPS = 18


def check_local_stages(inference: Inference) -> None:
    """Local memory is one thread's, so no element of it may be another thread's to read."""
    for member in inference.nest.members:
        if member.memory == "local" and (reason := crossing_threads(member, inference)):
            if inference.variables.hardware.target == "cuda":
                raise _not_local(member, reason, inference)
            # The CPU has no threads in a block, and refuses only what a GPU would.
            return check_local_stages(infer_halos(inference.nest, "cuda"))


def crossing_threads(member: Member, inference: Inference) -> str:
    """How neighbouring threads come to read the same element of `member`, or "" if they do not."""
    assert member.site is not None
    for access in inference.regions[member.stage].accesses:
        for hardware, roots in _threads_inside(member, access.reader, inference).items():
            halos = measure_halos(inference.nest, inference.frames[member.site.stage].member)
            for index, halo in zip(access.at, halos[member.stage], strict=True):
                if sum(halo) and roots & inference.variables.definitions.roots(index):
                    reader = access.reader.member.name
                    return f"{reader!r} reads it across {hardware} with a halo of {sum(halo)}"
    return ""


def _threads_inside(
    member: Member, reader: Frame, inference: Inference
) -> dict[str, frozenset[Var]]:
    """The variables of the loops between the site of `member` and `reader` that bind threads.

    A tile that was spread over threads unasked is no fault of the schedule. Each thread then
    computes the halo of its own share.
    """
    site = member.site
    assert site is not None
    found, frame, depth = {}, reader, len(reader.levels)
    while True:
        is_host = frame.member.stage is site.stage
        levels = () if frame.is_spread else frame.levels[site.depth if is_host else 0 : depth]
        for level in levels:
            if (hardware := frame.loops.bindings.get(level.axis)) in THREAD_AXES:
                found[str(hardware)] = inference.variables.definitions.roots(level.value)
        outer = frame.member.site
        if is_host or outer is None:
            return found
        frame, depth = inference.frames[outer.stage], outer.depth


def _not_local(member: Member, reason: str, inference: Inference) -> ScheduleError:
    assert member.site is not None
    host = inference.frames[member.site.stage]
    axis = host.loops.order[member.site.depth - 1] if member.site.depth else None
    return ScheduleError(
        f"{describe(member.definition)} is in local memory, but {reason}. "
        f'Use {member.name}.compute_at({host.member.name}, {axis}, memory="shared").'
    )


def check_loops(body: Body, root: Member, on_gpu: bool, copies: int = 1, depth: int = 0) -> None:
    for statement in body:
        more, deeper = copies, depth
        if isinstance(statement, For):
            if statement.mode == "unroll" or (on_gpu and statement.mode == "vector"):
                more *= evaluate(statement.stop - statement.start)
            else:
                deeper += 1
            if more > MOST_UNROLLED_COPIES:
                raise ScheduleError(
                    f"{describe(root.definition)} unrolls {more} copies of a statement at loop "
                    f"{statement.var}, and the limit is {MOST_UNROLLED_COPIES}. "
                    "Split the loop and unroll its inner part."
                )
            if deeper > MOST_NESTED_LOOPS:
                raise ScheduleError(
                    f"{describe(root.definition)} nests more than {MOST_NESTED_LOOPS} loops. "
                    "Merge some, or use compute_root() on a producer."
                )
        for inner in bodies(statement):
            check_loops(inner, root, on_gpu, more, deeper)


def check_memory(body: Body, nest: Nest, card: Card) -> None:
    used = storages(body)
    for memory, most in (("shared", card.shared_bytes), ("local", MOST_LOCAL_BYTES)):
        sizes = {storage: storage.padded_bytes for storage in used if storage.memory == memory}
        if sum(sizes.values()) > most:
            largest = max(sizes, key=sizes.__getitem__)
            owner = next((m for m in nest.members if m.name == largest.name), nest.root)
            raise ScheduleError(
                f"{describe(owner.definition)} takes {sizes[largest]:,} bytes of {memory} memory. "
                f"Its kernel needs {sum(sizes.values()):,} in all, and the limit is {most:,}. "
                "Use smaller tiles, or compute it at a loop further in."
            )
