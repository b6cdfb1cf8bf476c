"""Loop nests: each stage's loops, with its producers at their sites and its guards on its stores.

Guards sit on the stores and never around a producer, so barriers can go anywhere between them.
"""

from collections.abc import Callable, Sequence

from fusejit.ir import simplify
from fusejit.ir.bins import binned_term
from fusejit.ir.expr import Expr, const
from fusejit.ir.index import ZERO, Index, Var, dot, product, row_major_strides
from fusejit.ir.program import Write, is_search, load
from fusejit.ir.ranges import evaluate
from fusejit.ir.reducer import Reducer
from fusejit.ir.rewrite import substitute
from fusejit.lower.block_reduction import reduce_across_threads
from fusejit.lower.frames import Frame
from fusejit.lower.halos import Inference
from fusejit.lower.kernel_ir import (
    Body,
    For,
    Let,
    Produce,
    Read,
    Storage,
    Store,
    Unswitch,
    guarded,
    loop_over,
    register,
)
from fusejit.lower.searches import LONGEST_SEARCH, SHORTEST_SEARCH, search
from fusejit.schedule.nest import BLOCK_AXES, THREAD_AXES, Site


def build_loops(inference: Inference, storage: Sequence[Write]) -> Body:
    return _StageLoops(inference, storage, inference.frames[inference.nest.root.stage]).build()


class _StageLoops:
    def __init__(self, inference: Inference, storage: Sequence[Write], frame: Frame) -> None:
        self.inference, self.storage, self.frame = inference, storage, frame
        self.member, self.levels = frame.member, frame.levels
        self.hardware = inference.variables.hardware
        self.threads = self.hardware.variables(THREAD_AXES)
        # Along a thread axis that the stage does not use, one thread does its work.
        used = {level.hardware for level in self.levels}
        self.guards = frame.guards + self._first_thread_only(lambda axis: axis not in used)

    def _first_thread_only(self, along: Callable[[str], bool]) -> list[Index]:
        if self.member.memory == "local":
            return []
        return [-var.index for axis, var in self.threads.items() if along(axis)]

    def build(self) -> Body:
        if self.member.definition.reducer is None:
            store = self._guarded_store(self.guards, self.frame.values)
            return self._place(0) + self._nest(0, len(self.levels), store)
        first = next((k for k, lvl in enumerate(self.levels) if lvl.accumulates), len(self.levels))
        return self._place(0) + self._nest(0, first, self._reduction(first))

    def _nest(self, first: int, stop: int, body: Body) -> Body:
        """`body` inside levels `first` to `stop`, with all that is placed in them."""
        for depth in range(stop, first, -1):
            level, body = self.levels[depth - 1], self._place(depth) + body
            if level.axis in self.frame.loops.unswitched:
                outside = {lvl.hardware for lvl in self.levels[:depth]}
                inside = (var for axis, var in self.threads.items() if axis not in outside)
                body = (Unswitch(body, frozenset(inside)),)
            if level.counter is not None:
                body = (loop_over(level.counter, body, level.mode),)
        return body

    def _place(self, depth: int) -> Body:
        """The definitions and producers that come first inside `depth` levels."""
        here = Site(self.member.stage, depth)
        placed = [member for member in self.inference.nest.members if member.site == here]
        frames = (self.inference.frames[member.stage] for member in placed)
        return self._lets(depth) + tuple(
            Produce(frame.member.stage, _StageLoops(self.inference, self.storage, frame).build())
            for frame in frames
        )

    def _lets(self, depth: int, without: frozenset[Var | None] = frozenset()) -> Body:
        definitions = self.inference.variables.definitions

        def depth_of(var: Var) -> int:
            roots = definitions.roots_of(var)
            depths = (k + 1 for k, level in enumerate(self.levels) if level.counter in roots)
            return max(depths, default=0)

        return tuple(
            Let(var, definitions[var])
            for var in self.frame.lets
            if depth_of(var) == depth and definitions.roots_of(var).isdisjoint(without)
        )

    def _reduction(self, first: int) -> Body:
        """Accumulate over the levels from `first` on, with one slot for each element among them."""
        stage = self.member.definition
        assert stage.reducer is not None
        inner = self.levels[first:]
        total = self._totals(first, f"{stage.name}_acc")
        across = [lvl.hardware for lvl in inner if lvl.accumulates and lvl.hardware]
        clear: Body = (Store(total, stage.reducer.identity(stage.dtypes)),)
        guards = self.guards + self._first_thread_only(across.__contains__)
        finish = self._guarded_store(guards, stage.reducer.finish(total))
        if across:
            finish = (
                reduce_across_threads(stage.name, stage.reducer, total, across, self.hardware)
                + finish
            )
        else:
            clear = guarded(self.guards, clear)
        return (
            *self._each_element(first, clear),
            *(self._by_lanes if self._has_lanes() else self._accumulate)(first, total),
            *self._each_element(first, finish),
        )

    def _totals(self, first: int, name: str, *lanes: Var) -> tuple[Expr, ...]:
        """Accumulators with one slot for each element among the levels from `first` on."""
        inner = self.levels[first:]
        counters = [*(lvl.counter for lvl in inner if lvl.counter and not lvl.accumulates), *lanes]
        sizes = [counter.stop for counter in counters]
        if self.hardware.target == "cuda":
            sizes = [simplify.specialise(size) for size in sizes]
        slot = dot(counters, row_major_strides(sizes))
        return tuple(
            Read(Storage(name, dtype, "local", product(sizes)), slot, ())
            for dtype in self.member.definition.dtypes
        )

    def _accumulate(self, first: int, total: tuple[Expr, ...]) -> Body:
        """The levels from `first` on, which add their terms to `total`."""
        stage, stop = self.member.definition, len(self.levels)
        assert stage.reducer is not None
        guards = self.guards + self.frame.reduce_guards
        if updates := self._binned_updates(first, total, guards):
            return self._nest(first, stop - 1, guarded(guards, updates))
        if first < stop and (steps := self._search(total, guards)):
            return self._nest(first, stop - 1, steps)
        inner = next((k for k in range(first + 1, stop) if self._has_subtotal(k)), None)
        if inner is None:
            update = Store(total, stage.reducer.combine(total, self.frame.values))
            return self._nest(first, stop, guarded(guards, (update,)))
        part = self._totals(inner, f"{stage.name}_part")
        deeper = {level.counter for level in self.levels[inner:] if level.accumulates}
        roots = self.inference.variables.definitions.roots
        outer = [guard for guard in guards if roots(guard).isdisjoint(deeper)]
        clear = guarded(outer, (Store(part, stage.reducer.identity(stage.dtypes)),))
        add = guarded(outer, (Store(total, stage.reducer.combine(total, part)),))
        body = (
            *self._each_element(inner, clear),
            *self._accumulate(inner, part),
            *self._each_element(inner, add),
        )
        return self._nest(first, inner, body)

    def _binned_updates(self, first: int, total: tuple[Expr, ...], guards: list[Index]) -> Body:
        """In place of an innermost loop over a histogram's bins, each term's update of its own."""
        stage, stop = self.member.definition, len(self.levels)
        position = self.levels[-1].counter if first < stop else None
        if position is None or self.frame.coordinates != (position.index,) or self._place(stop):
            return ()
        assert stage.reducer is not None
        found = [binned_term(value, position) for value in self.frame.values]
        if not all(found) or any(position in guard.variables for guard in guards):
            return ()
        updates = []
        for kind, slot, (home, term) in zip(
            stage.reducer.kinds, total, filter(None, found), strict=True
        ):
            own = substitute((slot,), {position: home})
            updates.append(Store(own, Reducer((kind,)).combine(own, (term,))))
        return tuple(updates)

    def _search(self, total: tuple[Expr, ...], guards: list[Index]) -> Body:
        """On the CPU, the innermost loop of an `argmax` as two, each of which LLVM vectorises."""
        stage, stop, last = self.member.definition, len(self.levels), self.levels[-1]
        if not (
            self.hardware.target == "cpu"
            and is_search(stage)
            and last.accumulates
            and last.counter
            and last.mode == "serial"
            and SHORTEST_SEARCH <= evaluate(last.counter.stop) <= LONGEST_SEARCH
            and all(isinstance(statement, Let) for statement in self._place(stop))
        ):
            return ()
        definitions = self.inference.variables.definitions
        outer = [guard for guard in guards if last.counter not in definitions.roots(guard)]
        inner = [guard for guard in guards if guard not in outer]

        def loop(body: Body) -> Body:
            return self._nest(stop - 1, stop, guarded(inner, body))

        steps = search(stage, self.frame.values, last.counter, loop, total, definitions)
        return guarded(outer, steps)

    def _has_lanes(self) -> bool:
        """On the CPU, each lane of a vectorized reduce loop keeps a total of its own."""
        last = self.levels[-1] if self.levels and self.hardware.target == "cpu" else None
        return bool(
            last
            and last.accumulates
            and last.counter
            and last.mode == "vector"
            and last.counter.start is ZERO
        )

    def _by_lanes(self, first: int, total: tuple[Expr, ...]) -> Body:
        stage, lane = self.member.definition, self.levels[-1].counter
        assert stage.reducer is not None and lane is not None
        part = self._totals(first, f"{stage.name}_lanes", lane)

        def each_lane(store: Store) -> Body:
            return self._each_element(first, guarded(self.guards, (loop_over(lane, [store]),)))

        update = Store(part, stage.reducer.combine(part, self.frame.values))
        step = guarded(self.guards + self.frame.reduce_guards, (update,))
        return (
            *each_lane(Store(part, stage.reducer.identity(stage.dtypes))),
            *self._nest(first, len(self.levels), step),
            *each_lane(Store(total, stage.reducer.combine(total, part))),
        )

    def _has_subtotal(self, depth: int) -> bool:
        """On the CPU, nested loops of a float sum each keep a total, to bound the rounding."""
        level, stage = self.levels[depth], self.member.definition
        return (
            self.hardware.target == "cpu"
            and stage.reducer is not None
            and not {"sum", "change"}.isdisjoint(stage.reducer.kinds)
            and any(dtype.kind in "fc" for dtype in stage.dtypes)
            and level.accumulates
            and level.counter is not None
            and level.mode != "unroll"
        )

    def _each_element(self, first: int, body: Body) -> Body:
        """`body` in those levels from `first` on that do not accumulate."""
        reduced = frozenset(level.counter for level in self.levels[first:] if level.accumulates)
        for depth in range(len(self.levels), first, -1):
            level = self.levels[depth - 1]
            if level.counter is not None and not level.accumulates:
                inside = self._lets(depth, reduced) + body
                body = (For(level.counter, ZERO, level.counter.stop, inside, level.mode),)
        return body

    def _guarded_store(self, guards: list[Index], values: tuple[Expr, ...]) -> Body:
        if not self.frame.is_zeroed_outside:
            return guarded(guards, self._store(values))
        edges = self.frame.edge_guards
        zeros = self._store(tuple(const(0, value.dtype) for value in values))
        inside = guarded(edges, self._store(values), zeros)
        return guarded((guard for guard in guards if guard not in edges), inside)

    def _store(self, values: tuple[Expr, ...]) -> Body:
        if self.member.site is None:
            return self._store_results(values)
        at = self.frame.coordinates
        return (Store(tuple(load(self.member.stage, at, k) for k in range(len(values))), values),)

    def _store_results(self, values: tuple[Expr, ...]) -> Body:
        blocks = (
            lvl.value for lvl in self.levels if lvl.axis.reduces and lvl.hardware in BLOCK_AXES
        )
        at = (*self.frame.coordinates, *blocks)
        root_point = dict(zip(self.member.definition.axes, at, strict=False))
        stores = []
        for result in self.inference.nest.results:
            point = dict(zip(result.stage.axes, at, strict=True))
            conditions = tuple(simplify.substitute(c, root_point) for c in result.conditions)
            for write in self.storage:
                if write.stage is result.stage and write.component == result.component:
                    target = load(write.array, (simplify.substitute(i, point) for i in write.at))
                    stores.append((target, values[result.position], conditions, result.name))
        if not any(conditions for _, _, conditions, _ in stores):
            return (Store(tuple(s[0] for s in stores), tuple(s[1] for s in stores)),)
        # All values come first, because one result may overwrite what another reads.
        held = tuple(register(f"{name}_value", value.dtype) for _, value, _, name in stores)
        body: Body = (Store(held, tuple(value for _, value, _, _ in stores)),)
        for (target, _, conditions, _), value in zip(stores, held, strict=True):
            body += guarded(conditions, (Store((target,), (value,)),))
        return body
