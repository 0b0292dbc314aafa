"""The log-logistic family: c zᶜ⁻¹/((1 + zᶜ)² scale), with z = (x − loc)/scale ≥ 0."""

import math
from collections.abc import Mapping

import numpy as np

from probad.distributions import _logistic
from probad.distributions._core.define import define
from probad.distributions._core.parameters import LOC, SCALE, FamilyParameter
from probad.distributions._core.sample import Floats, Sample
from probad.distributions._fisk_tail import log1p_power
from probad.distributions._shared.log_scale_start import start_from_logs
from probad.special._elementary.exponential import exp, log
from probad.special._elementary.logarithms import log_ratio, xlogy
from probad.special._elementary.logistic import logit


def support(c: float, loc: float, scale: float) -> tuple[float, float]:
    return loc, math.inf


def logpdf(x: float, c: float, loc: float, scale: float) -> float:
    y = x - loc
    if y == 0.0:  # finite only for c = 1, and the last term has the two derivatives of log(1 + z)
        z = y / scale
        return xlogy(c - 1.0, 0.0) - log(scale) - z * (2.0 - z)
    return (c - 1.0) * log_ratio(y, scale) - 2.0 * log1p_power(y, scale, c) + (log(c) - log(scale))


def logcdf(x: float, c: float, loc: float, scale: float) -> float:
    return -log1p_power(scale, x - loc, c)


def logsf(x: float, c: float, loc: float, scale: float) -> float:
    return -log1p_power(x - loc, scale, c)


def ppf(q: float, c: float, loc: float, scale: float) -> float:
    return loc + scale * exp(logit(q) / c)


def isf(q: float, c: float, loc: float, scale: float) -> float:
    return loc + scale * exp(-logit(q) / c)


def moments(c: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """The variance has the factor tan(b)/b − 1, which cancels for a large c unless put in j₁."""
    from scipy import special

    b = math.pi / c
    mean = scale * b / np.sin(b)
    variance = mean**2 * b * special.spherical_jn(1, b) / np.cos(b)
    return np.where(c > 1, loc + mean, math.nan), np.where(c > 2, variance, math.nan)


def start(sample: Sample, fixed: Mapping[str, float]) -> dict[str, float]:
    return start_from_logs(sample, fixed, _logistic.start)


fisk = define(
    "fisk",
    (FamilyParameter("c", lower=0.0), LOC, SCALE),
    support=support,
    log_density=logpdf,
    logcdf=logcdf,
    logsf=logsf,
    quantiles=(ppf, isf),
    moments=moments,
    start=start,
    default_fixed={"loc": 0.0},
)
