"""Whether a write may go straight to its array while the old contents are still being read."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from fusejit.graph.hazards import misses, position
from fusejit.ir.expr import Expr, Select
from fusejit.ir.index import Conditions, Var
from fusejit.ir.program import Array, Load, Stage, Write, loads
from fusejit.ir.ranges import length
from fusejit.ir.rewrite import walk
from fusejit.ir.simplify import substitute
from fusejit.schedule.nest import THREAD_AXES, Member, Merge, Nest, Split

# Down to this depth, lowering runs only the chosen side of a select.
_DEEPEST_BRANCH = 4


class Reads:
    """The loads from arrays that one kernel makes."""

    def __init__(self, nest: Nest) -> None:
        self._nest = nest
        self._loads: dict[int, list[tuple[Load, Conditions, Member]]] = {}
        for member in (nest.root, *nest.members):
            for node, facts in _guarded_loads(member.definition.body):
                if isinstance(node.source, Array):
                    self._loads.setdefault(node.source.memory, []).append((node, facts, member))

    def allow(self, write: Write, is_own: bool) -> bool:
        """Whether `write` can be stored before this kernel or, if it `is_own`, while it runs."""
        # A reduction may hold its running total in the array itself.
        is_own = is_own and not self._nest.root.definition.reducer
        return all(
            node.source is write.array
            and ((is_own and self._comes_first(node, member, write)) or misses(write, node, facts))
            for node, facts, member in self._loads.get(write.array.memory, ())
        )

    def _comes_first(self, node: Load, member: Member, write: Write) -> bool:
        """Whether what `node` reads is overwritten only later, and by the same thread."""
        root = self._nest.root.definition
        target = position(write, root)
        followed = {var for index in target for var in index.variables}
        if any(length(axis) > 1 for axis in root.axes if axis not in followed):
            # A wider sibling makes several points of the loops read the one element.
            return False
        if member is self._nest.root:
            return node.at == target
        rows = _rows_held(self._nest).get(member.stage)
        return rows is not None and all(
            any(
                ours.variables == {var}
                and any(theirs is substitute(ours, {var: own.index}) for own in same)
                for ours, theirs in zip(target, node.at, strict=True)
            )
            for var, same in rows.items()
        )


def _rows_held(nest: Nest) -> dict[Stage, dict[Var, set[Var]]]:
    """For members that one thread computes once for each row of the root, as a normalisation does.

    Maps each of the root's axes that number the rows to the member's axes that always equal it.
    """
    root, loops = nest.root.definition, nest.root.loops
    sites = {member.site for member in nest.members}
    (site, *others), is_sliding = sites, any(m.store_site or m.slots > 1 for m in nest.members)
    if others or is_sliding or site is None or loops.bound_to(THREAD_AXES):
        return {}
    inside = set(loops.order[site.depth :])
    for step in reversed(loops.history):
        if isinstance(step, Merge) or (step.outer in inside) != (step.inner in inside):
            return {}
        inside |= {step.whole} if step.inner in inside else set()
    if any(member.loops.bindings for member in nest.members) or inside & loops.bindings.keys():
        return {}
    rows = [var for var, axis in zip(root.axes, loops.axes, strict=True) if axis not in inside]
    held = {nest.root.stage: {var: {var} for var in rows}}
    for reader in (nest.root, *reversed(nest.members)):
        if reader is not nest.root and reader.stage in held:
            # Lowering may round a split axis up, and the member then computes other rows too.
            split = _split_axes(reader)
            held[reader.stage] = {var: same - split for var, same in held[reader.stage].items()}
        for node in loads(reader.definition.body):
            if isinstance(node.source, Stage) and reader.stage in held:
                pairs = list(zip(node.source.axes, node.at, strict=True))
                found = {
                    var: {axis for axis, index in pairs if index.atom in same}
                    for var, same in held[reader.stage].items()
                }
                known = held.setdefault(node.source, found)
                held[node.source] = {var: known[var] & found[var] for var in rows}
    return held


def _split_axes(member: Member) -> set[Var]:
    wholes = {step.whole for step in member.loops.history if isinstance(step, Split)}
    pairs = zip(member.definition.axes, member.loops.axes, strict=True)
    return {var for var, axis in pairs if axis in wholes}


def _guarded_loads(body: Sequence[Expr]) -> Iterator[tuple[Load, Conditions]]:
    """Each load, with conditions that hold wherever it runs.

    A value that several branches use is computed before them, so only their common tests count.
    """
    paths: dict[Expr, tuple[tuple[Select, bool], ...]] = dict.fromkeys(body, ())
    for node in reversed(list(walk(body))):
        path = paths[node]
        for side, child in enumerate(node.children):
            own = path
            if isinstance(node, Select) and side < 2 and len(path) < _DEEPEST_BRANCH:
                own = (*path, (node, side == 0))
            pairs = zip(paths.get(child, own), own, strict=False)
            paths[child] = tuple(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        if isinstance(node, Load):
            yield node, tuple(fact for branch in path for fact in _facts(*branch))


def _facts(choice: Select, is_taken: bool) -> Conditions:
    if is_taken:
        return choice.conditions
    return (-choice.conditions[0] - 1,) if len(choice.conditions) == 1 else ()
