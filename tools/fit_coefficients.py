"""Derives the polynomials of the CPU's math functions. Needs mpmath.

python tools/fit_coefficients.py > fusejit/scalars/formulas/coefficients.py
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from mpmath import mp

mp.dps = 80

GRID_POINTS = 300
ROUNDS = 12


@dataclass(frozen=True)
class Fit:
    """P(t) should be `target(t)`. An error in it, times `weight(t)`, is a relative error."""

    name: str
    meaning: str
    target: Callable
    weight: Callable
    interval: tuple[float, float]
    terms: tuple[int, int]  # for float32 and float64
    # Past about 12 terms the exchange may not settle, and Chebyshev's points are nearly as good.
    is_interpolated: bool = False


def odd_series(name, meaning, function, slope, largest, terms):
    """function(x) = slope x + x**3 P(x**2)."""
    return Fit(
        name,
        meaning,
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - slope) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        (0, largest**2),
        terms,
    )


def double_atanh(s):
    return 2 * mp.atanh(s)


def scaled_tail(t):
    x = TAIL_CENTRE * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def scaled_erf(z):
    return mp.erf(mp.sqrt(z)) / mp.sqrt(z)


def stirling_rest(z):
    x = 1 / mp.sqrt(z)
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x


def relative(name, meaning, target, interval, terms):
    return Fit(name, meaning, target, lambda t: 1 / abs(target(t)), interval, terms, True)


TAIL_CENTRE = 4

# Each range has a margin for the rounding in the argument's reduction.
EIGHTH_TURN = 0.792
LOG_RANGE = 0.1716

LOG = odd_series("LOG", "2 atanh(s) = 2 s + s**3 P(s**2)", double_atanh, 2, LOG_RANGE, (3, 7))
FITS = [
    Fit(
        "EXP",
        "exp(r) = 1 + r + r**2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: abs(r**2 / mp.expm1(r)),
        (-0.3467, 0.3467),
        (5, 11),
    ),
    LOG,
    Fit(
        "LOG_TAIL",
        "2 atanh(s) = 2 s + 2/3 s**3 + s**5 P(s**2)",
        lambda z: (LOG.target(z) - mp.mpf(2) / 3) / z,
        lambda z: LOG.weight(z) * z,
        LOG.interval,
        (3, 8),
    ),
    odd_series("SIN", "sin(r) = r + r**3 P(r**2)", mp.sin, 1, EIGHTH_TURN, (3, 6)),
    Fit(
        "COS",
        "cos(r) = 1 + r**2 P(r**2)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        (0, EIGHTH_TURN**2),
        (4, 7),
    ),
    odd_series("TAN", "tan(r) = r + r**3 P(r**2)", mp.tan, 1, EIGHTH_TURN, (7, 14)),
    odd_series("ASIN", "asin(s) = s + s**3 P(s**2)", mp.asin, 1, 0.5, (5, 12)),
    odd_series("ATAN", "atan(t) = t + t**3 P(t**2)", mp.atan, 1, 1.0, (8, 20)),
    relative("ERF", "erf(x) = x P(x**2)", scaled_erf, (0, 1), (8, 13)),
    relative(
        "ERFC",
        f"erfc(x) = exp(-x**2) P((x - {TAIL_CENTRE}) / (x + {TAIL_CENTRE})) / (1 + 2 x)",
        scaled_tail,
        (-1, 0.75),
        (12, 23),
    ),
    relative(
        "LOG_GAMMA",
        "log(gamma(2 + y)) = y P(y)",
        lambda y: mp.loggamma(2 + y) / y,
        (-0.5, 0.5),
        (10, 20),
    ),
    relative(
        "STIRLING",
        "log(gamma(x)) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x**2) / x",
        stirling_rest,
        (0, 1 / 7.5**2),
        (3, 7),
    ),
]


def minimax(points, targets, weights, powers):
    """Remez's exchange on a grid: the coefficients of `powers` with the least largest error."""
    count = len(powers) + 1
    chosen = [round((k + 0.5) * len(points) / count) for k in range(count)]
    # A common factor t**p changes sign with t, and the error's alternation with it.
    signs = [mp.sign(t ** powers[0]) for t in points]
    best = (mp.inf, [])
    for _ in range(ROUNDS):
        rows = [
            [*(points[i] ** p for p in powers), (-1) ** k * signs[i] / weights[i]]
            for k, i in enumerate(chosen)
        ]
        solution = list(mp.lu_solve(rows, [targets[i] for i in chosen]))[:-1]
        errors = [
            sign * weight * (target - mp.fdot(solution, [t**p for p in powers]))
            for t, target, weight, sign in zip(points, targets, weights, signs, strict=True)
        ]
        best = min(best, (max(map(abs, errors)), solution))
        chosen = alternating_peaks(errors, count)
    return best[1]


def alternating_peaks(errors, count):
    peaks = [0]
    for i, error in enumerate(errors):
        if error * errors[peaks[-1]] < 0:
            peaks.append(i)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = i
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def coefficients(fit, scalar_type, terms):
    """Rounds one coefficient at a time, and lets the later ones make up for it."""
    low, high = fit.interval
    angles = (mp.pi * (k + 0.5) / GRID_POINTS for k in range(GRID_POINTS))
    points = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    targets, weights = [fit.target(t) for t in points], [fit.weight(t) for t in points]
    found = []
    near = mp.chebyfit(fit.target, fit.interval, terms)[::-1] if fit.is_interpolated else None
    for power in range(terms):
        best = near[power] if near else minimax(points, targets, weights, range(power, terms))[0]
        found.append(scalar_type(best))
        targets = [y - float(found[-1]) * t**power for t, y in zip(points, targets, strict=True)]
    error = max(abs(y * weight) for y, weight in zip(targets, weights, strict=True))
    return found, float(error)


def main():
    print('"""Minimax polynomials, constant term first. Written by tools/fit_coefficients.py."""')
    for fit in FITS:
        print(f"\n# {fit.meaning}\n{fit.name} = {{")
        for scalar_type, terms in zip((np.float32, np.float64), fit.terms, strict=True):
            found, error = coefficients(fit, scalar_type, terms)
            print(f'    "{scalar_type.__name__}": (  # relative error {error:.1e}')
            print("".join(f"        {c!s},\n" for c in found) + "    ),")
        print("}")


if __name__ == "__main__":
    main()
