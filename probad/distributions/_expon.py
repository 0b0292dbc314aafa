"""The exponential family: exp(−z)/scale, with z = (x − loc)/scale ≥ 0."""

import math

from probad.distributions._core import Params, Sample, continuous
from probad.distributions._laplace import start as laplace_start
from probad.distributions._shared.gumbel_tails import gumbel_l_logcdf
from probad.special._core import jitable
from probad.special._elementary import log, log1mexp, log1p, log_ratio


def logpdf(x: float, loc: float, scale: float) -> float:
    return (loc - x) / scale - log(scale)


@jitable
def logcdf(x: float, loc: float, scale: float) -> float:
    y = x - loc
    if y < scale:  # z may underflow
        return gumbel_l_logcdf(log_ratio(y, scale))
    return log1mexp(-y / scale)


def log_mass(lower: float, upper: float, loc: float, scale: float) -> float:
    """Restart the distribution at the lower end, since it has no memory."""
    first = loc if lower <= loc else lower
    if not first < upper:
        return -math.inf if first >= upper else math.nan
    return (loc - first) / scale + (0.0 if upper == math.inf else logcdf(upper, first, scale))


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the sample's MLE: the lowest value, and the mean distance from `loc`."""
    return laplace_start(sample, {"loc": sample.lowest, **fixed})


expon = continuous(
    "expon",
    above_loc=True,
    log_density=logpdf,
    logcdf=logcdf,
    logsf=lambda x, loc, scale: (loc - x) / scale,
    log_mass=log_mass,
    standard_ppf=lambda q: -log1p(-q),
    standard_isf=lambda q: -log(q),
    moments=lambda loc, scale: (loc + scale, scale**2),
    start=start,
)
