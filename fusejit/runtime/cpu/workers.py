"""The native code that shares a launch among threads. It is compiled, as `launcher` is.

One caller at a time uses the pool, and any other runs its launches alone. The caller opens a
job by writing `STATE`, threads join and leave it by counting in the same word, and the caller
closes it once every task is taken. So it waits only for threads that are in mid-task, never for
one that is asleep or has no core.
"""

from fusejit.codegen.cpu.words import (
    call,
    exchange,
    fetch_add,
    read,
    replace,
    write,
)
from fusejit.runtime.cpu.layout import (
    ACQUIRE_FUNCTION,
    ARGUMENTS,
    ASLEEP,
    CHUNK,
    ENTRY,
    FIRST_SEAT,
    IN_USE,
    JOB,
    LOCK,
    NEXT_TASK,
    RELEASE_FUNCTION,
    SCRATCH,
    SCRATCH_STEP,
    SEAT_WORDS,
    STATE,
    TASKS,
    THREADS,
    WORD,
    YIELD_FUNCTION,
)

# `STATE` is (job number, threads wanted, threads that have joined), in 32, 16 and 16 bits.
_NUMBER_SHIFT, _WANTED_SHIFT, _COUNT_MASK = 32, 16, 0xFFFF

# A waiting thread polls, then polls between offers of its core, and at last sleeps.
_BUSY_POLLS = 2000
_POLLS_BEFORE_SLEEP = _BUSY_POLLS + 400

# How many others each thread wakes.
_WOKEN = 3


def seat(pool: int, thread: int) -> int:
    return pool + WORD * (FIRST_SEAT + SEAT_WORDS * thread)


def run_tasks(job: int, thread: int, first: int, last: int) -> int:
    scratch = read(job, SCRATCH) + thread * read(job, SCRATCH_STEP)
    return call(read(job, ENTRY), job + WORD * ARGUMENTS, scratch, first, last)


def share_start(job: int, thread: int) -> int:
    """A thread starts on the same tasks in each launch, so their data is in its own cache."""
    return read(job, TASKS) * thread // read(job, THREADS)


def wake_others(pool: int, job: int, thread: int) -> int:
    """Each thread wakes a few more, so that none spends long on it before its own tasks."""
    for other in range(_WOKEN * thread + 1, min(_WOKEN * (thread + 1) + 1, read(job, THREADS))):
        if exchange(seat(pool, other), ASLEEP, 0):
            call(read(pool, RELEASE_FUNCTION), read(seat(pool, other), LOCK))
    return 0


def take_tasks(pool: int, job: int, thread: int) -> int:
    """Runs the thread's own share, then whatever is left of the others'."""
    wake_others(pool, job, thread)
    threads = read(job, THREADS)
    chunk = read(job, CHUNK)
    for turn in range(thread, thread + threads):
        owner = turn if turn < threads else turn - threads
        stop = share_start(job, owner + 1)
        while read(seat(pool, owner), NEXT_TASK) < stop:
            first = fetch_add(seat(pool, owner), NEXT_TASK, chunk)
            if first < stop:
                run_tasks(job, thread, first, min(first + chunk, stop))
    return 0


def rest(pool: int, polls: int) -> int:
    if polls > _BUSY_POLLS:
        call(read(pool, YIELD_FUNCTION))
    return polls + 1


def share(pool: int, job: int) -> int:
    threads = read(job, THREADS)
    if exchange(pool, IN_USE, 1):
        return run_tasks(job, 0, 0, read(job, TASKS))
    for thread in range(threads):
        write(seat(pool, thread), NEXT_TASK, share_start(job, thread))
    write(pool, JOB, job)
    wanted = threads << _WANTED_SHIFT
    fetch_add(pool, STATE, (1 << _NUMBER_SHIFT) + wanted)
    take_tasks(pool, job, 0)
    fetch_add(pool, STATE, -wanted)
    polls = 0
    while read(pool, STATE) & _COUNT_MASK:
        polls = rest(pool, polls)
    return write(pool, IN_USE, 0)


def serve(pool: int, thread: int) -> int:
    """The life of a pool thread."""
    finished = 0
    polls = 0
    while thread:
        state = read(pool, STATE)
        if state >> _NUMBER_SHIFT != finished and thread < state >> _WANTED_SHIFT & _COUNT_MASK:
            if replace(pool, STATE, state, state + 1):
                take_tasks(pool, read(pool, JOB), thread)
                fetch_add(pool, STATE, -1)
                finished = state >> _NUMBER_SHIFT
                polls = 0
        elif polls < _POLLS_BEFORE_SLEEP:
            polls = rest(pool, polls)
        else:
            # Whoever clears the flag releases the lock. A job may have just opened.
            exchange(seat(pool, thread), ASLEEP, 1)
            awake = exchange(seat(pool, thread), ASLEEP, 0) if read(pool, STATE) != state else 0
            if not awake:
                call(read(pool, ACQUIRE_FUNCTION), read(seat(pool, thread), LOCK), 1)
            polls = 0
    return 0
