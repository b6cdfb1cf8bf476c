"""Lines that scripts put in their loops, and which must not cost them the compiled loop."""

import copy
import logging
from unittest import mock

import numpy as np
import pytest
from scipy import ndimage, sparse

import fusejit
from tests.loops.helpers import N, agrees, compiles_whole, counting, numbers

LOG = logging.getLogger(__name__)
LONG = 300


def logged(u):
    for t in range(N):
        u[1:] += u[:-1] % 3
        LOG.debug("step %d: %g", t, u.sum())
        logging.debug(f"step {t}")
    return u


def test_logging_that_is_turned_off_is_skipped(caplog):
    caplog.set_level(logging.INFO)
    compiles_whole(logged, numbers(LONG))


def test_logging_that_is_turned_on_later_is_not_missed(caplog):
    fused = fusejit.fuse(logged, backend="cpu")
    caplog.set_level(logging.INFO)
    fused(numbers(LONG))
    with mock.patch.object(LOG, "debug") as debug:
        fused(numbers(LONG))
    assert debug.call_count == N
    caplog.set_level(logging.DEBUG)
    seen = []
    for function in (logged, fused):
        caplog.clear()
        function(numbers(LONG))
        seen.append([(each.getMessage(), each.lineno, each.funcName) for each in caplog.records])
    assert seen[0] == seen[1] != []


def test_logging_that_the_loop_turns_on_is_not_missed(caplog):
    def run(u):
        for t in range(N):
            u += 1
            if t == 30:
                LOG.setLevel(logging.DEBUG)
            LOG.debug("%d", t)

    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.INFO, LOG.name)
    caplog.handler.setLevel(logging.DEBUG)
    with counting() as counts:
        fusejit.fuse(run, backend="cpu")(numbers(LONG))
    assert counts.entries and caplog.messages == [str(t) for t in range(30, N)]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_limits_copies_and_sets(dtype):
    def run(u):
        for t in range(N):
            old, turned = copy.deepcopy(u), copy.copy(u.T)
            u += np.finfo(u.dtype).eps * np.iinfo(np.int8).max
            if t in {3, 30} or t % 7 not in {1, 2}:
                u -= old / 2
        return old, turned, turned.flags.f_contiguous

    compiles_whole(run, numbers(20, 20, dtype=dtype))


def test_a_test_on_the_last_few_of_a_history():
    def run(u, history):
        for _ in range(10 * N):
            u *= 0.5
            history.append(np.abs(u).max())
            if len(history) > 2 and abs(history[-1] - history[-3]) < 1e-20:
                break
        return history

    compiles_whole(run, numbers(LONG), [])
    # An item of another type, and then one that is not there.
    agrees(run, numbers(LONG), [1, 2.0, 3])


def test_a_history_that_is_too_short_raises():
    def run(u, history):
        for _ in range(N):
            history.append(u.sum())
            u += history[-2]

    agrees(run, numbers(LONG), [], raises=IndexError)


@pytest.mark.parametrize("matrix", [sparse.csr_matrix, sparse.csr_array])
def test_the_dot_of_a_sparse_matrix_is_a_step(matrix):
    def run(u):
        for t in range(N):
            u = shift.dot(u) % 5 + t
        return u

    shift = matrix(np.eye(LONG, k=1))
    assert agrees(run, numbers(LONG)).entries == 1


def test_a_call_with_a_number_that_changes_is_a_step():
    def run(u):
        for t in range(N):
            u = np.roll(u, t % 3, 0) + np.take(u, t % 7, axis=0) + np.linspace(0, t, 20)
            u = np.floor(ndimage.shift(u, (t % 2, 0), order=0) % 5)
            for step in range(-1, 2):
                u += np.roll(u, step, 1)
        return u

    counts = agrees(run, numbers(20, 20))
    assert counts.entries == 1
    assert {note.line - run.__code__.co_firstlineno for note in counts.notes} == {2, 3}


def test_a_step_whose_result_changes_its_shape_is_left_to_python():
    def run(u):
        for t in range(N):
            u += np.linspace(0, 1, t + 1).sum()

    agrees(run, numbers(LONG))
