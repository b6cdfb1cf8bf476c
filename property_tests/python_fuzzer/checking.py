"""Runs one script plain and fused, and says whether they agree."""

import contextlib
import functools
import itertools
import linecache
import random
import re
import signal
import tempfile
from dataclasses import dataclass
from pathlib import Path

import fusejit
from property_tests.python_fuzzer.ambiguity import is_ambiguous
from property_tests.python_fuzzer.engines import LOOP_ENGINES, OPTIONS, SHARES, running_on
from property_tests.python_fuzzer.observing import first_difference, observe

# CPU-seconds. A shrunk script may never end, and nor may a faulty compiled loop.
_LONGEST_PLAIN_RUN = 0.5
_LONGEST_FUSED_RUN = 30
# Seconds on the clock, for a deadlock, which uses no CPU.
_LONGEST_WAIT = 300

_serials = itertools.count()


@dataclass(frozen=True)
class Case:
    seed: int
    source: str
    engine: str
    has_file: bool

    @classmethod
    def of(cls, seed, source, engines=SHARES, loading=None):
        rng = random.Random(seed)
        (engine,) = rng.choices(list(engines), [SHARES.get(each, 1) for each in engines])
        # A loop is compiled from its source.
        has_file = loading == "file" if loading else engine in LOOP_ENGINES or rng.random() < 0.8
        return cls(seed, source, engine, has_file)

    @property
    def name(self):
        """It shows in tracebacks, and so in the report of a crash."""
        return f"seed_{self.seed}"


@dataclass(frozen=True)
class Failure:
    """Failures of one `kind` are taken for the same fault while shrinking."""

    kind: str
    message: str


class Unfit(Exception):
    """The script proves nothing: it is broken, never ends, or has several right answers."""


class _Overtime(BaseException):
    pass


def check(case):
    """The exceptions that NumPy's calls raised, and a failure or None."""
    try:
        with _time_limit(_LONGEST_PLAIN_RUN):
            expected = observe(case.source, "<plain>", lambda function: function)
    except (Exception, _Overtime) as error:
        raise Unfit(f"its session raises {error!r}") from error
    raised = [call["exception"] for call in expected]
    fuse = functools.partial(fusejit.fuse, **OPTIONS[case.engine])
    try:
        with (
            _filed(case) as name,
            running_on(case.engine, case.seed),
            _time_limit(_LONGEST_FUSED_RUN),
        ):
            difference = first_difference(expected, observe(case.source, name, fuse))
    except (Exception, _Overtime) as error:
        return raised, Failure(type(error).__name__, f"the session raises {error!r}")
    if difference is None:
        return raised, None
    if is_ambiguous(case.source, expected):
        raise Unfit("it has several right answers")
    number, path, wanted, found = difference
    message = f"after call {number}, {path}:\n  NumPy:   {wanted}\n  fusejit: {found}"
    if path == "exception":
        return raised, Failure(" for ".join(_first_word(e) for e in (found, wanted)), message)
    return raised, Failure("a value", message)


def _first_word(text):
    return re.match(r"\w+", str(text))[0]


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="fusejit-fuzz-")


@contextlib.contextmanager
def _filed(case):
    if not case.has_file:
        yield f"<{case.name}>"
        return
    path = Path(_folder().name, f"{case.name}_{next(_serials)}.py")
    path.write_text(case.source)
    try:
        yield str(path)
    finally:
        path.unlink()
        linecache.cache.pop(str(path), None)


@contextlib.contextmanager
def _time_limit(seconds):
    def stop(number, frame):
        raise _Overtime

    before = {number: signal.signal(number, stop) for number in (signal.SIGVTALRM, signal.SIGALRM)}
    signal.alarm(_LONGEST_WAIT)
    # It repeats, since a `finally` in the script may loop too.
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.alarm(0)
        for number, handler in before.items():
            signal.signal(number, handler)
