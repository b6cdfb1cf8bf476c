"""The CPU's own math functions over their whole range, against a wider type and against NumPy."""

import functools

import numpy as np
import pytest

from tests.scalars.harness import CompiledLoop, edge_operands, run_compiled, spelled, ulps_apart
from tests.scalars.sweep import LOOPS, ROUNDED, ROUNDED_IF_COMPLEX, disagreement

# The largest error of each function, in ulp of the true value.
BOUNDS = {
    **dict.fromkeys(["exp", "exp2", "log", "log2", "log10", "log1p", "cbrt"], 1.1),
    **dict.fromkeys(["power", "hypot", "cosh", "arccos"], 1.5),
    **dict.fromkeys(["sin", "cos", "arcsinh", "arctanh"], 2),
    **dict.fromkeys(["expm1", "arcsin", "arccosh"], 2.5),
    **dict.fromkeys(["tan", "tanh", "sinh", "arctan", "arctan2"], 3),
}
COUNT = 20_000

floats = pytest.mark.parametrize("dtype", [np.dtype("float32"), np.dtype("float64")], ids=str)


@pytest.fixture(autouse=True)
def _no_float_warnings():
    with np.errstate(all="ignore"):
        yield


@functools.cache
def compiled(op, dtype):
    dtypes = [dtype] * getattr(np, op).nin
    loop = CompiledLoop([spelled(op, dtypes)], dtypes)
    return lambda *operands: loop(*operands)[0]


def samples(dtype, rng):
    """Any bit pattern, denormals, ranges up to overflow, and the neighbours of 1 and of zeros."""
    bits = f"u{dtype.itemsize}"
    groups = [
        rng.integers(0, 256**dtype.itemsize, 3 * COUNT, bits).view(dtype),
        rng.integers(0, 4 << np.finfo(dtype).nmant, COUNT, bits).view(dtype),
        *(rng.uniform(-limit, limit, COUNT) for limit in (1, 3, 20, 160, 1100, 3e5, 3e12)),
        1 + rng.normal(size=COUNT) * np.finfo(dtype).eps ** rng.random(COUNT),
        np.round(2 ** rng.uniform(0, 42, COUNT)) * (np.pi / 2),
    ]
    return rng.permutation(np.concatenate([group.astype(dtype) for group in groups]))


def operands_of(op, dtype):
    rng = np.random.default_rng(0)
    operands = [samples(dtype, rng) for _ in range(getattr(np, op).nin)]
    if op == "power":
        # Exponents that take the result over its whole range, where the logarithm's error counts.
        base, exponent = operands
        reach = 1.2 * np.log(np.finfo(dtype).max) / np.log(abs(base))
        spread = (reach * rng.uniform(-1, 1, len(base))).astype(dtype)
        exponent[::2], exponent[1::4] = spread[::2], np.round(spread[1::4])
    edges = edge_operands([dtype] * len(operands))
    return [np.concatenate(pair) for pair in zip(edges, operands, strict=True)]


def complex_operands(dtype, arity):
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(arity, COUNT)) * 10 ** rng.uniform(-2, 1, (arity, COUNT))
    return list(parts.view(np.complex128).astype(dtype))


def check_accuracy(op, operands):
    ufunc, dtype = getattr(np, op), operands[0].dtype
    actual = compiled(op, dtype)(*operands)
    assert not disagreement(ufunc, operands, actual, ufunc(*operands))
    wider = np.float64 if dtype == np.float32 else np.longdouble
    if np.finfo(wider).nmant > np.finfo(dtype).nmant:
        errors = ulps_apart(actual, ufunc(*(x.astype(wider) for x in operands)))
        assert errors.max() <= BOUNDS[op], [x[errors.argmax()] for x in operands]


@floats
@pytest.mark.parametrize("op", BOUNDS)
def test_error_is_bounded(op, dtype):
    check_accuracy(op, operands_of(op, dtype))


@pytest.mark.slow
@pytest.mark.parametrize("op", [op for op in BOUNDS if getattr(np, op).nin == 1])
def test_error_is_bounded_on_every_1021st_float32(op):
    for start in range(0, 2**32, 2**26):
        check_accuracy(op, [np.arange(start, start + 2**26, 1021).astype("u4").view("f4")])


@floats
@pytest.mark.parametrize("op", ["logaddexp", "logaddexp2", "fmod", "remainder", "floor_divide"])
def test_agreement_where_digits_cancel(op, dtype):
    ufunc, operands = getattr(np, op), operands_of(op, dtype)
    assert not disagreement(ufunc, operands, compiled(op, dtype)(*operands), ufunc(*operands))


@floats
@pytest.mark.parametrize("op", ["sin", "tan", "fmod", "logaddexp", "power"])
def test_a_result_does_not_depend_on_its_neighbours(op, dtype):
    operands = [x[-300:] for x in operands_of(op, dtype)]
    alone = [compiled(op, dtype)(*(x[i : i + 1] for x in operands))[0] for i in range(300)]
    np.testing.assert_array_equal(compiled(op, dtype)(*operands), alone)


@floats
def test_results_that_people_expect_to_be_exact(dtype):
    def call(op, *operands):
        return compiled(op, dtype)(*(np.array(x, dtype) for x in np.broadcast_arrays(*operands)))

    n = np.arange(11)
    assert (call("log10", 10**n) == n).all()
    assert (call("log2", 2**n) == n).all()
    assert (call("exp2", n) == 2**n).all()
    assert (call("cbrt", n**3) == n).all()
    assert (call("power", 2, n) == 2**n).all()
    assert (call("power", 10, n) == 10**n).all()
    assert (call("power", n, 1) == n).all()
    assert (call("hypot", 3 * n, 4 * n) == 5 * n).all()
    assert call("exp", [0]) == call("cos", [0]) == call("cosh", [0]) == call("tanh", [50]) == 1
    assert call("arctan", [1]) == call("arctan2", [1], [1]) == dtype.type(np.pi / 4)
    assert call("arccos", [-1]) == 2 * call("arcsin", [1]) == dtype.type(np.pi)


@floats
@pytest.mark.parametrize("op", ["sin", "cos", "tanh"])
def test_bounded_functions_stay_within_one(op, dtype):
    assert not (abs(compiled(op, dtype)(*operands_of(op, dtype))) > 1).any()


@pytest.mark.parametrize("arity", [1, 2])
@pytest.mark.parametrize("dtype", [np.dtype("complex64"), np.dtype("complex128")], ids=str)
def test_complex_functions_agree_with_numpy(dtype, arity):
    dtypes, operands = (dtype,) * arity, complex_operands(dtype, arity)
    ufuncs = [f for f in LOOPS[dtypes] if f.__name__ in ROUNDED | ROUNDED_IF_COMPLEX]
    results = run_compiled([spelled(f.__name__, dtypes) for f in ufuncs], operands)
    for ufunc, actual in zip(ufuncs, results, strict=True):
        assert not disagreement(ufunc, operands, actual, ufunc(*operands))
