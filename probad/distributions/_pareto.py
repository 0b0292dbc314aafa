"""The Pareto family: b z⁻ᵇ⁻¹/scale, with z = (x − loc)/scale ≥ 1."""

import math

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Params, Sample, continuous, where
from probad.distributions._genpareto import start as genpareto_start
from probad.special._elementary import exp, log, log1mexp, log1p, log_ratio

_LARGEST_START_SHAPE = 10.0

# A mean of log(z) below this is rounding error: all rows lie at the lower endpoint.
_ROUNDING = 1e-13


def support(b: float, loc: float, scale: float) -> tuple[float, float]:
    return loc + scale, math.inf


def logpdf(x: float, b: float, loc: float, scale: float) -> float:
    y = x - loc if x > loc else scale  # the endpoint rounds to loc for a tiny scale
    return -(b + 1.0) * log_ratio(y, scale) + (log(b) - log(scale))


def moments(b: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    mean, variance = loc + scale * b / (b - 1), (scale / (b - 1)) ** 2 * b / (b - 2)
    return where(b > 1, mean, math.inf), where(b > 2, variance, math.inf)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Put the lower endpoint at the lowest value, and take the MLE of b given that.

    That is the sample's MLE, unless `loc` and `scale` are both free.
    """
    if "loc" in fixed:
        loc = fixed["loc"]
        possible = sample.values[sample.values > loc]  # no scale gives the others a density
        scale = fixed.get("scale", _largest_addend(loc, possible[0]) if len(possible) else 1.0)
    else:
        scale = fixed["scale"] if "scale" in fixed else _scale_of_excess(sample, fixed)
        loc = _largest_addend(scale, sample.lowest)
    mean_log = sample.mean(np.log(np.maximum(sample.values - loc, scale)) - np.log(scale))
    return {"b": 1 / mean_log if mean_log > _ROUNDING else 1.0, "loc": loc, "scale": scale}


def _largest_addend(given: float, limit: float) -> float:
    """Return limit − given, rounded so that the sum does not pass the limit."""
    addend = limit - given
    return addend if given + addend <= limit else np.nextafter(addend, -np.inf)


def _scale_of_excess(sample: Sample, fixed: Params) -> float:
    """Estimate the scale from the excesses: generalised Pareto, of shape 1/b and scale scale/b."""
    c = max(genpareto_start(sample, {})["c"], 1 / _LARGEST_START_SHAPE)
    c = 1 / fixed["b"] if "b" in fixed else c
    return genpareto_start(sample, {"c": c})["scale"] / c


pareto = continuous(
    "pareto",
    FamilyParameter("b", lower=0.0),
    support=support,
    log_density=logpdf,
    logcdf=lambda x, b, loc, scale: log1mexp(-b * log_ratio(x - loc, scale)),
    logsf=lambda x, b, loc, scale: -b * log_ratio(x - loc, scale),
    standard_ppf=lambda q, b: exp(-log1p(-q) / b),
    standard_isf=lambda q, b: exp(-log(q) / b),
    moments=moments,
    start=start,
    default_fixed={"loc": 0.0},
)
