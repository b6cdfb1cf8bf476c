"""Barriers: one wherever a thread may read what another wrote, or overwrite what another read.

Two writes to one buffer always have a read between them, so they need no barrier of their own.
"""

import dataclasses

from fusejit.immutable import immutable
from fusejit.ir.index import Index, Var
from fusejit.ir.ranges import evaluate, length
from fusejit.ir.rewrite import walk
from fusejit.ir.simplify import floordiv, modulo
from fusejit.lower.definitions import Definitions
from fusejit.lower.kernel_ir import (
    AwaitCopies,
    Barrier,
    Body,
    For,
    If,
    Let,
    Produce,
    Read,
    Statement,
    Storage,
    Store,
    Unswitch,
    transform,
)


@immutable
class _Access:
    """A `prefetch` fills a slot that this iteration of the loop around it leaves alone."""

    storage: Storage
    address: Index
    writes: bool
    prefetch: bool = False


@immutable
class _Placed:
    """Statements, with the accesses before their first barrier and after their last."""

    body: Body
    leading: frozenset[_Access] = frozenset()
    trailing: frozenset[_Access] = frozenset()
    has_barrier: bool = False


def place_barriers(body: Body, threads: frozenset[Var]) -> Body:
    if threads:
        return _Placer(threads).sequence(body, Definitions()).body
    return transform(body, lambda s: s.body if isinstance(s, Produce) else (s,))


class _Placer:
    def __init__(self, threads: frozenset[Var]) -> None:
        self.threads = threads
        self.copies: set[_Access] = set()

    def sequence(self, body: Body, definitions: Definitions) -> _Placed:
        definitions, done = definitions.copy(), _Placed(())
        for statement in body:
            step = self._statement(statement, definitions)
            if self._conflict(done.trailing, step.leading, same_iteration=True):
                done = _join(done, _BARRIER)
            done = _join(done, step)
        return done

    def _statement(self, statement: Statement, definitions: Definitions) -> _Placed:
        match statement:
            case Let(var, value):
                definitions.add(var, value)
            case Store(targets, values):
                nodes = [(node, False) for node in walk(values)]
                accesses = frozenset(
                    _Access(node.storage, definitions.expand(node.address), writes)
                    for node, writes in nodes + [(target, True) for target in targets]
                    if isinstance(node, Read) and node.storage.memory in ("shared", "global")
                )
                if statement.form == "async":
                    self.copies |= {dataclasses.replace(a, prefetch=True) for a in accesses}
                return _Placed((statement,), accesses, accesses)
            case AwaitCopies():
                # A copy completes here, so an earlier barrier does not show it to other threads.
                return _Placed((statement,), trailing=frozenset(self.copies))
            case If(conditions, then, otherwise):
                first, second = (self.sequence(side, definitions) for side in (then, otherwise))
                both = _join(first, second)
                assert not both.has_barrier
                return dataclasses.replace(both, body=(If(conditions, first.body, second.body),))
            case Unswitch(body, threads):
                inner = self.sequence(body, definitions)
                return dataclasses.replace(inner, body=(Unswitch(inner.body, threads),))
            case Produce(_, body, prefetched):
                return _mark_prefetches(self.sequence(body, definitions), prefetched)
            case For():
                return self._loop(statement, definitions)
        return _Placed((statement,))

    def _loop(self, loop: For, definitions: Definitions) -> _Placed:
        inner = self.sequence(loop.body, definitions)
        repeats = not (count := loop.stop - loop.start).is_constant or evaluate(count) > 1
        if repeats and self._conflict(inner.trailing, inner.leading, same_iteration=False):
            # At the top, it also serves whatever came before the loop.
            inner = _join(_BARRIER, inner)

        def settled(accesses: frozenset[_Access]) -> frozenset[_Access]:
            return frozenset(dataclasses.replace(access, prefetch=False) for access in accesses)

        body = (dataclasses.replace(loop, body=inner.body),)
        return _Placed(body, settled(inner.leading), settled(inner.trailing), inner.has_barrier)

    def _conflict(
        self, before: frozenset[_Access], after: frozenset[_Access], same_iteration: bool
    ) -> bool:
        return any(
            a.storage is b.storage
            and a.writes != b.writes
            and not (same_iteration and (a.prefetch or b.prefetch))
            and not self._same_thread(a.address, b.address)
            for a in before
            for b in after
        )

    def _same_thread(self, a: Index, b: Index) -> bool:
        """Whether an element that both addresses reach is reached by one thread only."""
        if a is b and _tells_apart(a, self.threads):
            return True
        return all(
            (step := _digit(a, thread)) is not None and step is _digit(b, thread)
            for thread in self.threads
        )


def _tells_apart(address: Index, threads: frozenset[Var]) -> bool:
    """Whether each thread has one address, and no other thread has the same."""
    steps = {thread: address.slope(thread) for thread in threads}
    known = [(abs(k.constant), t) for t, k in steps.items() if k is not None and k.is_constant]
    if address.variables != threads or len(known) < len(threads) or address.lookups:
        return False
    reach = 0
    for step, thread in sorted(known, key=lambda pair: pair[0]):
        if step <= reach:
            return False
        reach += step * (length(thread) - 1)
    return True


def _digit(address: Index, thread: Var) -> Index | None:
    """The step `k` for which `address // k % extent` is `thread`, if there is one."""
    step = address.slope(thread)
    if step is None or not step.is_constant or step.constant < 1:
        return None
    return step if modulo(floordiv(address, step), thread.stop) is thread.index else None


_BARRIER = _Placed((Barrier(),), has_barrier=True)


def _join(first: _Placed, second: _Placed) -> _Placed:
    return _Placed(
        first.body + second.body,
        first.leading if first.has_barrier else first.leading | second.leading,
        second.trailing if second.has_barrier else first.trailing | second.trailing,
        first.has_barrier or second.has_barrier,
    )


def _mark_prefetches(inner: _Placed, storages: tuple[Storage, ...]) -> _Placed:
    def marked(accesses: frozenset[_Access]) -> frozenset[_Access]:
        return frozenset(
            dataclasses.replace(access, prefetch=True) if access.storage in storages else access
            for access in accesses
        )

    return dataclasses.replace(
        inner, leading=marked(inner.leading), trailing=marked(inner.trailing)
    )
