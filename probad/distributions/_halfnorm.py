"""The half-normal family: √(2/π) exp(−z²/2)/scale, with z = (x − loc)/scale ≥ 0."""

import math

import numpy as np

from probad.distributions._core import Floats, Params, Sample, continuous
from probad.special._elementary import LOG_2, SQRT_2, log, log1p
from probad.special._error_function import erf, erfinv, log_ndtr, ndtr, ndtri

HALFNORM_MEAN = math.sqrt(2 / math.pi)
HALFNORM_LOG_PEAK = math.log(HALFNORM_MEAN)
_MEDIAN = 0.6745


def logpdf(x: float, loc: float, scale: float) -> float:
    z = (x - loc) / scale
    return -0.5 * z * z + (HALFNORM_LOG_PEAK - log(scale))


def logcdf(x: float, loc: float, scale: float) -> float:
    z = (x - loc) / scale
    return log(erf(z / SQRT_2)) if z < _MEDIAN else log1p(-2.0 * ndtr(-z))


def logsf(x: float, loc: float, scale: float) -> float:
    z = (x - loc) / scale
    return log1p(-erf(z / SQRT_2)) if z < _MEDIAN else LOG_2 + log_ndtr(-z)


def moments(loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    return loc + scale * HALFNORM_MEAN, scale**2 * (1 - 2 / math.pi)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the root mean square distance from `loc`."""
    loc, y = sample.excess_over_loc(fixed)
    return {"loc": loc, "scale": y.root_mean_square(y.values)}


halfnorm = continuous(
    "halfnorm",
    above_loc=True,
    log_density=logpdf,
    logcdf=logcdf,
    logsf=logsf,
    standard_ppf=lambda q: SQRT_2 * erfinv(q),
    standard_isf=lambda q: -ndtri(0.5 * q),
    moments=moments,
    start=start,
    standard_draw=lambda rng, shape: np.abs(rng.standard_normal(shape)),
)
