"""Families whose tails are incomplete gamma or beta functions."""

import mpmath as mp
import scipy.stats

from probad import distributions as d
from tests.distributions.row import Row, scaling
from tests.special.make_incomplete_reference import log_beta_tails, log_gamma_tails


def log_gamma_density(z, a):
    return (a - 1) * mp.log(z) - z - mp.loggamma(a)


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def log_beta_density(z, a, b):
    return (a - 1) * mp.log(z) + (b - 1) * mp.log1p(-z) - log_beta(a, b)


def log_t_cdf(z, df):
    """Return the log-cdf of t. The probability of a larger |z| is a tail of a beta distribution."""
    outside, inside = log_beta_tails(df / 2, mp.mpf(0.5), df / (df + z * z), z * z / (df + z * z))
    return (outside if z < 0 else mp.log1p(mp.exp(inside))) - mp.log(2)


ROWS = [
    Row(
        d.gamma,
        settings=[(2.5, 0, 1.2), (0.05, 0, 2), (1, 0.2, 1.3), (400, 0, 1.25)],
        logpdf=log_gamma_density,
        logcdf=lambda z, a: log_gamma_tails(a, z)[0],
        logsf=lambda z, a: log_gamma_tails(a, z)[1],
        points=[
            *[(1e-30, 1, 0, 1), (1e-100, 0.01, 0, 1.2), (2, 1e-4, 0, 1.2)],
            *[(1e100, 2.5, 0, 1e-20), (1e-100, 2.5, 0, 1e60)],
        ],
    ),
    Row(
        d.invgamma,
        settings=[(3.5, 0, 1.2), (0.2, 0, 2), (1, 0.2, 1.3), (400, 0, 1.25)],
        logpdf=lambda z, a: log_gamma_density(1 / z, a) - 2 * mp.log(z),
        logcdf=lambda z, a: log_gamma_tails(a, 1 / z)[1],
        logsf=lambda z, a: log_gamma_tails(a, 1 / z)[0],
        points=[(1e-30, 1, 0, 1), (2, 1e-4, 0, 1.2), (1.001e-8, 1e8, 0, 1)],
    ),
    Row(
        d.chi2,
        settings=[(5, 0, 1.2), (1, 0, 1), (2, 0.2, 1.3), (900, 0, 1)],
        logpdf=lambda z, df: log_gamma_density(z / 2, df / 2) - mp.log(2),
        logcdf=lambda z, df: log_gamma_tails(df / 2, z / 2)[0],
        logsf=lambda z, df: log_gamma_tails(df / 2, z / 2)[1],
        points=[(1e-30, 2, 0, 1), (1.001e8, 1e8, 0, 1)],
    ),
    Row(
        d.beta,
        settings=[(2.5, 4.2, 0, 1), (0.3, 0.6, 0, 1), (1, 2.5, 0.2, 1.3), (400, 900, 0, 1)],
        logpdf=log_beta_density,
        logcdf=lambda z, a, b: log_beta_tails(a, b, z, 1 - z)[0],
        logsf=lambda z, a, b: log_beta_tails(a, b, z, 1 - z)[1],
        points=[
            *[(0.3, 1, 1, 0, 1), (0.85, 1, 2.5, 0, 1), (0.3, 1e-4, 1e-3, 0, 1)],
            *[(1 - 1e-15, 2.5, 40, 0, 1), (1.5 - 1e-12, 2.5, 4.2, 0.2, 1.3)],
            *[(3e-12, 2.5, 1e12, 0, 1), (0.401, 8e7, 1.2e8, 0, 1)],
        ],
    ),
    Row(
        d.gamma_mean,
        settings=[(3, 2.5), (0.1, 0.05), (500, 400)],
        logpdf=lambda x, mu, a: log_gamma_density(x * a / mu, a) + mp.log(a / mu),
        logcdf=lambda x, mu, a: log_gamma_tails(a, x * a / mu)[0],
        logsf=lambda x, mu, a: log_gamma_tails(a, x * a / mu)[1],
        points=[(1e-30, 2, 1), (2, 1.2, 1e-4), (2.003, 2, 2**20)],
        in_scipy=lambda mu, a: scipy.stats.gamma(a, scale=mu / a),
        rescale=scaling("mu"),
        is_costly=True,
    ),
    Row(
        d.beta_mean,
        settings=[(0.35, 7), (0.3, 0.9), (0.8, 130)],
        logpdf=lambda x, mu, phi: log_beta_density(x, mu * phi, (1 - mu) * phi),
        logcdf=lambda x, mu, phi: log_beta_tails(mu * phi, (1 - mu) * phi, x, 1 - x)[0],
        logsf=lambda x, mu, phi: log_beta_tails(mu * phi, (1 - mu) * phi, x, 1 - x)[1],
        points=[(0.3, 0.1, 1e-3), (1 - 1e-15, 0.3, 9)],
        in_scipy=lambda mu, phi: scipy.stats.beta(mu * phi, (1 - mu) * phi),
        is_costly=True,
    ),
    Row(
        d.t,
        settings=[(4.5, 0.2, 1.3), (0.6, 0, 1), (1, 0.2, 1.3), (80, 0, 2), (1e12, 0.2, 1.3)],
        logpdf=lambda z, df: (
            -(df + 1) / 2 * mp.log1p(z * z / df) - mp.log(df) / 2 - log_beta(df / 2, 0.5)
        ),
        logcdf=log_t_cdf,
        logsf=lambda z, df: log_t_cdf(-z, df),
        points=[
            *[(0.2, 4.5, 0.2, 1.3), (1e-9, 4.5, 0, 1.3), (-3e10, 0.6, 0, 1), (2, 0.003, 0, 1.3)],
            *[(1e100, 1.5, 0, 1e-60), (-1e4, 1e16, 0, 1.3), (1e8, 1e14, 0, 1.3)],
            *[(1.2, 49, 0, 1.3), (1.5, 51, 0, 1.3)],  # on each side of both changes of method
        ],
        digits=120,
    ),
]
