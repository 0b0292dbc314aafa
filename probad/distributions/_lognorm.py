"""The lognormal family: exp(−log(y/scale)²/(2s²))/(√(2π) s y), with y = x − loc > 0.

log(y) is normal, with mean log(scale) and standard deviation s.
"""

import math

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Params, Sample, continuous
from probad.special._elementary import exp, log, log_ratio
from probad.special._error_function import log_ndtr, ndtri
from probad.special._gamma import LOG_SQRT_2PI


def logpdf(x: float, s: float, loc: float, scale: float) -> float:
    if x == loc:
        return -math.inf
    log_z = log_ratio(x - loc, scale)
    normal = log_z / s
    return -0.5 * normal * normal - log_z - (log(scale) + log(s) + LOG_SQRT_2PI)


def moments(s: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    return loc + scale * np.exp(s * s / 2), scale**2 * np.exp(s * s) * np.expm1(s * s)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Match the mean and standard deviation of the logarithms."""
    loc, y = sample.excess_over_loc(fixed)
    scale = fixed.get("scale", y.geometric_mean())
    return {"s": y.root_mean_square(y.log_ratios(scale)) or 1.0, "loc": loc, "scale": scale}


lognorm = continuous(
    "lognorm",
    FamilyParameter("s", lower=0.0),
    above_loc=True,
    log_density=logpdf,
    logcdf=lambda x, s, loc, scale: log_ndtr(log_ratio(x - loc, scale) / s),
    logsf=lambda x, s, loc, scale: log_ndtr(-log_ratio(x - loc, scale) / s),
    standard_ppf=lambda q, s: exp(s * ndtri(q)),
    standard_isf=lambda q, s: exp(-s * ndtri(q)),
    moments=moments,
    start=start,
)
