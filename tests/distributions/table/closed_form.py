"""Families whose tails and quantiles are elementary functions."""

import mpmath as mp

from probad import distributions as d
from tests.distributions.row import Row, decay


def softplus(z):
    return max(z, 0) + mp.log1p(decay(abs(z)))


def laplace_logcdf(z):
    return z - mp.log(2) if z < 0 else mp.log1p(-decay(z) / 2)


ROWS = [
    Row(
        d.burr12,
        settings=[(2.5, 1.8, 0, 1.3), (0.4, 0.3, 0, 2), (1, 3, 0.2, 1.3), (30, 400, 0, 1.3)],
        logpdf=lambda z, c, k: mp.log(c * k) + (c - 1) * mp.log(z) - (k + 1) * mp.log1p(z**c),
        logsf=lambda z, c, k: -k * mp.log1p(z**c),
        points=[(1e-9, 2, 1e18, 0, 1.3), (1e100, 8, 0.5, 0, 1e-20), (1.3, 2.5, 1e-6, 0, 1.2)],
        derivatives_underflow=True,
        is_costly=True,
    ),
    Row(
        d.loguniform,
        settings=[(0.5, 1.25, 0, 1), (1e-8, 1e6, 0, 2), (1, 40, 0.2, 1.3)],
        logpdf=lambda z, a, b: -mp.log(z * mp.log(b / a)),
        logcdf=lambda z, a, b: mp.log(mp.log(z / a) / mp.log(b / a)),
        logsf=lambda z, a, b: mp.log(mp.log(b / z) / mp.log(b / a)),
        is_costly=True,
    ),
    Row(
        d.cauchy,
        settings=[(0.2, 1.3)],
        logpdf=lambda z: -mp.log(mp.pi * (1 + z**2)),
        logcdf=lambda z: mp.log(mp.atan2(1, -z) / mp.pi),
        logsf=lambda z: mp.log(mp.atan2(1, z) / mp.pi),
        points=[
            *[(x, 0, 1.3) for x in (0, 1e-9, 1.2e8, 1.4e8, -1e200, 1e305)],
            (1e60, 0, 1e-140),
            (3e120, 0, 1e120),
        ],
    ),
    Row(
        d.halfcauchy,
        settings=[(0, 1.3), (0.2, 2)],
        logpdf=lambda z: -mp.log(mp.pi / 2 * (1 + z**2)),
        logcdf=lambda z: mp.log(2 * mp.atan(z) / mp.pi),
        logsf=lambda z: mp.log(2 * mp.acot(z) / mp.pi),
        points=[*[(x, 0, 1.3) for x in (1e-30, 1.2, 1.4, 1e200, 1e305)], (1e60, 0, 1e-140)],
    ),
    Row(
        d.laplace,
        settings=[(0.2, 1.3)],
        logpdf=lambda z: -abs(z) - mp.log(2),
        logcdf=laplace_logcdf,
        logsf=lambda z: laplace_logcdf(-z),
        points=[(1e-9, 0, 1.3), (3e50, 0, 2), (-3e-90, 0, 1e-90)],
    ),
    Row(
        d.logistic,
        settings=[(0.2, 1.3)],
        logpdf=lambda z: -softplus(z) - softplus(-z),
        logcdf=lambda z: -softplus(-z),
        logsf=lambda z: -softplus(z),
        points=[(0.2, 0.2, 1.3), (1e-12, 0, 1.3), (400, 0, 1.3), (-3e50, 0, 2)],
    ),
    Row(
        d.fisk,
        settings=[(2.15, 0, 1.3), (0.1, 0, 2), (1, 0, 1.3), (1.5, 0.2, 1.3), (50, 0, 1.3)],
        logpdf=lambda z, c: mp.log(c) + (c - 1) * mp.log(z) - 2 * mp.log1p(z**c),
        logcdf=lambda z, c: -mp.log1p(z**-c),
        logsf=lambda z, c: -mp.log1p(z**c),
        points=[
            *[(x, 1, 0, 1.3) for x in (1e-30, 1.3, 1e30)],
            (1e-12, 1 + 1e-12, 0, 1.3),
            (1e-120, 0.02, 0, 1e90),
            (1e200, 4, 0, 1.3),
            (1.30001, 1e5, 0, 1.3),
        ],
    ),
    Row(
        d.expon,
        settings=[(0, 1.3), (0.2, 2)],
        logpdf=lambda z: -z,
        logsf=lambda z: -z,
        points=[(1e-30, 0, 1.3), (1.3, 0, 1.3), (3e50, 0, 2), (1e-100, 0, 1e100)],
    ),
    Row(
        d.rayleigh,
        settings=[(0, 1.3), (0.2, 2)],
        logpdf=lambda z: mp.log(z) - z**2 / 2,
        logsf=lambda z: -(z**2) / 2,
        points=[(1e-30, 0, 1.3), (1.3, 0, 1.3), (3e50, 0, 2), (1e-130, 0, 1e90)],
    ),
    Row(
        d.pareto,
        settings=[(2.5, 0, 1.3), (0.1, 0, 2), (1.5, -0.7, 1.3), (300, 0, 1.3)],
        logpdf=lambda z, b: mp.log(b) - (b + 1) * mp.log(z),
        logsf=lambda z, b: -b * mp.log(z),
        points=[(1.3 + 1e-12, 2.5, 0, 1.3), (1e200, 4, 0, 1.3), (1e100, 0.3, 0, 1e-130)],
    ),
    Row(
        d.uniform,
        settings=[(0.2, 1.3), (0, 2)],
        logpdf=lambda z: mp.mpf(0),
        logcdf=mp.log,
        logsf=lambda z: mp.log1p(-z),
        points=[(1, 0, 2), (1e-30, 0, 2), (-1e-12, -1.3, 1.3), (1e6 + 7e-4, 1e6, 1e-3)],
    ),
]
