"""The core workloads for `cupy.fuse`, which fuses elementwise work on arrays sliced beforehand."""

from benchmarks.peers import ported
from benchmarks.programs import core


def forms(xp, fuse) -> dict:
    """Each workload that has something to fuse, given `cupy` and `cupy.fuse`."""

    @fuse()
    def mean3(a, b, c):
        return (a + b + c) * (1 / 3)

    def blur(image):
        rows = mean3(image[:, :-2], image[:, 1:-1], image[:, 2:])
        return mean3(rows[:-2], rows[1:-1], rows[2:])

    def neighbourhood(a):
        height, width = a.shape
        return [a[i : height - 2 + i, j : width - 2 + j] for i in range(3) for j in range(3)]

    @fuse()
    def sobel(nw, n, ne, w, _, e, sw, s, se):
        ix = ((ne - nw) + 2 * (e - w) + (se - sw)) * (1 / 12)
        return ix, ((sw - nw) + 2 * (s - n) + (se - ne)) * (1 / 12)

    def dot(first, second):
        products = [a * b for a, b in zip(first, second, strict=True)]
        return sum(products[1:], products[0])

    @fuse()
    def response(*gradients):
        ix, iy = gradients[:9], gradients[9:]
        sxx, syy, sxy = dot(ix, ix), dot(iy, iy), dot(ix, iy)
        trace = sxx + syy
        return sxx * syy - sxy * sxy - 0.04 * trace * trace

    def harris(x):
        ix, iy = sobel(*neighbourhood(x))
        return response(*neighbourhood(ix), *neighbourhood(iy))

    def star(a):
        """The centre, then south, north, east and west."""
        return (
            a[..., 1:-1, 1:-1],
            a[..., 2:, 1:-1],
            a[..., :-2, 1:-1],
            a[..., 1:-1, 2:],
            a[..., 1:-1, :-2],
        )

    @fuse()
    def laplacian(c, s, n, e, w):
        return 4 * c - (s + n + e + w)

    def limited(flux, slope):
        return xp.where(flux * slope > 0, 0 * flux, flux)

    @fuse()
    def diffuse(coeff, c, s, n, e, w, lc, ls, ln, le, lw):
        east, west = limited(le - lc, e - c), limited(lc - lw, c - w)
        south, north = limited(ls - lc, s - c), limited(lc - ln, c - n)
        return c - coeff * (east - west + south - north)

    def horizontal_diffusion(u, coeff):
        lap = laplacian(*star(u))
        return diffuse(coeff[:, 2:-2, 2:-2], *star(u[:, 1:-1, 1:-1]), *star(lap))

    @fuse()
    def shifted_exp(x, largest):
        return xp.exp(x - largest)

    def softmax(x):
        e = shifted_exp(x, x.max(axis=1, keepdims=True))
        e /= e.sum(axis=1, keepdims=True)
        return e

    @fuse()
    def squared_deviations(x, mean):
        return xp.sum((x - mean) * (x - mean), axis=1)

    @fuse()
    def normalise(x, mean, variance, gain, bias):
        return (x - mean) / xp.sqrt(variance + 1e-5) * gain + bias

    def layer_norm(x, gain, bias):
        mean = x.mean(axis=1, keepdims=True)
        return normalise(x, mean, squared_deviations(x, mean)[:, None] / x.shape[1], gain, bias)

    @fuse()
    def average_into(out, s, n, e, w):
        out[...] = 0.25 * (n + s + w + e)

    def jacobi(u):
        spare = u.copy()
        for _ in range(core.JACOBI_STEPS):
            average_into(spare[1:-1, 1:-1], *star(u)[1:])
            u, spare = spare, u
        return u

    whole = {f.__name__: fuse()(ported(f, xp)) for f in (core.gated_gelu, core.column_energy)}
    in_parts = (blur, harris, horizontal_diffusion, softmax, layer_norm, jacobi)
    return whole | {function.__name__: function for function in in_parts}
