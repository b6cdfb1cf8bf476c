"""Each fused function's account of time. A span's time does not include that of those within it."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from time import perf_counter
from types import FrameType
from typing import Any

from fusejit.forking import on_fork
from fusejit.ir.line import Line
from fusejit.profiling import Kind

Shares = Mapping[Line | None, float]


class Account:
    """`rest` is the time in no span, which the sampler shares out. Some is that of `recording`."""

    def __init__(self, name: str, line: Line | None, package: str) -> None:
        self.name, self.line, self.package = name, line, package
        self.reset()

    def reset(self) -> None:
        self.calls, self.rest, self.recording = 0, 0.0, 0.0
        self.seconds: dict[tuple[Line | None, Kind], float] = defaultdict(float)
        self.events: Counter[tuple[str, Line | None, str]] = Counter()
        # By the user's lines on the stack, from the innermost, and by what was going on there.
        self.samples: dict[tuple[tuple[Line, ...], Kind], float] = defaultdict(float)


class Span:
    """A stretch of one thread's time. A call's span has an `account` and the caller's `frame`."""

    __slots__ = ("account", "frame", "inner", "is_recorded", "kind", "shares", "start")

    def __init__(
        self,
        kind: Kind | None,
        shares: Shares,
        account: Account | None = None,
        frame: FrameType | None = None,
    ) -> None:
        self.kind, self.shares, self.account, self.frame = kind, shares, account, frame

    def __enter__(self) -> None:
        stack = stacks.setdefault(threading.get_ident(), [])
        self.account = self.account or (stack[-1].account if stack else None)
        self.is_recorded, self.inner, self.start = False, 0.0, perf_counter()
        stack.append(self)

    def __exit__(self, *error: object) -> None:
        seconds, account = perf_counter() - self.start, self.account
        stack = stacks[threading.get_ident()]
        # An interrupt may have kept an inner span from ending.
        while stack.pop() is not self:
            pass
        if stack:
            stack[-1].inner += seconds
        if account and self.kind:
            for line, share in self.shares.items():
                account.seconds[line, self.kind] += (seconds - self.inner) * share
        elif account:
            account.calls += 1
            account.rest += seconds - self.inner
            account.recording += (seconds - self.inner) * self.is_recorded


# By the function's code, so that a function that is decorated again and again has one.
accounts: dict[object, Account] = {}
# By thread: the spans that are open.
stacks: dict[int, list[Span]] = {}
# The places in loops that the baseline tier has watched, for the report to ask.
sites: list[Any] = []


def timed(function: Callable[..., Any], kind: Kind, shares: Shares) -> Callable[..., Any]:
    def timing(*args: Any, **kwargs: Any) -> Any:
        with Span(kind, shares):
            return function(*args, **kwargs)

    return timing


def count(event: str, line: Line | None, reason: str) -> None:
    stack = stacks.get(threading.get_ident())
    if stack and (account := stack[-1].account):
        account.events[event, line, reason] += 1
        stack[-1].is_recorded |= event == "recorded"


def _start_afresh() -> None:
    for account in accounts.values():
        account.reset()


on_fork(after_in_child=_start_afresh)
