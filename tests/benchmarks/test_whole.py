"""The whole programs at their toy sizes, and the harness that runs them in new processes."""

import textwrap

import numpy as np
import pytest

import fusejit
from benchmarks.race import Absent
from benchmarks.whole import promise
from benchmarks.whole.__main__ import main
from benchmarks.whole.outcomes import check_outcome, observe
from benchmarks.whole.promise import Seconds
from benchmarks.whole.registry import SOURCES, programs_in
from benchmarks.whole.runs import NoTime, Run, Runner

PROGRAMS = {program.name: program for program in programs_in(*SOURCES)}


# These programs print and call libraries, which `strict=True` forbids. A named backend still
# makes kernels of all the rest.
@pytest.mark.parametrize("backend", [None, pytest.param("cpu", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_program_gives_numpys_results(name, backend):
    program = PROGRAMS[name]
    _, expected = observe(program.function, program.arguments(toy=True))
    fused = fusejit.fuse(program.function, backend=backend)
    for _ in range(2):
        check_outcome(observe(fused, program.arguments(toy=True))[1], expected)


def report(x, result=np.float64, text="peak 1.00000000", written=0):
    print(text)
    x[0] = written
    return result(1)


@pytest.mark.parametrize(
    "fault",
    [
        {"result": float},
        {"result": lambda one: np.float64(1.001)},
        {"result": lambda one: (np.float64(1), np.float64(1))},
        {"text": "peak 1.00100000"},
        {"text": "mean 1.00000000"},
        {"written": 1},
    ],
)
def test_values_types_writes_and_printed_text_are_all_checked(fault):
    def outcome(**changes):
        return observe(lambda x: report(x, **changes), (np.ones(2),))[1]

    check_outcome(outcome(text="peak 1.00000001"), outcome())
    with pytest.raises(AssertionError):
        check_outcome(outcome(**fault), outcome())


def test_one_program_is_run_cold_warm_and_again(tmp_path):
    assert main(["cholesky", "--toy", f"--output={tmp_path}"]) == 0
    lines = (tmp_path / "whole.md").read_text().splitlines()
    _, _, row, mean, _ = (line.replace("|", "").split() for line in lines if line[:1] == "|")
    assert row[0] == "cholesky"
    assert [cell[-1] for cell in row[3:]] == ["x", "x", "x"]
    assert mean[2:] == row[3:]


@pytest.mark.parametrize(
    ("when_fused", "verdict"),
    [
        ("return 1", Absent.DIFFERS),
        ("raise ValueError", Absent.REFUSES),
        ("os._exit(3)", Absent.CRASHES),
    ],
)
def test_a_faulty_run_gets_no_time(when_fused, verdict, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = f"""
        import os, sys

        def faulty():
            if "fusejit" in sys.modules:
                {when_fused}
            return 0

        PROGRAMS = {{"faulty": ("mine", faulty, lambda rng: ())}}
    """
    file = tmp_path / f"program_that_{verdict}.py"
    file.write_text(textwrap.dedent(source))
    (program,) = programs_in(str(file))
    with pytest.raises(NoTime) as absence:
        Runner().cold_and_warm(program, "fusejit", Runner().plain(program, repeat_under=0))
    assert absence.value.verdict is verdict


@pytest.mark.parametrize(
    ("fused", "exiting", "kept"),
    [
        (Seconds(2.99, 2.39, 2.19), 0, True),
        (Seconds(3.01, 2.39, 2.19), 0, False),
        (Seconds(2.99, 2.41, 2.19), 0, False),
        (Seconds(2.99, 2.39, 2.21), 0, False),
        (Seconds(2.99, 2.39, 2.19), 0.02, False),
    ],
)
def test_each_bound_of_the_promise_is_checked(fused, exiting, kept):
    class Scripted:
        def plain(self, program, repeat_under):
            return Run(2.0, [], [], 0, [])

        def cold_and_warm(self, program, contender, plain):
            cold = Run(fused.cold, [], [], exiting, [])
            return cold, Run(fused.warm, [fused.repeat], [2.0], 0, [])

    assert promise.table("", [PROGRAMS["cholesky"]], Scripted()).failed != kept


def test_numpy_takes_turns_with_the_repeats():
    runner, program = Runner(toy=True, takes_turns=True), PROGRAMS["cholesky"]
    cold, warm = runner.cold_and_warm(program, "fusejit", runner.plain(program, repeat_under=0))
    assert not cold.plain_turns
    assert 0 < len(warm.plain_turns) <= len(warm.repeats)


def test_unknown_name_lists_the_known_ones(capsys):
    with pytest.raises(SystemExit):
        main(["choleski"])
    assert "cholesky" in capsys.readouterr().err
