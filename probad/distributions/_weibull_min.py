"""The Weibull family: c zᶜ⁻¹ exp(−zᶜ)/scale, with z = (x − loc)/scale ≥ 0."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from probad.distributions._family import Family
from probad.distributions._parameters import LOC, SCALE, FamilyParameter, domain_of, inside
from probad.distributions._sample import Floats, Sample
from probad.special._double_exponential import (
    double_exp,
    double_exp_complement,
    log_double_exp_complement,
)
from probad.special._elementwise import Elementwise, jitable
from probad.special._exponential import LOG_LARGEST, exp, log
from probad.special._logarithms import log_ratio, xlogy

PARAMETERS = (FamilyParameter("c", lower=0.0), LOC, SCALE)
DOMAIN = domain_of(PARAMETERS)

# A start keeps log(zᶜ) below this in every row, so that no row swamps the others.
_LARGEST_START_EXPONENT = 20.0


def support(c: Floats, loc: Floats, scale: Floats) -> tuple[Any, Any]:
    return loc, math.inf


@Elementwise
def logpdf(x: float, c: float, loc: float = 0.0, scale: float = 1.0) -> float:
    if not inside(DOMAIN, (c, loc, scale)):
        return math.nan
    y = x - loc
    if y < 0.0:
        return -math.inf
    if y == 0.0:  # finite only for c = 1, and then the slope in loc comes from the last term
        return xlogy(c - 1.0, 0.0) - log(scale) - y / scale
    log_z = log_ratio(y, scale)
    if c * log_z > LOG_LARGEST:
        return -math.inf
    return (c - 1.0) * log_z - exp(c * log_z) + (log(c) - log(scale))


@Elementwise
def pdf(x: float, c: float, loc: float = 0.0, scale: float = 1.0) -> float:
    return exp(logpdf(x, c, loc, scale))


@jitable
def _exponent(x: float, c: float, loc: float, scale: float) -> float:
    """The h for which sf is exp(−eʰ)."""
    if not inside(DOMAIN, (c, loc, scale)):
        return math.nan
    y = x - loc
    if y <= 0.0:
        return -math.inf
    if y == math.inf:
        return math.inf
    return c * log_ratio(y, scale)


@Elementwise
def cdf(x: float, c: float, loc: float = 0.0, scale: float = 1.0) -> float:
    return double_exp_complement(_exponent(x, c, loc, scale))


@Elementwise
def logcdf(x: float, c: float, loc: float = 0.0, scale: float = 1.0) -> float:
    return log_double_exp_complement(_exponent(x, c, loc, scale))


@Elementwise
def sf(x: float, c: float, loc: float = 0.0, scale: float = 1.0) -> float:
    return double_exp(_exponent(x, c, loc, scale))


@Elementwise
def logsf(x: float, c: float, loc: float = 0.0, scale: float = 1.0) -> float:
    return -exp(_exponent(x, c, loc, scale))


def start(sample: Sample, fixed: Mapping[str, float]) -> dict[str, float]:
    """The shape from the variance π²/(6c²) of the logarithms, and the best scale for it."""
    loc, y = sample.above_edge(fixed)
    logs = y.logs_over(fixed.get("scale", y.geometric_mean()))
    deviation = y.root_mean_square(logs)
    c = fixed.get("c", math.pi / math.sqrt(6) / deviation if deviation else 1.0)
    if "c" not in fixed and c * logs[-1] > _LARGEST_START_EXPONENT:
        c = _LARGEST_START_EXPONENT / logs[-1]
    log_scale = np.log(y.highest) + np.log(y.mean(np.exp(c * y.logs_over(y.highest)))) / c
    return {"c": c, "loc": loc, "scale": np.exp(log_scale)}


weibull_min = Family(
    "weibull_min",
    PARAMETERS,
    held={"loc": 0.0},
    support=support,
    methods=(logpdf, pdf, cdf, logcdf, sf, logsf),
    start=start,
)
