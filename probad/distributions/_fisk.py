"""The log-logistic family: c zᶜ⁻¹/((1 + zᶜ)² scale), with z = (x − loc)/scale ≥ 0."""

import math
from functools import partial

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, continuous, where
from probad.distributions._logistic import start as logistic_start
from probad.distributions._shared.log_scale_start import start_from_logs
from probad.special._core import Primitive
from probad.special._elementary import exp, expit, log, log_ratio, logit, softplus, xlogy

# (sin(b) − b cos(b))/b³ in powers of b², for b up to π/2.
_SERIES = np.array([(-1) ** k * (2 * k + 2) / math.factorial(2 * k + 3) for k in range(12)])


@Primitive
def log1p_power(x: float, y: float, c: float) -> float:
    """Return log(1 + (x/y)ᶜ) for x, y > 0. The chain rule's ∂²/∂x² would cancel near c = 1."""
    return softplus(c * log_ratio(x, y))


@Primitive
def _power_rate(x: float, y: float, c: float) -> float:
    """Return the derivative of `log1p_power` in x, divided by c."""
    return expit(c * log_ratio(x, y)) / x


log1p_power.differentiate(
    lambda x, y, c: c * _power_rate(x, y, c),
    lambda x, y, c: -c * expit(c * log_ratio(x, y)) * (1.0 / y),
    lambda x, y, c: log_ratio(x, y) * expit(c * log_ratio(x, y)),
)
_power_rate.differentiate(
    lambda x, y, c: _power_rate(x, y, c) * ((c - 1.0) * (1.0 / x) - c * _power_rate(x, y, c)),
    lambda x, y, c: -c * _power_rate(x, y, c) * _power_rate(y, x, c),
    lambda x, y, c: log_ratio(x, y) * _power_rate(x, y, c) * expit(-c * log_ratio(x, y)),
)


def logpdf(x: float, c: float, loc: float, scale: float) -> float:
    y = x - loc
    if y == 0.0:  # finite only for c = 1, and the last term has three derivatives of log(1 + z)
        z = y / scale
        return xlogy(c - 1.0, 0.0) - log(scale) - z * (2.0 - z * (1.0 - 2 / 3 * z))
    return (c - 1.0) * log_ratio(y, scale) - 2.0 * log1p_power(y, scale, c) + (log(c) - log(scale))


def moments(c: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Return the mean and variance. The factor tan(b)/b − 1 would cancel for large c."""
    b, series = math.pi / c, 0.0
    for k in range(len(_SERIES)):
        series = series * b * b + _SERIES[-1 - k]
    mean = scale * b / np.sin(b)
    variance = (mean * b) ** 2 * series / np.cos(b)
    return where(c > 1, loc + mean, math.nan), where(c > 2, variance, math.nan)


fisk = continuous(
    "fisk",
    FamilyParameter("c", lower=0.0),
    above_loc=True,
    log_density=logpdf,
    logcdf=lambda x, c, loc, scale: -log1p_power(scale, x - loc, c),
    logsf=lambda x, c, loc, scale: -log1p_power(x - loc, scale, c),
    standard_ppf=lambda q, c: exp(logit(q) / c),
    standard_isf=lambda q, c: exp(-logit(q) / c),
    moments=moments,
    start=partial(start_from_logs, logistic_start),
)
