"""Both forms of every operation give NumPy's values."""

import numpy as np
import pytest

from fusejit import scalars
from tests.scalars.harness import edge_operands, edge_values, run_compiled, run_python, spelled
from tests.scalars.sweep import LOOPS, disagreement, name_of, operands_for

both_forms = pytest.mark.parametrize("run", [run_python, run_compiled], ids=["python", "cpu"])


@both_forms
@pytest.mark.parametrize("dtypes", LOOPS, ids=name_of)
def test_ufuncs_on_edge_values(dtypes, run):
    operands = edge_operands(dtypes)
    formulas = [spelled(op, dtypes) for ufunc in LOOPS[dtypes] for op in scalars.ops_of(ufunc)]
    results = iter(run(formulas, operands))
    report = ""
    for ufunc in LOOPS[dtypes]:
        with np.errstate(all="ignore"):
            outputs = ufunc(*operands_for(ufunc, operands))
        for expected in outputs if ufunc.nout > 1 else [outputs]:
            report += disagreement(ufunc, operands, next(results), expected)
    assert not report, report


def representable(values, dtype):
    """Where a cast is specified: not from NaN or an out-of-range float to an integer."""
    if values.dtype.kind not in "fc" or dtype.kind not in "iu":
        return np.ones(len(values), bool)
    real = np.trunc(values.real.astype(np.float64))
    return (real >= np.iinfo(dtype).min) & (real < np.iinfo(dtype).max + 1)


@both_forms
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("source", scalars.DTYPES, ids=str)
def test_casts(source, run):
    values = edge_values(source)
    results = run([spelled("cast", [source], dtype) for dtype in scalars.DTYPES], [values])
    for actual in results:
        specified = representable(values, actual.dtype)
        with np.errstate(all="ignore"):
            expected = values[specified].astype(actual.dtype)
        assert not disagreement(np.positive, [values[specified]], actual[specified], expected)


def test_every_float16_widens_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    (actual,) = run_compiled([spelled("cast", [halves.dtype], np.dtype(np.float32))], [halves])
    assert not disagreement(np.positive, [halves], actual, halves.astype(np.float32))


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ties_and_their_neighbours_round_to_float16_once(dtype):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(dtype)
    halves = np.append(halves, dtype(2**16))
    ties = (halves[1:] + halves[:-1]) / 2
    values = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), -halves])
    (actual,) = run_compiled([spelled("cast", [values.dtype], np.dtype(np.float16))], [values])
    assert actual.tobytes() == values.astype(np.float16).tobytes()


@both_forms
@pytest.mark.parametrize("dtype", scalars.DTYPES, ids=str)
def test_where_and_accumulate(dtype, run):
    mask, a, b = edge_operands([np.dtype(bool), dtype, dtype])
    added = spelled("accumulate", [dtype, dtype], names="bc")
    chosen, total = run([spelled("where", [mask.dtype, dtype, dtype]), added], [mask, a, b])
    assert chosen.tobytes() == np.where(mask, a, b).tobytes()
    with np.errstate(all="ignore"):
        assert not disagreement(np.add, [a, b], total, a + b)


@both_forms
@pytest.mark.parametrize("dtype", [np.dtype(np.complex64), np.dtype(np.complex128)], ids=str)
def test_complex_numbers_come_apart_and_together(dtype, run):
    values = edge_values(dtype)
    parts = run([spelled("real", [dtype]), spelled("imag", [dtype])], [values])
    (joined,) = run([spelled("complex", [part.dtype for part in parts])], parts)
    assert parts[0].tobytes() == values.real.tobytes()
    assert joined.tobytes() == values.tobytes()
