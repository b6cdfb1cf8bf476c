"""The new process in which one contender runs one program.

It imports little, since a module that is already loaded would be missing from a contender's time.
"""

import pickle
import sys
import time

from benchmarks.whole.contenders import DECORATORS
from benchmarks.whole.outcomes import observe
from benchmarks.whole.registry import Program

MOST_REPEATS = 20
REPEATING_SECONDS = 0.5


def run(program: Program, contender: str, toy: bool, repeat_under: float, takes_turns: bool):
    """The seconds of each call, and the outcomes of the first and the last.

    The call is repeated if the first took less than `repeat_under` seconds. If it `takes_turns`,
    the plain function runs after each repeat, unless it has already had twice as long.
    """
    arguments = program.arguments(toy)
    start = time.perf_counter()
    function = DECORATORS[contender](program.function)
    decorating = time.perf_counter() - start
    seconds, first = observe(function, arguments)
    repeats, plain, last = [], [], first
    while seconds < repeat_under and len(repeats) < MOST_REPEATS:
        again, last = observe(function, program.arguments(toy))
        repeats.append(again)
        if takes_turns and sum(plain) < 2 * sum(repeats):
            plain.append(observe(program.function, program.arguments(toy))[0])
        if sum(repeats) > REPEATING_SECONDS:
            break
    return decorating + seconds, repeats, plain, [first, last]


def main(path: str, source: str, name: str, contender: str, repeat_under: str, *flags: str) -> None:
    program = Program(source, name)
    try:
        report = run(program, contender, "toy" in flags, float(repeat_under), "turns" in flags)
    except Exception as error:
        lines = [line.strip() for line in str(error).splitlines() if line.strip()]
        report = f"{type(error).__name__}: {' '.join(lines[:2])}"
    with open(path, "wb") as file:
        pickle.dump(report, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
