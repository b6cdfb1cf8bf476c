"""The faults. Each leaves code that runs, and is right for many programs."""

from property_tests.mutants.mutant import Mutant

LOWERING = [
    Mutant(
        "halo-short-by-one",
        "lower/boxes.py",
        "Extent(low, as_index(size))",
        "Extent(low, as_index(max(1, size - 1)))",
    ),
    Mutant(
        "halo-ignores-a-consumer",
        "lower/boxes.py",
        "reduce(minimum, dict.fromkeys(lows))",
        "lows[0]",
    ),
    Mutant(
        "no-barrier-before-a-read",
        "lower/barriers.py",
        "a.writes != b.writes",
        "b.writes and not a.writes",
    ),
    Mutant(
        "no-barrier-before-an-overwrite",
        "lower/barriers.py",
        "a.writes != b.writes",
        "a.writes and not b.writes",
    ),
    Mutant(
        "no-barrier-between-iterations",
        "lower/barriers.py",
        "self._conflict(inner.trailing, inner.leading, same_iteration=False)",
        "False",
    ),
    Mutant(
        "no-guard-on-a-split-reduction",
        "lower/frames.py",
        "(extents[axis] - value - 1,) if may_overrun else ()",
        "(extents[axis] - value - 1,) if may_overrun and not axis.reduces else ()",
    ),
    Mutant(
        "no-guard-on-a-split",
        "lower/frames.py",
        "(extents[axis] - value - 1,) if may_overrun else ()",
        "(extents[axis] - value - 1,) if may_overrun and axis.reduces else ()",
    ),
    Mutant(
        "long-thread-loop-does-not-stride",
        "lower/frames.py",
        "evaluate(extent) > evaluate(step)",
        "evaluate(extent) > evaluate(step) + 1",
    ),
    Mutant(
        "redundant-threads-all-write",
        "lower/loops.py",
        "axis not in used",
        "False",
    ),
    Mutant(
        "unswitch-tests-the-wrong-bound",
        "lower/interior.py",
        "interval(unwrapped, running)[0]",
        "interval(unwrapped, running)[1]",
    ),
    Mutant(
        "unswitch-divides-threads-at-a-barrier",
        "lower/unswitch.py",
        "synchronises(statement.body)",
        "False",
    ),
    Mutant(
        "double-buffer-lacks-a-slot",
        "lower/allocation.py",
        "member.slots - 1",
        "max(0, member.slots - 2)",
    ),
    Mutant(
        "prologue-fills-the-wrong-slot",
        "lower/double_buffering.py",
        "shifted(produce, loop, loop.start, slot.index)",
        "shifted(produce, loop, loop.start, slot.index + 1)",
    ),
    Mutant(
        "sliding-buffer-starts-late",
        "lower/boxes.py",
        "max(0, lead)",
        "max(0, lead - 1)",
    ),
    Mutant(
        "registers-do-not-rotate",
        "lower/sliding.py",
        "at.index + shift",
        "at.index",
    ),
    Mutant(
        "no-alignment-test",
        "lower/vectorizing.py",
        "(-misplaced,)",
        "()",
    ),
    Mutant(
        "alignment-ignores-the-array-offset",
        "lower/alignment.py",
        "array.phase",
        "0",
    ),
    Mutant(
        "swizzled-row-is-not-padded",
        "lower/allocation.py",
        "round_up(width, _xor_period(width))",
        "width",
    ),
    Mutant(
        "block-reduction-drops-a-thread",
        "lower/block_reduction.py",
        "range(1, count)",
        "range(1, count - count % 2)",
    ),
    Mutant(
        "rfactor-counts-the-tail",
        "schedule/restructure.py",
        "extents[axis] - value - 1",
        "extents[axis] - value",
    ),
    Mutant(
        "peeled-interior-runs-long",
        "lower/peeling.py",
        "floordiv(rest, -slope) + 1",
        "floordiv(rest, -slope) + 2",
    ),
    Mutant(
        "weaker-test-is-kept",
        "lower/predicates.py",
        "min(condition.constant, least.get(shape, condition.constant))",
        "max(condition.constant, least.get(shape, condition.constant))",
    ),
    Mutant(
        "modulo-range-short-by-one",
        "ir/ranges.py",
        "min(b, d - 1) if a >= 0 else d - 1",
        "min(b, d - 1) if a >= 0 else d - 2",
    ),
]

FRONT_END = [
    Mutant(
        "unread-code-overtakes-pending-work",
        "frontend/python/heap.py",
        "session.flush()",
        "session.flush() if self.overlay else None",
    ),
    Mutant(
        "load-misses-a-waiting-store",
        "frontend/python/containers.py",
        "key in change.items",
        "False",
    ),
    Mutant(
        "proxy-stays-in-a-tuple",
        "frontend/python/escape.py",
        "all(new is old for new, old in zip(items, values, strict=True))",
        "any(new is old for new, old in zip(items, values, strict=True))",
    ),
    Mutant(
        "variable-of-the-next-trip-is-dead",
        "frontend/code/liveness.py",
        "live != live_before[number]",
        "False",
    ),
    Mutant(
        "error-state-is-ignored",
        "frontend/numpy/dispatch.py",
        "errors_matter()",
        "False",
    ),
]

GUARDS = [
    Mutant(
        "guard-ignores-strides",
        "frontend/replay/guards.py",
        "('shape', 'strides', 'dtype')",
        "('shape', 'dtype')",
    ),
    Mutant(
        "guard-ignores-overlap",
        "frontend/replay/addresses.py",
        "len(spans) > 1",
        "False",
    ),
    Mutant(
        "guard-ignores-a-numbers-type",
        "frontend/replay/source.py",
        "f'type({name}) is {self.constant(type(value))}'",
        "'True'",
    ),
    Mutant(
        "guard-ignores-a-helpers-code",
        "frontend/python/calls.py",
        "heap.part(function, '__code__')",
        "None",
    ),
    Mutant(
        "branch-on-data-is-not-checked",
        "frontend/replay/varying.py",
        "has_type if is_real else source.equals(name, result)",
        "has_type",
    ),
    Mutant(
        "write-before-a-late-miss-is-made-twice",
        "frontend/replay/script.py",
        "at < source.checked",
        "False",
    ),
]

GRAPH = [
    Mutant(
        "restoring-write-is-dropped",
        "graph/blocks.py",
        "version.newest_at(write.at) is None",
        "True",
    ),
    Mutant(
        "partial-write-kills-earlier-ones",
        "graph/liveness.py",
        "bool(parts)",
        "False",
    ),
    Mutant(
        "deferred-value-reads-newer-memory",
        "graph/blocks.py",
        "any(array.memory in changed for array in arrays_read(part))",
        "False",
    ),
    Mutant(
        "write-for-the-next-trip-is-dead",
        "graph/liveness.py",
        "before <= live",
        "True",
    ),
    Mutant(
        "time-tiles-drop-the-odd-steps",
        "graph/time_tiling.py",
        "[_stretch(step, 0, rest, 1), tile] if rest else [tile]",
        "[tile]",
    ),
]

PLANNING = [
    Mutant(
        "write-overtakes-a-neighbours-read",
        "planning/in_place.py",
        "node.at == target",
        "True",
    ),
    Mutant(
        "temporaries-share-a-slot-too-early",
        "planning/slots.py",
        "busy[0][0] < first",
        "busy[0][0] <= first",
    ),
    Mutant(
        "swapping-loop-loses-its-odd-trip",
        "planning/sequence.py",
        "count % 2",
        "False",
    ),
]

RUNTIME_AND_CACHES = [
    Mutant(
        "counter-does-not-move-an-index",
        "runtime/cpu/program.py",
        "(ADD, word, k, self._counters[v])",
        "(ADD, word, 0, self._counters[v])",
    ),
    Mutant(
        "scalars-share-the-first-ones-word",
        "runtime/cpu/program.py",
        "self._scalars[value.slot, value.dtype.type]",
        "min(n for (_, kind), n in self._scalars.items() if kind is value.dtype.type)",
    ),
    Mutant(
        "executable-is-shared-with-fastmath",
        "driver/plans.py",
        "(options.fastmath, options.autotune)",
        "options.autotune",
    ),
    Mutant(
        "plan-is-reused-past-its-guards",
        "ir/guarded.py",
        "value != expected",
        "False",
    ),
    Mutant(
        "plan-key-ignores-constants",
        "graph/structure.py",
        "repr(value)",
        "'' if kind is bytes else repr(value)",
    ),
    Mutant(
        "disk-key-is-cut-short",
        "runtime/cache.py",
        "key.encode(errors='surrogatepass')",
        "key.partition(' fastmath')[0].encode()",
    ),
]

EXITS = [
    Mutant(
        "exit-forgets-the-operands", "frontend/capture/exits.py", "not is_transient(v)", "False"
    ),
    Mutant("exit-forgets-the-pending-stores", "frontend/capture/exits.py", "frame.stores", "()"),
    Mutant(
        "exit-skips-the-attributes",
        "frontend/capture/exits.py",
        "stores.append((store, box(value)))",
        "None",
    ),
    Mutant(
        "exit-goes-back-past-a-step",
        "frontend/capture/steps.py",
        "result is None or not repeatable",
        "result is None",
    ),
    Mutant(
        "handler-finds-a-stale-variable",
        "frontend/capture/liveness.py",
        "_reads(n for part in others for n in part)",
        "_NONE",
    ),
    Mutant(
        "appended-array-is-used-again",
        "frontend/capture/steps.py",
        "Boxer(c.guards, c.values)",
        "Boxer(c.guards, c.values, escape=False)",
    ),
]

RE_ENTRY = [
    Mutant(
        "inner-loop-starts-again",
        "baseline/interpreter.py",
        "Cursor(*point.cursors[loop.number])",
        "Cursor(point.cursors[loop.number][0])",
    ),
    Mutant(
        "resuming-skips-a-statement",
        "baseline/interpreter.py",
        "self.block(block, statement.index + 1)",
        "self.block(block, statement.index + 2)",
    ),
    Mutant(
        "region-starts-at-the-first-trip",
        "frontend/capture/loops.py",
        "c.guards.load('cursor.position', drift=Drift.VARYING)",
        "0",
    ),
    Mutant("guards-miss-an-overlap", "frontend/capture/support.py", "any(views)", "False"),
    Mutant(
        "guards-miss-a-new-dtype",
        "frontend/capture/guards.py",
        'f"{name}.dtype == {self.spell(array.dtype)}"',
        '"True"',
    ),
]

CARRIED_TYPES = [
    Mutant(
        "floats-of-two-types-are-joined",
        "frontend/capture/joins.py",
        "type_of(value) if _is_native_number(value) else identity(value)",
        "dtype_of(type_of(value)) if _is_native_number(value) else identity(value)",
    ),
    Mutant(
        "a-loop-settles-before-its-types",
        "frontend/capture/fixpoint.py",
        "is_same and not joined.widened",
        "is_same",
    ),
    Mutant(
        "joined-arrays-never-alias",
        "frontend/capture/joins.py",
        "other is not memory and any(meet)",
        "False",
    ),
]

PROMOTION = [
    Mutant(
        "python-float-is-a-float64",
        "frontend/capture/arithmetic.py",
        "kind in (int, float, complex)",
        "kind in (int, complex)",
    ),
    Mutant(
        "python-integer-wraps",
        "frontend/capture/arithmetic.py",
        "c.guard(c.compute(f'{op}_fits', BOOL, *operands))",
        "None",
    ),
    Mutant(
        "python-integer-wraps-in-a-ufunc",
        "frontend/capture/arithmetic.py",
        "require_between(c, number, limits.min, min(limits.max, (1 << 63) - 1))",
        "None",
    ),
    Mutant(
        "max-keeps-the-second-of-equals",
        "frontend/capture/mathematics.py",
        "operator.lt if function is min else operator.gt",
        "operator.le if function is min else operator.ge",
    ),
]

BOUNDS = [
    Mutant(
        "index-may-equal-the-extent",
        "host/llvm.py",
        "builder.icmp_unsigned('<', place, count)",
        "builder.icmp_unsigned('<=', place, count)",
    ),
    Mutant(
        "hoisted-check-is-one-too-wide",
        "host/checks.py",
        "forms.of(extent) - place - 1",
        "forms.of(extent) - place",
    ),
    Mutant(
        "hoisted-check-misses-negative-indices",
        "host/checks.py",
        "[place, forms.of(extent) - place - 1]",
        "[forms.of(extent) - place - 1]",
    ),
    Mutant(
        "moving-window-leaves-its-array",
        "frontend/capture/views.py",
        "require(c, apply(c, operator.le, stop, extent))",
        "None",
    ),
]

INDEPENDENCE = [
    Mutant(
        "neighbouring-trips-are-apart",
        "host/independence.py",
        "test.at_most(width, test.of('absolute', a.step))",
        "np.True_",
    ),
    Mutant(
        "opposite-sweeps-are-in-step",
        "host/independence.py",
        'test.both(in_step, test.at_most(width, test.of("absolute", a.step)))',
        'test.at_most(width, test.of("absolute", a.step))',
    ),
    Mutant(
        "loads-never-meet-stores",
        "host/independence.py",
        "dict.fromkeys(access for _, access in accesses)",
        "stores",
    ),
    Mutant(
        "a-carried-number-is-private",
        "host/independence.py",
        "sum(target in move.targets for move in moves) != forms.moves[target]",
        "False",
    ),
    Mutant(
        "failed-trips-are-not-undone",
        "host/threads.py",
        "self._copy(ranges, saved, is_back=True)",
        "None",
    ),
]

# Each group, with the property tests that are likeliest to catch it.
GROUPS = [
    (LOWERING, ("indices", "schedules")),
    (FRONT_END, ("python",)),
    (GUARDS, ("guards", "python", "histories")),
    (GRAPH, ("python",)),
    (PLANNING, ("schedules",)),
    (RUNTIME_AND_CACHES, ("histories", "sizes")),
    (
        EXITS + RE_ENTRY + CARRIED_TYPES + PROMOTION + BOUNDS + INDEPENDENCE,
        ("loops", "tests/loops"),
    ),
]
MUTANTS = {mutant: tests for group, tests in GROUPS for mutant in group}
