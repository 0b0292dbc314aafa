"""The half-normal family: √(2/π) exp(−z²/2)/scale, with z = (x − loc)/scale ≥ 0."""

import math
from collections.abc import Mapping

import numpy as np

from probad.distributions._core.define import define
from probad.distributions._core.parameters import LOC, SCALE
from probad.distributions._core.random import Shape
from probad.distributions._core.sample import Floats, Sample
from probad.special._elementary.exponential import log, log1p
from probad.special._error_function import erf, erfinv, log_ndtr, ndtr, ndtri

_LOG_2 = math.log(2)
_SQRT_2 = math.sqrt(2)
_MEAN = math.sqrt(2 / math.pi)
_LOG_PEAK = math.log(_MEAN)
_MEDIAN = 0.6745


def support(loc: float, scale: float) -> tuple[float, float]:
    return loc, math.inf


def logpdf(x: float, loc: float, scale: float) -> float:
    z = (x - loc) / scale
    return -0.5 * z * z + (_LOG_PEAK - log(scale))


def logcdf(x: float, loc: float, scale: float) -> float:
    z = (x - loc) / scale
    return log(erf(z / _SQRT_2)) if z < _MEDIAN else log1p(-2.0 * ndtr(-z))


def logsf(x: float, loc: float, scale: float) -> float:
    z = (x - loc) / scale
    return log1p(-erf(z / _SQRT_2)) if z < _MEDIAN else _LOG_2 + log_ndtr(-z)


def ppf(q: float, loc: float, scale: float) -> float:
    return loc + scale * (_SQRT_2 * erfinv(q))


def isf(q: float, loc: float, scale: float) -> float:
    return loc - scale * ndtri(0.5 * q)


def moments(loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    return loc + scale * _MEAN, scale**2 * (1 - 2 / math.pi)


def draw(random: np.random.Generator, shape: Shape, loc: Floats, scale: Floats) -> Floats:
    return loc + scale * np.abs(random.standard_normal(shape))


def start(sample: Sample, fixed: Mapping[str, float]) -> dict[str, float]:
    """The root mean square distance from `loc`."""
    loc, y = sample.above_edge(fixed)
    return {"loc": loc, "scale": y.root_mean_square(y.values)}


halfnorm = define(
    "halfnorm",
    (LOC, SCALE),
    support=support,
    log_density=logpdf,
    logcdf=logcdf,
    logsf=logsf,
    quantiles=(ppf, isf),
    moments=moments,
    start=start,
    draw=draw,
    default_fixed={"loc": 0.0},
)
