"""The Burr type XII family: c d zᶜ⁻¹/((1 + zᶜ)ᵈ⁺¹ scale), with z = (x − loc)/scale ≥ 0."""

import math

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Params, Sample, continuous, where
from probad.distributions._fisk import fisk, log1p_power
from probad.distributions._shared.gumbel_tails import gumbel_l_logcdf
from probad.special._beta import betaln
from probad.special._core import jitable
from probad.special._elementary import exp, log, log1mexp, log1p, log_ratio, xlogy

# Below this t, log(log(1 + eᵗ)) rounds to t − eᵗ/2.
_SERIES_BELOW = -20.0


def logpdf(x: float, c: float, d: float, loc: float, scale: float) -> float:
    y = x - loc
    if y == 0.0:  # finite only for c = 1, and the series has three derivatives of log(1 + z)
        z = y / scale
        series = z * (1.0 - z * (0.5 - 1 / 3 * z))
        return xlogy(c - 1.0, 0.0) + (log(d) - log(scale)) - (d + 1.0) * series
    power = (c - 1.0) * log_ratio(y, scale) - (d + 1.0) * log1p_power(y, scale, c)
    return power + (log(c) + log(d) - log(scale))


def logcdf(x: float, c: float, d: float, loc: float, scale: float) -> float:
    t = c * log_ratio(x - loc, scale)
    if t < _SERIES_BELOW:  # the cumulative hazard may underflow
        return gumbel_l_logcdf(log(d) + t - 0.5 * exp(t))
    return log1mexp(-d * log1p_power(x - loc, scale, c))


@jitable
def _quantile(log_sf: float, c: float, d: float) -> float:
    v = log_sf / d
    return exp((log1mexp(v) - v) / c)


def moments(c: Floats, d: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    first = np.log(d) + betaln(d - 1 / c, 1 + 1 / c)
    second = np.log(d) + betaln(d - 2 / c, 1 + 2 / c)
    mean = scale * np.exp(first)
    variance = mean**2 * np.expm1(second - 2 * first)
    return where(c * d > 1, loc + mean, math.nan), where(c * d > 2, variance, math.nan)


def start(sample: Sample, fixed: Params) -> Params:
    """Start at d = 1, which is the log-logistic family."""
    return {"d": 1.0, **fisk._definition.start(sample, fixed)}


burr12 = continuous(
    "burr12",
    FamilyParameter("c", lower=0.0),
    FamilyParameter("d", lower=0.0, limit="weibull_min"),
    above_loc=True,
    log_density=logpdf,
    logcdf=logcdf,
    logsf=lambda x, c, d, loc, scale: -d * log1p_power(x - loc, scale, c),
    standard_ppf=lambda q, c, d: _quantile(log1p(-q), c, d),
    standard_isf=lambda q, c, d: _quantile(log(q), c, d),
    moments=moments,
    start=start,
)
