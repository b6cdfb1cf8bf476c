"""The native code that runs a program of launches.

It is compiled like a kernel, and runs without the GIL. Its values are integers and addresses;
`layout` describes what those point to. As in a kernel, `and` and `or` evaluate both sides.
"""

from fusejit.codegen.cpu.words import (
    call,
    copy,
    read,
    write,
)
from fusejit.runtime.cpu.layout import (
    ADD,
    ALIGNMENT,
    ARGUMENTS,
    COPY,
    COST,
    ENTRY,
    FETCH,
    FIRST_ITEM,
    FRAME_ADDRESS,
    INSTRUCTION_WORDS,
    LAUNCH,
    LOOP,
    SCRATCH,
    SET,
    SHARE_FUNCTION,
    TASKS,
    THREADS,
    VALUE,
    WORD,
)

# The work after which a run returns to Python, so that Ctrl-C is seen.
_WORK_BETWEEN_PAUSES = 100_000_000


def run_program(pool: int, program: int, objects: int, at: int) -> int:
    """Runs from word `at`. Returns the word to go on from, or 0 at the end.

    `objects` is a tuple of arrays and NumPy scalars, of which the first is the workspace.
    """
    frame = read(read(objects, FIRST_ITEM), VALUE) + ALIGNMENT - 1 & -ALIGNMENT
    work = 0
    while work < _WORK_BETWEEN_PAUSES:
        operation = read(program, at)
        a = read(program, at + 1)
        b = read(program, at + 2)
        c = read(program, at + 3)
        at += INSTRUCTION_WORDS
        if operation == FETCH:
            write(frame, a, read(read(objects, FIRST_ITEM + b), VALUE + c))
        elif operation == LAUNCH:
            job = frame + WORD * a
            if read(job, THREADS) > 1 and read(pool, SHARE_FUNCTION):
                call(read(pool, SHARE_FUNCTION), pool, job)
            else:
                arguments = job + WORD * ARGUMENTS
                call(read(job, ENTRY), arguments, read(job, SCRATCH), 0, read(job, TASKS))
            work += read(job, COST)
        elif operation == COPY:
            copy(frame, program + WORD * a, WORD * b)
            write(frame, FRAME_ADDRESS, frame)
        elif operation == ADD:
            write(frame, a, read(frame, a) + b * read(frame, c))
        elif operation == SET:
            write(frame, a, b)
        elif operation != LOOP:
            return 0
        elif write(frame, a, read(frame, a) + 1) < b:
            at = c
    return at
