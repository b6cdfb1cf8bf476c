"""A copy of a body without its boundary tests, and the tests under which the copy is right."""

from collections.abc import Callable, Iterable

from fusejit.ir.expr import Expr, Select, select
from fusejit.ir.index import Atom, Conditions, Index, Mod, Var
from fusejit.ir.intervals import Interval, Running, interval, whole_range
from fusejit.ir.ranges import UNBOUNDED, evaluate, fails, holds, lower, upper
from fusejit.ir.reducer import Reduce
from fusejit.ir.rewrite import rewrite
from fusejit.ir.simplify import map_atoms, modulo
from fusejit.lower.centre import at_centre, straighten
from fusejit.lower.definitions import Definitions
from fusejit.lower.kernel_ir import (
    Body,
    For,
    If,
    Let,
    Statement,
    Store,
    expressions,
    guarded,
    map_bodies,
    map_store,
    statements,
)
from fusejit.lower.predicates import tightest

_WIDEST_BORDER = 64
_LEAST_RUNS_IN_A_ROW = 2


def find_interior(
    body: Body,
    definitions: Definitions,
    running: Iterable[Var] = (),
    along: Var | None = None,
    accepts: Callable[[Index], bool] = lambda test: True,
) -> tuple[Body, Conditions]:
    """The copy and its tests. They hold for every value of the loops inside, and of `running`.

    A test is made for each condition's worst case, by interval arithmetic, so it is right for
    conditions that are not monotonic too. `along` is a loop just outside that is being split.
    """
    finder = _Finder(body, running, along, accepts)
    return finder.copy(body, definitions), tightest(tuple(finder.tests))


class _Finder:
    def __init__(
        self,
        body: Body,
        running: Iterable[Var],
        along: Var | None,
        accepts: Callable[[Index], bool],
    ) -> None:
        inside = list(statements(body))
        self.running = {*running, *(s.var for s in inside if isinstance(s, For))}
        self.running.update(
            axis for node in expressions(body) if isinstance(node, Reduce) for axis in node.axes
        )
        self.varying = self.running | {along}
        self.inner_lets = {s.var for s in inside if isinstance(s, Let)}
        self.accepts = accepts
        self.tests: list[Index] = []

    def copy(self, body: Body, definitions: Definitions) -> Body:
        definitions = definitions.copy()
        known: dict[Index, bool] = {}

        def assume(condition: Index) -> bool:
            if condition not in known:
                known[condition] = self._is_usual(condition, definitions) and self._assume(
                    condition, definitions
                )
            return known[condition]

        def straight(index: Index) -> Index:
            return straighten(index, assume)

        copied: list[Statement] = []
        for statement in body:
            match statement:
                case Let(var, value):
                    definitions.add(var, straight(value))
                    copied.append(Let(var, definitions[var]))
                case If(conditions, then, ()):
                    left = [
                        c for c in map(straight, conditions) if not self._assume(c, definitions)
                    ]
                    copied += guarded(left, self.copy(then, definitions))
                case Store():
                    copied.append(
                        map_store(
                            statement,
                            lambda roots: rewrite(roots, lambda e: _choose(e, assume), straight),
                        )
                    )
                case If(conditions, then):
                    # Only the side that may be taken needs tests.
                    if all(self._assume(c, definitions) for c in conditions):
                        copied += self.copy(then, definitions)
                    else:
                        copied.append(statement)
                case _:
                    copied.append(map_bodies(statement, lambda b: self.copy(b, definitions)))
        return tuple(copied)

    def _is_usual(self, condition: Index, definitions: Definitions) -> bool:
        """Whether `condition` varies inside, or else holds in most of the domain."""
        if not definitions.roots(condition).isdisjoint(self.varying):
            return True
        if lower(condition) >= -_WIDEST_BORDER and upper(condition) > UNBOUNDED // 2:
            return True
        return upper(condition, exact=True) >= -3 * lower(condition, exact=True)

    def _assume(self, condition: Index, definitions: Definitions) -> bool:
        if holds(condition):
            return True
        if condition.lookups:
            return False

        def runs(var: Var) -> bool:
            return definitions.roots_of(var) <= self.running

        def is_mixed(var: Var) -> bool:
            unseen = var in self.inner_lets or not definitions.roots_of(var).isdisjoint(
                self.running
            )
            return unseen and not runs(var)

        def running(var: Var) -> Interval | None:
            return whole_range(var) if runs(var) else None

        unwrapped, no_wraps = _without_wraps(definitions.expand(condition, is_mixed), running)
        tests = [interval(unwrapped, running)[0], *no_wraps]
        if any(evaluate(test) < 0 for test in tests if not test.variables):
            return False
        tests = [test for test in tests if test.variables]
        if any(fails(test) or not self.accepts(test) for test in tests):
            return False
        self.tests += (test for test in tests if not holds(test))
        return True


def _without_wraps(condition: Index, running: Running) -> tuple[Index, list[Index]]:
    """`condition` for a short run of a merged loop that stays in one row, and the tests for that.

    If `low % d + (high - low) < d`, then `x % d == low % d + (x - low)` from `low` to `high`.
    """
    tests = []

    def replace(atom: Atom) -> Index | None:
        if not isinstance(atom, Mod) or atom.right.variables:
            return None
        low, high = interval(atom.left, running)
        run = high - low
        if not (run.is_constant and 0 < run.constant * _LEAST_RUNS_IN_A_ROW < evaluate(atom.right)):
            return None
        first = modulo(low, atom.right)
        tests.append(atom.right - first - run - 1)
        return first + atom.left - low

    return map_atoms(condition, replace), tests


def _choose(node: Expr, assume: Callable[[Index], bool]) -> Expr:
    """The side that a `Select` takes at the centre."""
    if not isinstance(node, Select) or any(c.lookups for c in node.conditions):
        return node
    false = [condition for condition in node.conditions if at_centre(condition) < 0]
    if false:
        return node.otherwise if any(assume(-condition - 1) for condition in false) else node
    return select([c for c in node.conditions if not assume(c)], node.then, node.otherwise)
