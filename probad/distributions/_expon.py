"""The exponential family: exp(−z)/scale, with z = (x − loc)/scale ≥ 0."""

from probad.distributions._core.define import define
from probad.distributions._core.parameters import LOC, SCALE, above_loc
from probad.distributions._core.sample import Floats, Params, Sample
from probad.distributions._laplace import start as laplace_start
from probad.distributions._shared.gumbel_tails import gumbel_l_logcdf
from probad.special._elementary.exponential import log, log1p
from probad.special._elementary.logarithms import log_ratio
from probad.special._elementary.logistic import log1mexp


def logpdf(x: float, loc: float, scale: float) -> float:
    return (loc - x) / scale - log(scale)


def logcdf(x: float, loc: float, scale: float) -> float:
    y = x - loc
    if y < scale:  # z may underflow
        return gumbel_l_logcdf(log_ratio(y, scale))
    return log1mexp(-y / scale)


def logsf(x: float, loc: float, scale: float) -> float:
    return (loc - x) / scale


def ppf(q: float, loc: float, scale: float) -> float:
    return loc - scale * log1p(-q)


def isf(q: float, loc: float, scale: float) -> float:
    return loc - scale * log(q)


def moments(loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    return loc + scale, scale**2


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the sample's MLE: the lowest value, and the mean distance from `loc`."""
    return laplace_start(sample, {"loc": sample.lowest, **fixed})


expon = define(
    "expon",
    (LOC, SCALE),
    support=above_loc,
    log_density=logpdf,
    logcdf=logcdf,
    logsf=logsf,
    quantiles=(ppf, isf),
    moments=moments,
    start=start,
    default_fixed={"loc": 0.0},
)
