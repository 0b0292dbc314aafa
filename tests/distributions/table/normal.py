"""The normal family and its relatives."""

import mpmath as mp

from probad import distributions as d
from tests.distributions.row import Row
from tests.special.exact import log_ndtr


def log_normal_density(z):
    return -(z**2) / 2 - mp.log(2 * mp.pi) / 2


ROWS = [
    Row(
        d.norm,
        settings=[(0.2, 1.3)],
        logpdf=log_normal_density,
        logcdf=log_ndtr,
        logsf=lambda z: log_ndtr(-z),
        points=[(0.2, 0.2, 1.3), (3e50, 0, 2), (3e-90, 0, 1e-90)],
    ),
    Row(
        d.lognorm,
        settings=[(0.6, 0, 1.3), (0.01, 0.2, 1.3), (5, 0, 2)],
        logpdf=lambda z, s: log_normal_density(mp.log(z) / s) - mp.log(s * z),
        logcdf=lambda z, s: log_ndtr(mp.log(z) / s),
        logsf=lambda z, s: log_ndtr(-mp.log(z) / s),
        points=[(1.3000001, 1e-7, 0, 1.3), (1e-140, 9, 0, 1.3), (1e140, 12, 0, 1e-130)],
    ),
]
