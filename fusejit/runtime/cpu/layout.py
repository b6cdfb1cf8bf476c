"""The 64-bit words through which Python, the launcher, its threads and kernels talk.

A run has a *frame*, at the start of its workspace, with a *job* for each kernel. A *program* of
four-word instructions fills the frame and launches the jobs.
"""

WORD = 8

# The frame starts at the first multiple of this in the workspace.
ALIGNMENT = 64

# What `PyTuple_GET_ITEM`, `PyArray_DATA` and `PyArrayScalar_VAL` read, in words.
FIRST_ITEM = tuple.__basicsize__ // WORD
VALUE = object.__basicsize__ // WORD

# Instructions are (operation, a, b, c).
INSTRUCTION_WORDS = 4
SET = 0  # frame[a] = b
ADD = 1  # frame[a] += b * frame[c]
FETCH = 2  # frame[a] = word c of the value of object b
LAUNCH = 3  # Runs the job at frame[a].
LOOP = 4  # frame[a] += 1, then goes to word c of the program if frame[a] < b.
COPY = 5  # Starts the frame as b words of the program, from word a.
STOP = 6

# The first word of a frame holds its own address.
FRAME_ADDRESS = 0

# A job. Each thread's scratch is `SCRATCH_STEP` bytes past the one before.
ENTRY, TASKS, THREADS, CHUNK, COST, SCRATCH, SCRATCH_STEP, ARGUMENTS = range(8)

# The pool. Words that different threads write are a cache line or two apart.
LINE = 16
# `SHARE_FUNCTION` is zero until there are threads.
SHARE_FUNCTION, YIELD_FUNCTION, ACQUIRE_FUNCTION, RELEASE_FUNCTION = range(4)
IN_USE = LINE
STATE, JOB = 2 * LINE, 2 * LINE + 1
# Then a *seat* of words for each thread, of which the caller is the first.
FIRST_SEAT, SEAT_WORDS = 3 * LINE, 2 * LINE
NEXT_TASK, ASLEEP, LOCK = 0, LINE, LINE + 1
