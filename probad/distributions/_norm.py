"""The normal family: exp(−z²/2)/(√(2π) scale), with z = (x − loc)/scale."""

import numpy as np

from probad.distributions._core.define import define
from probad.distributions._core.parameters import LOC, SCALE
from probad.distributions._core.random import Shape
from probad.distributions._core.sample import Floats, Params, Sample
from probad.special._elementary.exponential import log
from probad.special._error_function import log_ndtr, ndtri
from probad.special._gamma import LOG_SQRT_2PI


def logpdf(x: float, loc: float, scale: float) -> float:
    z = (x - loc) / scale
    return -0.5 * z * z - (log(scale) + LOG_SQRT_2PI)


def logcdf(x: float, loc: float, scale: float) -> float:
    return log_ndtr((x - loc) / scale)


def logsf(x: float, loc: float, scale: float) -> float:
    return log_ndtr((loc - x) / scale)


def ppf(q: float, loc: float, scale: float) -> float:
    return loc + scale * ndtri(q)


def isf(q: float, loc: float, scale: float) -> float:
    return loc - scale * ndtri(q)


def draw(rng: np.random.Generator, shape: Shape, loc: Floats, scale: Floats) -> Floats:
    return rng.normal(loc, scale, shape)


def moments(loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    return loc, scale**2


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the mean, and the root mean square distance from `loc`."""
    loc = fixed.get("loc", sample.mean(sample.values))
    if "loc" not in fixed or sample.lowest == sample.highest == loc:
        return {"loc": loc, "scale": sample.spread()}
    return {"loc": loc, "scale": sample.root_mean_square(sample.values - loc)}


norm = define(
    "norm",
    (LOC, SCALE),
    log_density=logpdf,
    logcdf=logcdf,
    logsf=logsf,
    quantiles=(ppf, isf),
    moments=moments,
    start=start,
    draw=draw,
)
