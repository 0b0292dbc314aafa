"""The Pearson type III family: a gamma distribution with mean loc and standard deviation scale.

With q = skew/2 and z = (x − loc)/scale, (1 + qz)/q² is a gamma variate of shape 1/q². So
w = log(1 + qz)/q is a standardised log-gamma variate, which is smooth through q = 0.
"""

import math

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Params, Sample, Shape, continuous
from probad.distributions._shared.genlog import genlog, reduced_variate
from probad.distributions._shared.loggamma_density import draw_loggamma, log_loggamma_density
from probad.distributions._shared.loggamma_tail import log_loggamma_sf
from probad.special._core import jitable
from probad.special._elementary import log, xlogy

# Starting values avoid |skew| ≥ 2, where the likelihood is unbounded, and the endpoint.
_LARGEST_START_SKEW = 1.6
_LARGEST_START_QZ = 0.9


def support(skew: float, loc: float, scale: float) -> tuple[float, float]:
    lowest = loc - 2.0 * scale / skew if skew > 0.0 else -math.inf
    return lowest, loc - 2.0 * scale / skew if skew < 0.0 else math.inf


def logpdf(x: float, skew: float, loc: float, scale: float) -> float:
    y, q = x - loc, 0.5 * skew
    if -q * y >= scale:  # finite only for an exponential, whose derivatives the last term has
        return xlogy(1.0 - abs(q), 0.0) - log(scale) - (1.0 + q * y / scale)
    w = genlog(y, q, scale)
    return log_loggamma_density(w, q) - q * w - log(scale)


@jitable
def _logsf(y: float, skew: float, scale: float) -> float:
    return log_loggamma_sf(reduced_variate(y, 0.5 * skew, scale), 0.5 * skew)


def standard_draw(rng: np.random.Generator, shape: Shape, skew: Floats) -> Floats:
    w, q = draw_loggamma(rng, shape, skew / 2), np.where(skew == 0, 1.0, skew / 2)
    return np.where(skew == 0, w, np.expm1(q * w) / q)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Estimate by the method of moments, and then move the endpoint beyond the data."""
    mean, spread = sample.mean(sample.values), sample.spread()
    skew = sample.shrinkage() * sample.mean(((sample.values - mean) / spread) ** 3)
    skew = fixed.get("skew", np.clip(skew, -_LARGEST_START_SKEW, _LARGEST_START_SKEW))
    loc, scale = fixed.get("loc", mean), fixed.get("scale", spread)
    extreme = sample.lowest if skew > 0 else sample.highest
    reach = skew / 2 * (loc - extreme) / scale / _LARGEST_START_QZ
    if reach > 1:
        if "skew" not in fixed:
            skew /= reach
        elif "scale" not in fixed:
            scale *= reach
        else:
            loc = extreme + (loc - extreme) / reach
    return {"skew": skew, "loc": loc, "scale": scale}


pearson3 = continuous(
    "pearson3",
    FamilyParameter("skew"),
    support=support,
    log_density=logpdf,
    logcdf=lambda x, skew, loc, scale: _logsf(loc - x, -skew, scale),
    logsf=lambda x, skew, loc, scale: _logsf(x - loc, skew, scale),
    moments=lambda skew, loc, scale: (loc, scale**2),
    start=start,
    standard_draw=standard_draw,
)
