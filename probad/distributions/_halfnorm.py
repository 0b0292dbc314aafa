"""The half-normal family: √(2/π) exp(−z²/2)/scale, with z = (x − loc)/scale ≥ 0."""

import math

import numpy as np

from probad.distributions._core.define import define
from probad.distributions._core.parameters import LOC, SCALE, above_loc
from probad.distributions._core.random import Shape
from probad.distributions._core.sample import Floats, Params, Sample
from probad.special._elementary.exponential import LOG_2, SQRT_2, log, log1p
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


def ppf(q: float, loc: float, scale: float) -> float:
    return loc + scale * (SQRT_2 * erfinv(q))


def isf(q: float, loc: float, scale: float) -> float:
    return loc - scale * ndtri(0.5 * q)


def moments(loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    return loc + scale * HALFNORM_MEAN, scale**2 * (1 - 2 / math.pi)


def draw(rng: np.random.Generator, shape: Shape, loc: Floats, scale: Floats) -> Floats:
    return loc + scale * np.abs(rng.standard_normal(shape))


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the root mean square distance from `loc`."""
    loc, y = sample.excess_over_loc(fixed)
    return {"loc": loc, "scale": y.root_mean_square(y.values)}


halfnorm = define(
    "halfnorm",
    (LOC, SCALE),
    support=above_loc,
    log_density=logpdf,
    logcdf=logcdf,
    logsf=logsf,
    quantiles=(ppf, isf),
    moments=moments,
    start=start,
    draw=draw,
    default_fixed={"loc": 0.0},
)
