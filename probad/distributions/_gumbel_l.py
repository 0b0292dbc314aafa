"""The Gumbel family of minima: exp(z − exp(z))/scale, with z = (x − loc)/scale."""

import math

import numpy as np

from probad.distributions._core import Floats, Params, Sample, continuous
from probad.distributions._shared.gumbel_tails import gumbel_l_logcdf
from probad.special._core import jitable
from probad.special._elementary import LOG_LARGEST, exp, log, log1p

_DEVIATION = math.pi / math.sqrt(6)

# Starting values keep z below this in every row, so that no row dominates the likelihood.
_LARGEST_START_Z = 20.0


@jitable
def logpdf(x: float, loc: float, scale: float) -> float:
    z = (x - loc) / scale
    return -math.inf if z > LOG_LARGEST else z - exp(z) - log(scale)


@jitable
def logcdf(x: float, loc: float, scale: float) -> float:
    return gumbel_l_logcdf((x - loc) / scale)


@jitable
def logsf(x: float, loc: float, scale: float) -> float:
    return -exp((x - loc) / scale)


@jitable
def ppf(q: float, loc: float, scale: float) -> float:
    return loc + scale * log(-log1p(-q))


@jitable
def isf(q: float, loc: float, scale: float) -> float:
    return loc + scale * log(-log(q))


@jitable
def moments(loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    return loc - np.euler_gamma * scale, (_DEVIATION * scale) ** 2


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the scale that matches the variance, and the MLE of `loc` given that scale."""
    mean = np.clip(sample.mean(sample.values), sample.lowest, sample.highest)
    offsets = sample.values - fixed.get("loc", mean)
    scale = max(sample.root_mean_square(offsets) / _DEVIATION, offsets[-1] / _LARGEST_START_Z)
    scale = fixed.get("scale", scale or sample.spread())
    terms = np.exp((sample.values - sample.highest) / scale)
    return {"loc": sample.highest + scale * np.log(sample.mean(terms)), "scale": scale}


gumbel_l = continuous(
    "gumbel_l",
    log_density=logpdf,
    logcdf=logcdf,
    logsf=logsf,
    quantiles=(ppf, isf),
    moments=moments,
    start=start,
)
