"""Views, copies and joins have NumPy's values, layout and aliasing."""

import pytest

from tests.recording.oracle import assert_acts_like_numpy
from tests.recording.phrases import parse, table

LAYOUTS = table("""
    a + f
    f + f
    f * v
    p + 1
    p + t
    backward * 2
    p[:, ::-1].copy()
    np.copy(p)
    p.astype('f4')
    np.array(p)
    np.zeros_like(p)
    np.ones_like(backward, dtype=int)
    np.full_like(f, 3)
    np.full((2, 6), v)
    np.full(3, 2)
    np.full((2, 2), True)
""")

VIEWS = table("""
    a.T
    p.transpose(1, 0, 2)
    p.transpose((2, 1, 0))
    np.transpose(p, axes=(1, 2, 0))
    p.mT
    np.swapaxes(p, 0, -1)
    np.moveaxis(p, 0, -1)
    np.rollaxis(p, 2)
    a[None, ..., None].squeeze()
    np.squeeze(a[:1], 0)
    np.expand_dims(a, (0, 2))
    a.reshape(3, -1) * 2
    f.reshape(-1)
    f.reshape(3, 10, order='F')
    p.reshape(3, 20)
    p.reshape(12, 5)
    a[:, ::2].reshape(-1)
    (a + 1).reshape(2, 15) + 1
    (f + 1).T.reshape(-1)[::4] * 2
    a.ravel()
    f.ravel('K')
    p.ravel('K')
    backward.ravel('K')
    f.flatten()
    f.flatten('F')
    a[:, ::2].ravel()
    v[::2].ravel()
    s.reshape(1)
    a.sum().reshape(1, 1)
    empty.reshape(-1, 3)
    empty.reshape(0, 2, 3) + 1
    np.flip(a)
    np.flip(p, 1) + 1
    np.fliplr(a)
    np.flipud(a)
    np.rot90(a)
    np.rot90(a, 3) * 1
    np.broadcast_to(v, (3, 6))
    np.broadcast_to(v, (3, 6)) + 1
    [x + 0 for x in np.broadcast_arrays(v, a[:, :1])]
    np.atleast_2d(v)
    np.atleast_3d(a)
    np.atleast_1d(s, v)
""")

JOINS = table("""
    np.stack([a, b])
    np.stack((a, b, f), -1)
    np.stack([f, f], 1)
    np.vstack([a, v])
    np.hstack([v, v, 1.0])
    np.dstack([a, b])
    np.column_stack([v, v])
    np.concatenate([a, i], 1)
    np.concatenate([f, f])
    np.concatenate([a, empty, b])
    np.concatenate([empty, empty])
    np.concatenate([a, b], axis=None)
    np.concatenate(([0], v, [1]))
    np.concatenate([v] * 20)
    np.concatenate(t)
    np.insert(v, 0, v[-1])
    np.insert(i, -1, 2.5, 1)
    np.insert(f, 5, v, 0)
    np.insert(a, 2, b.T[:3], 1)
    np.insert(a, 7, [1, 2])
    np.insert(t, 1, t[:, 0], 1)
    np.delete(v, -1)
    np.delete(f, 2, 1)
    np.delete(p, 0, 2)
    np.delete(a, 3)
    np.transpose([a, b])
    np.squeeze([a])
    np.swapaxes([a, b], 0, 1)
    np.real([z, z]) + np.imag((z, a))
    np.diagonal([v, v])
    sliding_window_view([v, v], (1, 2))
    np.append(v, 3)
    np.append(a, b, 0)
    np.r_[v[-1], v, v[0]]
    np.r_[0, v]
    np.array([a, b])
    np.array([[a, b], [b, a]])
    np.array([v[0], v[1] * 2, 3.0])
    np.array([f, f])
    np.array([v.sum(), 1], dtype='f4')
    np.c_[v, v]
    np.split(a, 2, 1)
    np.array_split(a * 2, 3)
    np.hsplit(a, [1, 3])
    np.tile(v, 2)
    np.tile(v, (2, 3))
    np.tile(f, (2, 1))
    np.tile(f, 1)
    np.tile(a, 0)
    np.repeat(a, 2, 0)
    a.repeat(3, axis=1) + 1
    np.repeat(f, 2)
    np.repeat(np.repeat(a, 2, 0), 2, 1) * 2
    np.kron(a, np.ones((2, 2)))
""")

ODD_MEMORY = table("""
    swapped + 1
    swapped.copy()
    swapped.astype('f8')
    swapped.sum(0)
    swapped[1:] += swapped[:-1]
    swapped[0, 0]
    np.zeros_like(swapped)
    np.roll(swapped, 1, 0)
    swapped[m] = 1
    swapped[k]
    unaligned * 2
    unaligned[1:] = unaligned[:-1] * 2; unaligned.sum()
    records['x'] * 2
    records['v'][..., 1] = records['x']; records['v'].sum()
    records['p'] += 3
    records[1:]['x'].sum()
    a.astype('>f4')
    empty + v
    empty[:] = 1
    s * 2
    np.asarray(s * 2)
    np.array(3.0) + s
    np.concatenate([swapped, swapped])
    np.where(m, swapped, 0)
""")


@pytest.mark.parametrize("phrase", LAYOUTS)
def test_layouts(phrase):
    assert_acts_like_numpy(*parse(phrase))


@pytest.mark.parametrize("phrase", VIEWS)
def test_views(phrase):
    assert_acts_like_numpy(*parse(phrase), ulps=16)


@pytest.mark.parametrize("phrase", JOINS)
def test_joins(phrase):
    assert_acts_like_numpy(*parse(phrase), ulps=16)


@pytest.mark.parametrize("phrase", ODD_MEMORY)
def test_odd_memory(phrase):
    assert_acts_like_numpy(*parse(phrase), ulps=16)
