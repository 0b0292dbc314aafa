"""The Laplace family: exp(−|z|)/(2 scale), with z = (x − loc)/scale."""

from dataclasses import replace

from probad.distributions._core.define import define
from probad.distributions._core.parameters import LOC, SCALE
from probad.distributions._core.sample import Floats, Params, Sample
from probad.special._core.elementwise import jitable
from probad.special._elementary.exponential import LOG_2, exp, log, log1p


@jitable
def _standard_logcdf(z: float) -> float:
    return z - LOG_2 if z < 0.0 else log1p(-0.5 * exp(-z))


@jitable
def _standard_ppf(q: float) -> float:
    return log(2.0 * q) if q < 0.5 else -log(2.0 * (1.0 - q))


def logpdf(x: float, loc: float, scale: float) -> float:
    distance = 0.0 if x == loc else abs(x - loc)  # at the kink, the subgradient 0
    return -distance / scale - (log(scale) + LOG_2)


def logcdf(x: float, loc: float, scale: float) -> float:
    return _standard_logcdf((x - loc) / scale)


def logsf(x: float, loc: float, scale: float) -> float:
    return _standard_logcdf((loc - x) / scale)


def ppf(q: float, loc: float, scale: float) -> float:
    return loc + scale * _standard_ppf(q)


def isf(q: float, loc: float, scale: float) -> float:
    return loc - scale * _standard_ppf(q)


def moments(loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    return loc, 2 * scale**2


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the sample's MLE: the median, and the mean distance from `loc`."""
    loc = fixed.get("loc", sample.median())
    return {"loc": loc, "scale": sample.mean(abs(sample.values - loc)) or sample.spread()}


laplace = define(
    "laplace",
    (replace(LOC, has_kink=True), SCALE),
    log_density=logpdf,
    logcdf=logcdf,
    logsf=logsf,
    quantiles=(ppf, isf),
    moments=moments,
    start=start,
)
