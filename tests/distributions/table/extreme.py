"""The families of extreme values."""

import mpmath as mp

from probad import distributions as d
from tests.distributions.row import Row


def genextreme_t(z, c):
    return mp.exp(mp.log1p(-c * z) / c if c else -z)


def genpareto_logsf(z, c):
    return -mp.log1p(c * z) / c if c else -z


ROWS = [
    Row(
        d.weibull_min,
        settings=[(1.7, 0, 1.3), (0.1, 0, 2), (1, 0.2, 1.3), (50, 0, 1.3)],
        logpdf=lambda z, c: mp.log(c) + (c - 1) * mp.log(z) - z**c,
        logsf=lambda z, c: -(z**c),
        points=[(1e9, 1.7, 0, 1.3), (1e-120, 0.02, 0, 1e90), (1.30001, 1e5, 0, 1.3)],
    ),
    Row(
        d.invweibull,
        settings=[(3.7, 0, 1.3), (0.2, 0, 2), (1, 0.2, 1.3), (50, 0, 1.3)],
        logpdf=lambda z, c: mp.log(c) - (c + 1) * mp.log(z) - z**-c,
        logcdf=lambda z, c: -(z**-c),
        points=[(1e-9, 1.7, 0, 1.3), (1e120, 0.02, 0, 1e-90), (1.30001, 1e5, 0, 1.3)],
        is_costly=True,
    ),
    Row(
        d.gompertz,
        settings=[(0.3, 0, 1.3), (1e-4, 0, 11), (1, 0.2, 1.3), (500, 0, 2)],
        logpdf=lambda z, c: mp.log(c) + z - c * mp.expm1(z),
        logsf=lambda z, c: -c * mp.expm1(z),
        points=[(600, 0.3, 0, 1.3), (200, 1e-80, 0, 1)],
        is_costly=True,
    ),
    Row(
        d.genextreme,
        settings=[(c, 1, 1.5) for c in (-0.2, 0, 1e-9, 0.3, 1, -1.5)],
        logpdf=lambda z, c: (1 - c) * mp.log(genextreme_t(z, c)) - genextreme_t(z, c),
        logcdf=lambda z, c: -genextreme_t(z, c),
        points=[
            *[(3.4, c, 1, 1.5) for c in (0, 1e-12, -1e-7, 0.104, 0.105, 0.62)],
            (1, 0.3, 1, 1.5),
            (-6.4, -0.2, 1, 1.5),
            (1200, 0, 1, 1.5),
            (-1e50, 1.4, 1, 1.5),
            (1e200, -2, 1, 1.5),
        ],
    ),
    Row(
        d.gumbel_r,
        settings=[(0.2, 1.3)],
        logpdf=lambda z: -z - mp.exp(-z),
        logcdf=lambda z: -mp.exp(-z),
        points=[(0.2, 0.2, 1.3), (-800, 0.2, 1.3), (3e50, 0, 2), (3e-90, 0, 1e-90)],
    ),
    Row(
        d.gumbel_l,
        settings=[(0.2, 1.3)],
        logpdf=lambda z: z - mp.exp(z),
        logsf=lambda z: -mp.exp(z),
        points=[(0.2, 0.2, 1.3), (800, 0.2, 1.3), (-3e50, 0, 2)],
    ),
    Row(
        d.genpareto,
        settings=[(c, 0, 1.5) for c in (0.2, 0, 1e-9, -1, 2.5)] + [(-0.3, 1, 1.5), (-1.6, 1, 1.5)],
        logpdf=lambda z, c: (1 + c) * genpareto_logsf(z, c),
        logsf=genpareto_logsf,
        points=[
            *[(2.4, c, 1, 1.5) for c in (0, 1e-12, -1e-7, 0.25, -0.25, -1, -1 + 1e-9)],
            (1e-30, 0.2, 0, 1.5),
            (1.5 - 2**-20, -1, 0, 1.5),
            (1200, 0, 1, 1.5),
            (1e200, 2, 1, 1.5),
        ],
    ),
]
