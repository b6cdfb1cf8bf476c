"""Reads and writes by slices, masks and arrays of integers."""

import pytest

from tests.recording.oracle import assert_acts_like_numpy
from tests.recording.phrases import parse, table

READS = table("""
    a[1]
    a[1, 2]
    a[-1, ::-2]
    a[..., None, 1]
    a[1, 2, ...]
    s[()]
    s[...]
    s[None]
    a[np.int32(1) : np.int64(3)]
    a[k[1]]
    a[: k[0]]
    v[v.argmax()]
    a[()]
    a[k]
    a[:, k]
    a[k, k]
    a[k[:, None], k]
    a[1, k]
    t[k % 3, :, k]
    t[1, :, k]
    t[:, k % 4, k]
    t[..., k]
    t[None, :, [0, 1], None]
    t[[0, 1], ..., [1, 2]]
    p[:, [1, 0]]
    v[i]
    v[i.T]
    v[u % 6]
    v[np.clip(i, 0, 5)]
    a[np.ix_([0, 1], [2, 3])]
    a[[]]
    a[a.argmax(0), np.arange(6)]
    a[np.array(1)]
    np.take(a, k)
    a.take(k, 1)
    np.take(v, i * 3, mode='wrap')
    np.take(v, i * 3, mode='clip')
    np.take(v, 2)
    v[(a * 2).astype(int)]
""")

MASKS = table("""
    a[m] = 0
    a[np.where(m)] = 0
    a[np.nonzero(i)] += 1
    w = np.where(a > 0); m[:] = False; a[:] = 1; b[w] = f[w] * 2
    rows, columns = np.where(m); a[rows, columns] = rows * 10 + columns
    v[np.where(v > 0)[0]] = 0
    a[(a[:, 0] > 0).nonzero()] *= v
    a[np.where(m)].sum()
    np.nanmean(holes[m])
    np.nanstd(holes[m], ddof=1)
    np.nansum(i[m])
    a[np.ix_(k, k)]
    a[m] = b[m] * 2
    a[a < 0] = -a[a < 0]
    a[m] += 1
    a[m] *= b[m]
    a[m] = np.sqrt(b[m] ** 2 + a[m])
    t[t[:, :, 0] > 0] = [1, 2, 3, 4, 5]
    t[:, t[0] > 0] = 0
    t[1, t[0] > 0] = t[2, t[0] > 0]
    a[:, v > 0] = b[:, v > 0]
    a[a[:, 0] > 0, 1] = 7
    a[a[:, 0] > 0] *= v
    t[0, :, t[0, 0] > 0] = t[1, :, t[0, 0] > 0]
    i[m] = a[m]
    i[m] = 2.7
    a[m] = a.mean()
    a[m] = a[m].mean()
    a[m].sum()
    a[a[:, 0] > 0].mean(axis=0)
    t[:, t[0] > 0].max(axis=1)
    w = a[:, 0] > 0; a[w] = b[w][:, [5, 4, 3, 2, 1, 0]] / a[w, 1][:, None]
    a[m].max()
    a[m].std()
    np.mean(a[m] ** 2)
    w = np.empty_like(a); w[m] = 1; w[~m] = b[~m]; w
    q = a[m]; a[:] = 0; b[m] = q
    z[m] = z[m].real
    a[m] = np.where(b[m] > 0, a[m], 1)
    m[m] = abs(a[m]) < 1
    a[m] = u[m].astype('f4') / 3
    w = m.copy(); q = a[w]; w[0] = False; b[m] = 1
    np.putmask(a, m, 0)
    np.putmask(a, m, b)
    np.copyto(a, v, where=m)
    np.copyto(a, b[::-1])
    a.fill(2)
    i.fill(a.max())
    a[m] = a[m].clip(0, 1)
    a[m] = np.round(a[m], 1)
""")

WRITES = table("""
    a[[0, -1]] = 0
    a[:, [0, -1]] = a[:, [1, -2]]
    a[[0, 1]] = a[[1, 0]]
    a[[0, 0], [1, 1]] += 1
    a[k] = v
    a[0] = v[None, None]
    a[:] = [1, 2, 3, 4, 5, 6]
    a[:] = z
    u[0] = np.int64(300)
    m[0] = 2
    a[0], a[1] = a[1], a[0]
    v[0], v[1] = v[1], v[0]
    a += a.T[:5, :5].sum()
    a -= a[0]
    t += p
    s += 1; s
    q = a[0, 0]; q += 1; q
    a.reshape(-1)[3:20:2] = 1
    w = a * 2; w.ravel()[::7] = 0; w + 1
    w = np.zeros(30); w.shape = (5, 6); w + a
    a.T[1] = 3
    np.fill_diagonal(a, 0)
    w = a + 1; w.flags.writeable = False; w
""")


@pytest.mark.parametrize("phrase", READS)
def test_reads(phrase):
    assert_acts_like_numpy(*parse(phrase))


@pytest.mark.parametrize("phrase", MASKS)
def test_masks(phrase):
    assert_acts_like_numpy(*parse(phrase), ulps=16)


@pytest.mark.parametrize("phrase", WRITES)
def test_writes(phrase):
    assert_acts_like_numpy(*parse(phrase), ulps=16)
