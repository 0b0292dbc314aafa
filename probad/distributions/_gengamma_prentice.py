"""Prentice's generalised gamma family: log(x) = mu + sigma w, with w = log(q² G)/q for x > 0.

G is a gamma variate of shape 1/q². It is lognormal at q = 0, Weibull at q = 1 and gamma at q =
sigma, and it is smooth in q throughout.
"""

import math

import numpy as np

from probad.distributions._core import (
    FamilyParameter,
    Floats,
    Params,
    Sample,
    Shape,
    general_continuous,
    where,
)
from probad.distributions._core.parameters import non_negative
from probad.distributions._shared.loggamma_density import (
    draw_loggamma,
    log_loggamma_density,
    stirling_by_q,
)
from probad.distributions._shared.loggamma_tail import log_loggamma_sf
from probad.special._core import jitable
from probad.special._elementary import log, xlogy
from probad.special._gamma import LOG_SQRT_2PI

# The series of ((1 + r) log(1 + r) − r)/r², which cancels for small r.
_SERIES = np.array([(-1) ** k / ((k + 1) * (k + 2)) for k in range(16)])
_SERIES_RADIUS = 0.1

# Starting values keep qw below this in every row, so that no row dominates the likelihood.
_LARGEST_START_QW = 20.0


def logpdf(x: float, mu: float, sigma: float, q: float) -> float:
    log_sigma = log(sigma)
    if x == 0.0:  # finite only for q sigma = 1
        log_peak = -(stirling_by_q(q) + LOG_SQRT_2PI)
        return xlogy(1.0 - q * sigma, 0.0) + (log_peak + sigma * sigma - mu - log_sigma)
    return log_loggamma_density((log(x) - mu) / sigma, q) - log(x) - log_sigma


@jitable
def _cumulant(t: Floats, q: Floats) -> Floats:
    """Return log E[exp(tw)], which is finite for qt > −1."""
    r, series = q * t, 0.0
    for k in range(len(_SERIES)):  # not polyval, so that the mean compiles
        series = series * r + _SERIES[-1 - k]
    direct = ((1 + r) * np.log1p(r) - r) / r**2
    ratio = where(abs(r) < _SERIES_RADIUS, series, direct)
    remainders = stirling_by_q(q / np.sqrt(1 + r)) - stirling_by_q(q)
    return where(r > -1, t**2 * ratio - np.log1p(r) / 2 + remainders, math.inf)


def moments(mu: Floats, sigma: Floats, q: Floats) -> tuple[Floats, Floats]:
    first, second = _cumulant(sigma, q), _cumulant(2 * sigma, q)
    mean = np.exp(mu + first)
    return mean, where(np.isinf(second), math.inf, mean**2 * np.expm1(second - 2 * first))


@np.errstate(over="ignore")
def draw(rng: np.random.Generator, shape: Shape, mu: Floats, sigma: Floats, q: Floats) -> Floats:
    return np.exp(mu + sigma * draw_loggamma(rng, shape, q))


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Start at the lognormal family, by matching the mean and deviation of the logarithms."""
    y = sample.excess_over_loc({"loc": 0.0})[1]
    mu, q = fixed.get("mu", np.log(y.geometric_mean())), fixed.get("q", 0.0)
    offsets = np.log(y.values) - mu
    sigma = max(y.root_mean_square(offsets), (q * offsets).max() / _LARGEST_START_QW)
    return {"mu": mu, "sigma": sigma if y.lowest < y.highest else max(sigma, 1.0), "q": q}


gengamma_prentice = general_continuous(
    "gengamma_prentice",
    FamilyParameter("mu"),
    FamilyParameter("sigma", lower=0.0),
    FamilyParameter("q"),
    support=non_negative,
    log_density=logpdf,
    logcdf=lambda x, mu, sigma, q: log_loggamma_sf((mu - log(x)) / sigma, -q),
    logsf=lambda x, mu, sigma, q: log_loggamma_sf((log(x) - mu) / sigma, q),
    moments=moments,
    start=start,
    draw=draw,
)
