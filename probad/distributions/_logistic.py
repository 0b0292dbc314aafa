"""The logistic family: exp(−z)/((1 + exp(−z))² scale), with z = (x − loc)/scale."""

import math

from probad.distributions._core import Params, Sample, continuous
from probad.distributions._laplace import start as laplace_start
from probad.special._elementary import log, log_expit, logistic_logpdf, logit


def logpdf(x: float, loc: float, scale: float) -> float:
    return logistic_logpdf((x - loc) / scale) - log(scale)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the median, and the scale from the mean absolute deviation, which is log(4) scale."""
    found = laplace_start(sample, fixed)
    return {"loc": found["loc"], "scale": found["scale"] / math.log(4)}


logistic = continuous(
    "logistic",
    log_density=logpdf,
    logcdf=lambda x, loc, scale: log_expit((x - loc) / scale),
    logsf=lambda x, loc, scale: log_expit((loc - x) / scale),
    is_symmetric=True,
    standard_ppf=lambda q: logit(q),
    standard_isf=lambda q: -logit(q),
    moments=lambda loc, scale: (loc, (math.pi * scale) ** 2 / 3),
    start=start,
)
