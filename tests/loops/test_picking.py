"""Masks and arrays of indices in compiled loops."""

import numpy as np
import pytest

from tests.loops.helpers import N, agrees, compiles_whole, numbers

LONG = 300


def test_a_selection_has_its_own_shape_where_that_is_needed():
    def run(a, rows, out):
        for i in range(N):
            mask = a > i % 12
            picked = a[mask]
            out[i] = len(picked) + picked[::2].sum() + rows[mask].shape[0]
            a[mask] = picked[::-1]
            rows[mask] = rows[mask][::-1] + 1
        return picked

    compiles_whole(run, numbers(LONG), numbers(LONG, 3), np.zeros(N))


def test_a_selection_keeps_the_values_from_before_a_write():
    def run(a, out):
        for i in range(N):
            picked = a[a > 0]
            a[:] = np.roll(a, 1) - 1
            a[i] = 9
            out[i] = picked[0] if len(picked) else -1

    compiles_whole(run, numbers(LONG), np.zeros(N))


def test_the_extreme_of_an_empty_selection_raises():
    def run(a, labels, out):
        for label in range(N):
            a += 1
            out[label] = a[labels == label].max()

    compiles_whole(run, numbers(LONG), np.arange(LONG) % 31, np.zeros(N), raises=ValueError)


@pytest.mark.parametrize("size", [20, LONG])
@pytest.mark.parametrize("shift, raises", [(0, None), (1, IndexError)])
def test_a_bad_index_raises_with_no_later_write_done(size, shift, raises):
    def run(a, index, total):
        for i in range(N):
            total += 1
            at = index + shift * i
            total += a[at] - a[-1 - index]
            a[0] = i

    compiles_whole(run, numbers(size), np.arange(size) % (size - 9), np.zeros(size), raises=raises)


def test_indices_that_the_loop_changes_are_checked_again():
    def run(a, index, total):
        for _ in range(300):
            total += a[index]
            index += 1

    compiles_whole(run, numbers(LONG), np.arange(LONG) % 50, np.zeros(LONG), raises=IndexError)


@pytest.mark.parametrize("most, raises", [(N, None), (N - 4, IndexError)])
def test_scatters_of_changing_length(most, raises):
    def run(a, index):
        for i in range(N):
            a[index[:i]] = a[:i] * 2
            a[index[i // 2 : i]] += 1

    compiles_whole(run, numbers(most), np.arange(N) // 2 * 7 % N, raises=raises)


def test_counts_and_closeness_stay_in_kernels():
    def run(cells, weights, old):
        for i in range(N):
            new = np.bincount((cells + i) % 200, weights, 200) + np.bincount(cells, minlength=200)
            if np.allclose(new, old) or np.array_equal(new, old + 1):
                break
            old[:] = new

    compiles_whole(run, np.arange(LONG) % 200, numbers(LONG), np.zeros(200))


def test_functions_of_shrinking_slices():
    def run(a, out):
        for i in range(2, N):
            part = a[:i]
            out[i] = np.diff(np.flip(part)).max() + np.clip(part, -3, 4).sum() + abs(part).min()
            out[i] += np.clip(a[i], -1.5, 2) + np.clip(i / 8, 1, 3) + (part * 0 + i).std()
            part[part < 0] = i

    compiles_whole(run, numbers(), np.zeros(N))


@pytest.mark.parametrize("rows", [6, 300])
def test_a_range_as_an_index(rows):
    def run(scores, labels, losses):
        for i in range(N):
            losses[i] = scores[range(rows), labels].sum()
            scores[range(rows), labels] -= 1

    compiles_whole(run, numbers(rows, 3), np.arange(rows) % 3, np.zeros(N))


def test_norms_of_a_long_array_whose_strides_change():
    def run(a, m, out):
        for i in range(N):
            out[i] = np.linalg.norm(a) + a.std() + a.var()
            a = m[0] if i % 3 else m[:, 0]

    compiles_whole(run, numbers(256), numbers(256, 256), np.zeros(N))


def test_scatters_and_selections_of_a_length_that_changes():
    def run(index, weights, rows, out):
        totals = np.zeros((19, 3))
        for i in range(1, N):
            places, terms = index[:i], weights[:i]
            out[i] += np.bincount(places, terms, 19) + np.bincount(places, minlength=19)
            np.add.at(totals, places - 19, rows[:i])
            np.maximum.at(out[0], places, np.round(terms / 4))
            np.subtract.at(totals, places, 1.0)
            out[i, 0] += (2 * terms)[terms > 0].sum() + rows[:i][places < 7].sum()
            out[i, 1] += (np.roll(terms, i // 3 - 5) * places).sum()
            out[i, 2] += np.roll(rows[:i], -1, axis=1)[0, 0]
        return totals

    compiles_whole(
        run, numbers(dtype="int32") + 9, numbers(seed=1), numbers(N, 3), np.zeros((N, 19))
    )


@pytest.mark.parametrize(("stray", "raises"), [(25, None), (-1, ValueError)])
def test_an_index_beyond_the_least_length_is_left_to_numpy(stray, raises):
    def run(index, sizes):
        for i in range(1, N):
            sizes[i] = len(np.bincount(index[:i], minlength=19))

    index = numbers(dtype="int64") + 9
    index[N - 3] = stray
    agrees(run, index, np.zeros(N), raises=raises)


def test_a_scatter_with_a_bad_index_writes_nothing():
    def run(index, totals):
        for i in range(1, N):
            np.add.at(totals, index[:i], 1.0)

    index = numbers(dtype="int64")
    index[N - 3] = 99
    agrees(run, index, np.zeros(19), raises=IndexError)
