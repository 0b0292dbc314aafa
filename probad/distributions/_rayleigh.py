"""The Rayleigh family: z exp(−z²/2)/scale, with z = (x − loc)/scale ≥ 0."""

import math

from probad.distributions._core import Floats, Params, Sample, continuous
from probad.distributions._shared.gumbel_tails import gumbel_l_logcdf
from probad.special._elementary import LOG_2, log, log1mexp, log1p, log_ratio, sqrt


def logpdf(x: float, loc: float, scale: float) -> float:
    z = (x - loc) / scale
    return log(x - loc) - 0.5 * z * z - 2.0 * log(scale)


def logcdf(x: float, loc: float, scale: float) -> float:
    z = (x - loc) / scale
    if z < 1.0:  # z² may underflow
        return gumbel_l_logcdf(2.0 * log_ratio(x - loc, scale) - LOG_2)
    return log1mexp(-0.5 * z * z)


def logsf(x: float, loc: float, scale: float) -> float:
    z = (x - loc) / scale
    return -0.5 * z * z


def moments(loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    return loc + scale * math.sqrt(math.pi / 2), (2 - math.pi / 2) * scale**2


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the MLE of the scale, given a `loc` below the data."""
    loc, y = sample.excess_over_loc(fixed)
    return {"loc": loc, "scale": y.root_mean_square(y.values) / math.sqrt(2)}


rayleigh = continuous(
    "rayleigh",
    above_loc=True,
    log_density=logpdf,
    logcdf=logcdf,
    logsf=logsf,
    standard_ppf=lambda q: sqrt(-2.0 * log1p(-q)),
    standard_isf=lambda q: sqrt(-2.0 * log(q)),
    moments=moments,
    start=start,
)
