"""The generalised Pareto family: (1 + cz)^(−1 − 1/c)/scale, with z = (x − loc)/scale ≥ 0.

That is exp(−z)/scale at c = 0. Unlike in `genextreme`, c is the ξ of most books: c > 0 gives a
heavy tail, and c < 0 bounds x above.
"""

import math

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Params, Sample, continuous, where
from probad.distributions._shared.genlog import genexp, genlog, reduced_variate
from probad.special._elementary import log, log1mexp, log1p, log_ratio, xlogy

# Starting values avoid c ≤ −1, where the likelihood is unbounded, and the upper endpoint.
_START_SHAPES = (-0.5, 2.0)
_LARGEST_START_CZ = 0.95

_NEAR_UNDERFLOW = 1e-300


def support(c: float, loc: float, scale: float) -> tuple[float, float]:
    return loc, loc - scale / c if c < 0.0 else math.inf


def logpdf(x: float, c: float, loc: float, scale: float) -> float:
    y = x - loc
    if -c * y >= scale:  # finite only for c = −1
        return xlogy(1.0 + c, 0.0) - log(scale)
    return -(1.0 + c) * genlog(y, c, scale) - log(scale)


def logcdf(x: float, c: float, loc: float, scale: float) -> float:
    h = reduced_variate(x - loc, c, scale)
    return log_ratio(x - loc, scale) if h < _NEAR_UNDERFLOW else log1mexp(-h)


def moments(c: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    mean = scale / (1 - c)
    return where(c < 1, loc + mean, math.inf), where(c < 0.5, mean**2 / (1 - 2 * c), math.nan)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Match two quantiles, as a heavy tail has no moments. The MLE of `loc` is the lowest value."""
    loc = fixed.get("loc", sample.lowest)
    # Each quantile leaves a quarter of the tail before it, so the two gaps differ by 4ᶜ.
    near, far = sample.quantiles([3 / 4, 15 / 16]) - loc
    c = np.log((far - near) / near) / np.log(4) if 0 < near < far else 0.0
    c = fixed.get("c", np.clip(sample.shrinkage() * c, *_START_SHAPES))

    z_near = np.expm1(c * np.log(4)) / c if c else np.log(4)
    scale = fixed.get("scale", near / z_near if near > 0 else sample.spread())
    span = (sample.highest - loc) / _LARGEST_START_CZ
    if -c * span > scale:
        c, scale = (-scale / span, scale) if "scale" in fixed else (c, -c * span)
    return {"c": c, "loc": loc, "scale": scale}


genpareto = continuous(
    "genpareto",
    FamilyParameter("c"),
    support=support,
    log_density=logpdf,
    logcdf=logcdf,
    logsf=lambda x, c, loc, scale: -reduced_variate(x - loc, c, scale),
    standard_ppf=lambda q, c: genexp(-log1p(-q), c),
    standard_isf=lambda q, c: genexp(-log(q), c),
    moments=moments,
    start=start,
    must_specify={"loc": "it is the threshold that the data exceed, which is usually chosen."},
)
