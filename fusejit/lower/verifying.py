"""The rules that a kernel keeps after every pass of lowering."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from fusejit.graph.verifying import verify_types
from fusejit.ir.expr import Apply, Expr
from fusejit.ir.index import Index, Var
from fusejit.ir.passes import InvalidIR
from fusejit.ir.rewrite import post_order
from fusejit.lower.kernel_ir import (
    SHUFFLE,
    Body,
    For,
    Let,
    Read,
    Statement,
    Storage,
    Store,
    bodies,
    own_variables,
)

# The value that a `Let` gave each variable in scope, or None for counters and parameters.
Scope = Mapping[Var, Index | None]


@dataclass
class _Effects:
    """What some statements do to the variables that are defined outside them."""

    used: set[Var] = field(default_factory=set)
    overwritten: set[Var] = field(default_factory=set)


class KernelVerifier:
    """Raises `InvalidIR` unless each use sees the definition in scope, and the types agree.

    A kernel is one Python scope, so an inner definition of a variable overwrites the outer one.
    A specialised copy may do that, provided that nothing reads the outer one afterwards.
    """

    def __init__(self, parameters: Iterable[Var]) -> None:
        self._parameters: Scope = dict.fromkeys(parameters)
        # For each expression that has passed, the registers that it reads. Passes keep most.
        self._registers: dict[Expr, frozenset[Storage]] = {}
        self._stored: set[Storage] = set()
        self._unset: set[Storage] = set()

    def __call__(self, body: Body) -> None:
        self._stored, self._unset = set(), set()
        self._body(body, self._parameters)
        if self._unset:
            raise InvalidIR(
                f"{ {storage.name for storage in self._unset} } is read before any store"
            )

    def _body(self, body: Body, outer: Scope) -> _Effects:
        scope, effects = dict(outer), _Effects()
        own: set[Var] = set()
        stale: set[Var] = set()
        for statement in body:
            inner = self._statement(statement, scope)
            _refuse_stale(inner.used & stale)
            effects.used |= inner.used - own
            effects.overwritten |= inner.overwritten & outer.keys()
            stale |= inner.overwritten
            if isinstance(statement, Let):
                var = statement.var
                if scope.get(var, statement.value) is not statement.value:
                    if var in own:
                        raise InvalidIR(f"{var} has two definitions in one body")
                    effects.overwritten.add(var)
                scope[var] = statement.value
                own.add(var)
                stale.discard(var)
        return effects

    def _statement(self, statement: Statement, scope: Scope) -> _Effects:
        effects = _Effects(set(own_variables(statement)))
        if isinstance(statement, Store):
            self._store(statement)
        if undefined := effects.used - scope.keys():
            raise InvalidIR(f"{undefined} is used outside any definition")
        if isinstance(statement, For):
            var = statement.var
            before, self._unset = self._unset, set()
            inner = self._body(statement.body, {**scope, var: None})
            # The next iteration reads what this one leaves.
            carried = self._stored if statement.ordered else set()
            self._unset = before | (self._unset - carried)
            _refuse_stale(inner.used & inner.overwritten - {var})
            effects.used |= inner.used - {var}
            effects.overwritten |= (inner.overwritten | {var}) & scope.keys()
            return effects
        for inner in [self._body(body, scope) for body in bodies(statement)]:
            effects.used |= inner.used
            effects.overwritten |= inner.overwritten
        return effects

    def _store(self, store: Store) -> None:
        has_counts = store.form in ("stream", "prefetch")
        stored = store.values[: len(store.targets)] if has_counts else store.values
        if [t.dtype for t in store.targets] != [value.dtype for value in stored]:
            raise InvalidIR(f"{store.values} differ in type from their targets {store.targets}")
        known = self._registers
        roots = [root for root in store.targets + store.values if root not in known]
        for node in post_order(roots, lambda node: [c for c in node.children if c not in known]):
            if not (isinstance(node, Apply) and node.op == SHUFFLE):
                verify_types(node)
            if isinstance(node, Read) and node.storage.memory == "register":
                known[node] = frozenset([node.storage])
            else:
                known[node] = frozenset[Storage]().union(*(known[c] for c in node.children))
        for value in store.values:
            self._unset |= known[value] - self._stored
        self._stored.update(target.storage for target in store.targets if isinstance(target, Read))


def _refuse_stale(variables: set[Var]) -> None:
    if variables:
        raise InvalidIR(f"{variables} is used after an inner definition has overwritten it")
