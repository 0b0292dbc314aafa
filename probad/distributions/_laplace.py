"""The Laplace family: exp(−|z|)/(2 scale), with z = (x − loc)/scale."""

from dataclasses import replace

from probad.distributions._core import Params, Sample, continuous
from probad.distributions._core.parameters import LOC
from probad.special._core import jitable
from probad.special._elementary import LOG_2, exp, log, log1p


@jitable
def _standard_logcdf(z: float) -> float:
    return z - LOG_2 if z < 0.0 else log1p(-0.5 * exp(-z))


@jitable
def _standard_ppf(q: float) -> float:
    return log(2.0 * q) if q < 0.5 else -log(2.0 * (1.0 - q))


def logpdf(x: float, loc: float, scale: float) -> float:
    distance = 0.0 if x == loc else abs(x - loc)  # at the kink, the subgradient 0
    return -distance / scale - (log(scale) + LOG_2)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the sample's MLE: the median, and the mean distance from `loc`."""
    loc = fixed.get("loc", sample.median())
    return {"loc": loc, "scale": sample.mean(abs(sample.values - loc)) or sample.spread()}


laplace = continuous(
    "laplace",
    loc=replace(LOC, has_kink=True),
    log_density=logpdf,
    logcdf=lambda x, loc, scale: _standard_logcdf((x - loc) / scale),
    logsf=lambda x, loc, scale: _standard_logcdf((loc - x) / scale),
    is_symmetric=True,
    standard_ppf=lambda q: _standard_ppf(q),
    standard_isf=lambda q: -_standard_ppf(q),
    moments=lambda loc, scale: (loc, 2 * scale**2),
    start=start,
)
