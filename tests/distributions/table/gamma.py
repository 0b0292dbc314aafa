"""Families whose tails are incomplete gamma or beta functions."""

import mpmath as mp

from probad import distributions as d
from tests.distributions.row import Row

ROWS = [
    Row(
        d.gamma,
        settings=[(2.5, 0, 1.2), (0.05, 0, 2), (1, 0.2, 1.3), (400, 0, 1.25)],
        logpdf=lambda z, a: (a - 1) * mp.log(z) - z - mp.loggamma(a),
        logcdf=lambda z, a: mp.log(mp.gammainc(a, 0, z, regularized=True)),
        logsf=lambda z, a: mp.log(mp.gammainc(a, z, mp.inf, regularized=True)),
        points=[(1e-30, 1, 0, 1), (1e-100, 0.01, 0, 1.2), (2, 1e-4, 0, 1.2)],
    ),
]
