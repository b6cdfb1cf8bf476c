"""What a compiled loop over arrays may contain."""

import math

import numpy as np
import pytest

import fusejit
from tests.loops.helpers import N, agrees, compiles_whole, numbers

# Arrays of this many elements go to kernels, and short ones are worked on by the loop itself.
LONG = 300


def test_ranges_enumerations_and_zips():
    def run(a, b, weights):
        total = 0.0
        for t, (x, y) in enumerate(zip(a, b, strict=True), 1):
            for i in reversed(range(1, t, 3)):
                total += x * i
            for row in weights:
                total -= row[0] * y
            for weight in (0.5, 2):
                total += weight
        return total, t, x, i, row

    compiles_whole(run, numbers(), numbers(seed=1), numbers(3, 2))


def test_any_other_iterator_is_asked_for_one_item_a_trip():
    def run(u):
        def progress(items):
            for item in items:
                print(item, u[1])
                yield item

        for t in progress(range(10**6)):
            for _ in range(50):
                u[1:] += u[:-1] % 3
            if t == 1500:
                break

    agrees(run, numbers(9), fused=fusejit.fuse(run))


@pytest.mark.parametrize("limit", [5, 50, 1e9])
def test_jumps_on_array_data(limit):
    def run(u, limit):
        skipped = 0
        for t in range(N):
            u += 1
            if u[t % 5] % 3 == 0:
                skipped += 1
                continue
            for x in u:
                if x > limit:
                    break
            else:
                u[0] -= 2
                continue
            if u.min() > limit:
                return "returned", t, skipped
            if limit > 10:
                break
        else:
            return "ran out", t, skipped
        return "broke", t, skipped

    compiles_whole(run, numbers(5), limit)


def test_a_convergence_test_and_a_time_step_from_a_reduction():
    def run(u, end):
        t, steps = 0, 0
        while t < end:
            old = u.copy()
            dt = min(1 / (abs(u).max() + 1), end - t)
            u[1:-1] += dt * (old[2:] - 2 * old[1:-1] + old[:-2]) / 4
            t, steps = t + dt, steps + 1
            if np.allclose(u, old, atol=1e-9) or math.isnan(float(u[1])):
                break
        return t, steps

    counts = agrees(run, numbers(LONG), 3.0)
    assert (counts.entries, counts.python_trips) == (1, 1)


@pytest.mark.parametrize("size", [7, LONG])
def test_products_of_vectors_are_reductions(size):
    def run(u, v):
        total = 0
        for t in range(N):
            u[t % 5] += 1
            total += np.vdot(u, v) - np.dot(u, u)
        return total

    compiles_whole(run, numbers(size), numbers(size, seed=1))


def test_carried_numbers_keep_their_own_types():
    def run(a):
        total, count, small, best, flag = 0, True, np.float32(1), None, False
        for t in range(N):
            total += a[t]
            count += 1
            small = small * 0.9 + t
            best = a[t] if best is None or a[t] > best else best
            mixed = max(0, a[t])
            flag ^= t % 7 == 0
        return total, count, small, best, mixed, flag

    for last in (-1, 1):
        compiles_whole(run, np.append(numbers(N - 1), last))


@pytest.mark.parametrize("size", [6, LONG])
def test_slices_that_wrap_sources_probes_and_swapped_buffers(size):
    def run(u, v, past, probe):
        for t in range(N + 1):
            past[t % 7] = u
            v[1:-1] = (u[2:] + u[:-2]) / 2 - past[(t + 3) % 7, 1:-1] / 4
            v[2] += math.sin(t)
            u, v = v, u
            probe[t] = u[3]
        return u, v

    compiles_whole(run, numbers(size), np.zeros(size), np.zeros((7, size)), np.zeros(N + 1))


def test_slices_that_move_and_shrink():
    def run(u, v):
        for t in range(N):
            u[t : t + 200] += v[:200]
            v[t + 1 :] -= u[: LONG - t - 1] / 8

    compiles_whole(run, numbers(LONG), numbers(LONG, seed=1))


def test_rebound_buffers_and_masks():
    def run(u):
        first = u
        for t in range(N):
            previous, u = u, np.roll(u, 1) - u / 2
            u[u > t] = 0
            mask = previous < 0
            u[mask] += previous[mask]
        return first, previous, u, mask

    compiles_whole(run, numbers(LONG))


DAMPING, CALLS = 0.5, 0


class Level:
    def __init__(self, size):
        self.u, self.sweeps = numbers(size), 0

    @property
    def middle(self):
        return self.u[1:-1]

    def relax(self, rate=0.25):
        self.middle[:] += rate * DAMPING * (self.u[2:] - self.u[:-2])
        self.sweeps += 1


def cycle(u):
    if len(u) < 3:
        return u / 2
    result = u.copy()
    result[::2] -= cycle(u[::2])
    return result


def test_helpers_methods_properties_and_recursion_on_shapes():
    def run(levels):
        global CALLS
        CALLS = 0
        for _ in range(N):
            for level in levels:
                level.relax()
                CALLS += 1
            levels[0].u = cycle(levels[0].u)
        return CALLS

    compiles_whole(run, [Level(17), Level(9)])


def test_prints_appends_and_draws_do_not_leave_the_loop():
    def run(u, rng):
        frames, peaks = [], []
        for t in range(N):
            u = u / 2 + rng.integers(5)
            peaks.append((t, u.max()))
            if t % 10 == 0:
                frames.append(u)
                print(f"{t:3d} {u[0]:.3f}", len(frames))
        return frames, peaks, u

    compiles_whole(run, numbers(LONG), np.random.default_rng(0))


def test_library_calls_do_not_leave_the_loop():
    def run(u, rng):
        for t in range(N):
            u += rng.normal(size=8) * t
            u[:] = np.fft.irfft(np.fft.rfft(u))

    before = fusejit.stats().library_calls
    counts = agrees(run, numbers(8), np.random.default_rng(0))
    assert (counts.entries, counts.python_trips) == (1, 0)
    assert fusejit.stats().library_calls - before == 3 * N


def test_scipys_transforms_do_not_leave_the_loop():
    fft = pytest.importorskip("scipy.fft")

    def run(u):
        for t in range(N):
            u[:] = fft.idct(fft.dct(u)) + t

    counts = agrees(run, numbers(8))
    assert (counts.entries, counts.python_trips) == (1, 0)


def test_a_callback_sees_the_state_and_may_change_it():
    def run(level):
        seen = []

        def plot(t):
            seen.extend({t: (level.sweeps, level.u.tolist())}.items())
            level.u = level.u[::-1].copy()

        for t in range(N):
            level.relax()
            if t % 10 == 5:
                plot(t)
        return seen

    counts = agrees(run, Level(9))
    assert counts.entries >= 5
    assert counts.python_trips == 0


def test_try_finally_with_del_closures_and_locals():
    def run(a):
        log = []
        scaled = lambda: a[t] * scale  # noqa: E731
        for t in range(N):
            scale = t % 3
            try:
                a[t] = 6 // scale
            except ZeroDivisionError as error:
                log.append(str(error))
            try:
                if t % 5 == 0:
                    continue
            finally:
                a[t] += scaled()
            with np.errstate(divide="ignore"):
                spare = a[t] / scale
            log.append(locals()["spare"])
            del spare
        return log, sorted(locals())

    agrees(run, numbers())


def launches_of(function, *args):
    before = fusejit.stats().launches
    compiles_whole(function, *args)
    return fusejit.stats().launches - before


@pytest.mark.parametrize("sweeps", [50, 48])
def test_an_inner_loop_of_updates_in_place_alternates_with_a_spare(sweeps):
    def run(u, sweeps):
        for t in range(N):
            for _ in range(sweeps):
                u[1:-1] = 0.5 * (u[2:] + u[:-2])
            u[0] = t

    assert launches_of(run, numbers(500), sweeps) < 1.1 * N * sweeps


def test_a_sweep_within_a_compiled_loop_moves_into_its_kernel():
    def run(u, rate):
        for t in range(N):
            for k in range(1, len(u)):
                u[k] = rate * u[k] + 0.5 * u[k - 1]
            u[0, 0] = t

    assert launches_of(run, numbers(50, 300), 0.25) <= 2 * N


def test_a_loop_over_channels_fuses_with_the_work_before_it():
    def run(f, out):
        for _ in range(N):
            total = f[0] + f[8]
            for q in range(9):
                out[q] = total * q + f[q]
            f *= 0.5

    assert launches_of(run, numbers(9, 300), np.zeros((9, 300))) <= 2 * N + 1


@pytest.mark.parametrize("dtype", ["float64", "float32", "int16"])
@pytest.mark.parametrize("count", [5, LONG])
def test_numpys_indexers(dtype, count):
    def run(u):
        total = 0
        for t in range(N):
            ring, walled = np.r_[u[-1], u, u[0]], np.r_[0, u, 1]
            u[:] = (ring[np.s_[2:]] + walled[np.s_[:-2]] + t) % 7
            total += np.c_[u, u + 1].sum()
        return ring, walled, total

    compiles_whole(run, numbers(count, dtype=dtype))


def test_an_indexer_with_no_kernel_is_left_to_python():
    def run(u):
        for t in range(N):
            u += 1
            u[:3] = np.r_[t : t + 2, u[5]]

    assert any(
        "np.r_" in note.reason or "constant" in note.reason for note in agrees(run, numbers()).notes
    )


@pytest.mark.parametrize("dtype", ["float64", "float32", "int16"])
@pytest.mark.parametrize("count", [5, LONG])
def test_ghost_cells_made_of_numbers_that_change(dtype, count):
    def run(u):
        for t in range(N):
            ring = np.concatenate(([u[-1]], u, [u[0]]))
            driven = np.concatenate([[0, t / 2], u])
            ends = np.append(u, u[0]), np.hstack((u[-1], u)), np.diff(u, prepend=u[1])
            u[:] = (ring[2:] + driven[:-2] + ends[0][1:] - ends[1][:-1] + ends[2]) % 7
            made = np.asarray(t), np.atleast_1d(u[0]), np.outer(u, [t, True]), np.r_[t, u]
        return ring, driven, ends, made

    compiles_whole(run, numbers(count, dtype=dtype))


def test_a_changing_number_that_does_not_fit_its_array_raises():
    def run(u):
        for t in range(300):
            u += np.r_[u[1:], t]

    agrees(run, numbers(LONG, dtype="int8"), raises=OverflowError)
