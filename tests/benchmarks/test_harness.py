"""The benchmarks' own machinery, at toy sizes. Nothing here asserts on a time."""

import importlib
import sys

import numpy as np
import pytest

from benchmarks import peers, race
from benchmarks.gpu import __main__ as gpu_benchmark
from benchmarks.programs import CORE, STENCILS
from benchmarks.race import Absent, Contender
from benchmarks.report import mean_ratio
from benchmarks.results import check


@pytest.fixture(autouse=True)
def single_calls(monkeypatch):
    monkeypatch.setattr(race, "TURN_SECONDS", 0)


@pytest.fixture
def cpu_benchmark():
    pytest.importorskip("matplotlib")
    return importlib.import_module("benchmarks.__main__")


def cells(markdown, first):
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines())
    return [row for row in rows if row[:1] == [first]]


@pytest.mark.parametrize(
    "wrong",
    [
        np.float32([1, 2.01]),
        np.float32([1, np.nan]),
        np.float64([1, 2]),
        np.float32([[1, 2]]),
        (np.float32([1, 2]), np.float32([1, 2])),
    ],
)
def test_a_wrong_result_gets_no_time(wrong):
    right = np.float32([1, 2])
    entries = {
        "right": lambda: Contender(lambda: np.nextafter(right, 9), tuple),
        "wrong": lambda: Contender(lambda: wrong, tuple),
    }
    times = race.race(entries, right, clock=lambda contender: 0.5)
    assert times == {"right": 0.5, "wrong": Absent.FAILED}
    assert mean_ratio([times], "right", "wrong") is Absent.FAILED


def test_integers_must_be_equal():
    with pytest.raises(AssertionError, match="1 elements differ"):
        check(np.array([10**9, 1]), np.array([10**9, 2]))


def test_a_dict_is_checked_by_its_keys_and_values():
    check({"u": np.ones(2)}, {"u": np.ones(2)})
    for wrong in ({"u": np.zeros(2)}, {"v": np.ones(2)}):
        with pytest.raises(AssertionError):
            check(wrong, {"u": np.ones(2)})


def test_contenders_take_turns():
    calls = []
    entries = {n: lambda n=n: Contender(calls.append, lambda: (n,)) for n in "ab"}
    race.race(entries, None)
    assert calls == ["a", "b"] * (1 + race.ROUNDS)


def test_cpu_run_writes_a_table_and_a_plot(cpu_benchmark, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "halide", None)
    monkeypatch.delitem(sys.modules, "benchmarks.peers.halide", raising=False)
    names = ["blur", "life", "fdtd", "lu_factors"]
    assert cpu_benchmark.main([*names, "--toy", "--peers", "halide", f"--output={tmp_path}"]) == 0
    markdown = (tmp_path / "benchmarks.md").read_text()
    assert [len(cells(markdown, name)) for name in [*names, "harris"]] == [1, 1, 1, 1, 0]
    assert "missing" in cells(markdown, "blur")[0]
    assert (tmp_path / "benchmarks.png").read_bytes().startswith(b"\x89PNG")


def test_measurements_in_other_processes_come_back(cpu_benchmark, tmp_path):
    arguments = ["core", "first-calls", "blur", "--toy", "--malloc=tuned", "--peers=numpy"]
    assert cpu_benchmark.main([*arguments, f"--output={tmp_path}"]) == 0
    speed, latency = cells((tmp_path / "benchmarks.md").read_text(), "blur")
    assert speed[1] == "tuned"
    assert [cell.lstrip("-.0123456789 ") for cell in latency[1:]] == ["s", "s", "ms", "%"]


@pytest.mark.slow
def test_every_section_runs(cpu_benchmark, tmp_path):
    assert cpu_benchmark.main(["--toy", f"--output={tmp_path}"]) == 0
    assert (tmp_path / "benchmarks.md").read_text().count("\n## ") == len(cpu_benchmark.SECTIONS)


def test_one_group_of_operations_can_be_named(cpu_benchmark):
    names = cpu_benchmark.parse(["copies"]).names
    options = cpu_benchmark.Options("toy", frozenset(names), (), ())
    assert cpu_benchmark.chosen_sections(names, options) == [cpu_benchmark.SECTIONS["operations"]]


def test_unknown_name_lists_the_known_ones(cpu_benchmark, capsys):
    with pytest.raises(SystemExit):
        cpu_benchmark.main(["haris"])
    assert "harris" in capsys.readouterr().err


def test_gpu_benchmark_has_a_dry_run(tmp_path):
    arguments = ["--dry-run", "--peers", "cupy", "cupy.fuse", f"--output={tmp_path}"]
    assert gpu_benchmark.main(arguments) == 0
    markdown = (tmp_path / "gpu-benchmarks.md").read_text()
    assert "not GPU figures" in markdown
    assert all(cells(markdown, name) for name in CORE)
    assert cells(markdown, "jacobi against 20 passes at copy speed")


def test_gpu_benchmark_says_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(SystemExit, match="needs CuPy and a GPU"):
        gpu_benchmark.main([])


@pytest.mark.slow
@pytest.mark.parametrize("peer", ["jax", "torch", "halide"])
def test_peer_forms_compute_the_workloads(peer):
    pytest.importorskip(peer)
    for name in STENCILS if peer == "halide" else CORE:
        workload = CORE[name]
        contender = peers.entry(peer, workload, workload.inputs("toy"), "cpu")()
        check(contender.result(), workload.function(*workload.inputs("toy")))
