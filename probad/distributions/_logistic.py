"""The logistic family: exp(−z)/((1 + exp(−z))² scale), with z = (x − loc)/scale."""

import math

from probad.distributions._core.define import define
from probad.distributions._core.parameters import LOC, SCALE
from probad.distributions._core.sample import Floats, Params, Sample
from probad.distributions._laplace import start as laplace_start
from probad.special._elementary.exponential import log
from probad.special._elementary.logistic import log_expit, logistic_logpdf, logit


def logpdf(x: float, loc: float, scale: float) -> float:
    return logistic_logpdf((x - loc) / scale) - log(scale)


def logcdf(x: float, loc: float, scale: float) -> float:
    return log_expit((x - loc) / scale)


def logsf(x: float, loc: float, scale: float) -> float:
    return log_expit((loc - x) / scale)


def ppf(q: float, loc: float, scale: float) -> float:
    return loc + scale * logit(q)


def isf(q: float, loc: float, scale: float) -> float:
    return loc - scale * logit(q)


def moments(loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    return loc, (math.pi * scale) ** 2 / 3


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the median, and the scale from the mean absolute deviation, which is log(4) scale."""
    found = laplace_start(sample, fixed)
    return {"loc": found["loc"], "scale": found["scale"] / math.log(4)}


logistic = define(
    "logistic",
    (LOC, SCALE),
    log_density=logpdf,
    logcdf=logcdf,
    logsf=logsf,
    quantiles=(ppf, isf),
    moments=moments,
    start=start,
)
