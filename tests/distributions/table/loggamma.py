"""Families that are functions of a standardised log-gamma variate w, with a normal limit."""

import functools
import math

import mpmath as mp
import numpy as np
import scipy.stats

from probad import distributions as d
from tests.distributions.row import Row, log_complement
from tests.distributions.table.normal import integral
from tests.special.make_incomplete_reference import log_gamma_tails

# Below this |q|, the shape is too large for the usual formulas.
SMALL = 0.01


def exponent(w, q):
    return w**2 / 2 * mp.hyp1f1(1, 3, q * w) if abs(q * w) < 1 else (mp.expm1(q * w) - q * w) / q**2


def log_density(w, q):
    if abs(q) < SMALL:
        return -(q**2) / 12 + q**6 / 360 - q**10 / 1260 - mp.log(2 * mp.pi) / 2 - exponent(w, q)
    a = q**-2
    return mp.log(abs(q)) + a * (mp.log(a) + q * w - mp.exp(q * w)) - mp.loggamma(a)


@functools.lru_cache(maxsize=1000)
def _log_sf(w, q, _precision):
    if abs(q) >= SMALL:
        return log_gamma_tails(q**-2, mp.exp(q * w) / q**2)[q > 0]
    if w < 0:
        return log_complement(log_sf(-w, -q))
    start = exponent(w, q)
    area = integral(lambda t: mp.exp(start - exponent(t, q)), w, mp.sqrt(w**2 + 140))
    return log_density(w, q) + mp.log(area)


def log_sf(w, q):
    return _log_sf(w, q, mp.mp.prec)


def pearson3_w(z, skew):
    return 2 * mp.log1p(skew * z / 2) / skew if skew else z


def gengamma_in_scipy(mu, sigma, q):
    if abs(q) < SMALL:  # exact for the settings, and near enough to give a special point's units
        return scipy.stats.lognorm(sigma, scale=math.exp(mu))
    return scipy.stats.gengamma(q**-2, q / sigma, scale=math.exp(mu) * (q * q) ** (sigma / q))


class Pearson3(type(scipy.stats.pearson3)):
    """SciPy's family, which leaves out the endpoint of its support."""

    @np.errstate(divide="ignore")
    def _get_support(self, skew):
        end = np.divide(-2, skew)
        return np.where(skew > 0, end, -np.inf), np.where(skew < 0, end, np.inf)


PEARSON3 = Pearson3(name="pearson3")

ROWS = [
    Row(
        d.gengamma_prentice,
        settings=[(0.4, 0.7, 0.5), (0.4, 0.7, 0), (-1, 0.2, -0.1), (0.4, 0.3, -1.2), (0, 0.5, 6)],
        logpdf=lambda x, mu, s, q: log_density((mp.log(x) - mu) / s, q) - mp.log(s * x),
        logcdf=lambda x, mu, s, q: log_sf((mu - mp.log(x)) / s, -q),
        logsf=lambda x, mu, s, q: log_sf((mp.log(x) - mu) / s, q),
        points=[(3, 0.4, 0.7, 1e-9), (0.01, 0.4, 0.7, -1e-4), (1e9, 0.4, 0.7, 1)],
        in_scipy=gengamma_in_scipy,
        derivatives_underflow=True,
        rescale=lambda name, value, unit: value + math.log(unit) * (name == "mu"),
        is_costly=True,
    ),
    Row(
        d.pearson3,
        settings=[*[(skew, 0.2, 1.3) for skew in (0.8, 0, 2, -3)], (-0.25, 0, 2)],
        logpdf=lambda z, s: log_density(pearson3_w(z, s), s / 2) - mp.log1p(s * z / 2),
        logcdf=lambda z, s: log_sf(-pearson3_w(z, s), -s / 2),
        logsf=lambda z, s: log_sf(pearson3_w(z, s), s / 2),
        points=[(3, 1e-9, 0.2, 1.3), (-9, -1e-4, 0.2, 1.3)],
        in_scipy=PEARSON3,
        is_costly=True,
    ),
]
