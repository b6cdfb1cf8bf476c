"""Programs with little to fuse. The decorator should cost them little."""

import numpy as np

from benchmarks.programs.workload import by_name, on_random_field


def subspace_iteration(matrix, steps):
    """Bound by BLAS."""
    basis = matrix[:, :64]
    for _ in range(steps):
        basis = matrix @ basis
        basis = basis / np.abs(basis).max()
    return basis


def spectral_diffusion(u, steps):
    """Bound by the FFT."""
    ky, kx = np.fft.fftfreq(u.shape[0])[:, None], np.fft.rfftfreq(u.shape[1])
    decay = np.exp(-(kx**2 + ky**2))
    for _ in range(steps):
        u = np.fft.irfft2(decay * np.fft.rfft2(u), u.shape)
    return u


def gauss_seidel(u, sweeps):
    """A Python loop over elements."""
    for _ in range(sweeps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def lu_factors(matrix, diagonal):
    """A new slice shape on each iteration."""
    a = matrix + diagonal * np.eye(len(matrix))
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def forward_substitution(lower, diagonal):
    """A new, short slice and a library call on each iteration."""
    x = np.ones(len(lower))
    for i in range(len(x)):
        x[i] = (x[i] - lower[i, :i] @ x[:i]) / diagonal
    return x


UNHELPED = by_name(
    on_random_field(subspace_iteration, toy=((9, 9), 2), cpu=((1500, 1500), 20)),
    on_random_field(spectral_diffusion, toy=((8, 10), 2), cpu=((512, 512), 20)),
    on_random_field(gauss_seidel, toy=((5, 6), 2), cpu=((200, 200), 3)),
    on_random_field(lu_factors, toy=((4, 4), 4), cpu=((400, 400), 400)),
    on_random_field(forward_substitution, toy=((4, 4), 4), cpu=((3000, 3000), 3000)),
)
