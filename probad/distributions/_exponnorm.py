"""The exponentially modified normal family: exp(1/(2K²) − z/K) Φ(z − 1/K)/(K scale).

Here z = (x − loc)/scale is a standard normal variate plus an exponential one of mean K. With u =
1/K − z, the density is also φ(z)/(K hazard(u)), in which nothing cancels for a large u.
"""

import math

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Params, Sample, Shape, continuous
from probad.special._core import jitable
from probad.special._elementary import LOG_HALF, log, log1mexp, log1p, log_ratio, logaddexp
from probad.special._error_function import log_ndtr
from probad.special._gamma import LOG_SQRT_2PI
from probad.special._mills_ratio import normal_hazard, normal_mean_excess

# On an interval this narrow two log-hazards cancel, and a three-point Gauss rule is accurate.
_NARROW = 0.01
_NODE = math.sqrt(3 / 5)

# The start keeps the exponential's share of the standard deviation within these limits.
_START_SHARES = (0.4, 0.95)


@jitable
def _standard_logpdf(z: float, K: float) -> float:
    rate = 1.0 / K
    if rate > z:
        return -0.5 * z * z - LOG_SQRT_2PI - log1p(K * (normal_mean_excess(rate - z) - z))
    return rate * (0.5 * rate - z) + log_ndtr(z - rate) - log(K)


@jitable
def _log_tail(z: float, K: float, is_upper: bool) -> float:
    """Return a log-tail, from sf = Φ(−z) + K pdf, or cdf = Φ(z) (1 − hazard(−z)/hazard(u))."""
    rate, log_excess = 1.0 / K, _standard_logpdf(z, K) + log(K)
    small = logaddexp(log_ndtr(-z), log_excess)
    if small < LOG_HALF:
        return small if is_upper else log1mexp(small)
    if rate < _NARROW * max(1.0, abs(z)):  # the mean excess is the derivative of the log-hazard
        middle, step = 0.5 * rate - z, 0.5 * _NODE * rate
        ends = normal_mean_excess(middle - step) + normal_mean_excess(middle + step)
        log_hazards = -rate * (5 / 18 * ends + 8 / 18 * normal_mean_excess(middle))
    elif z < 0.0:
        log_hazards = log_ratio(normal_hazard(-z), normal_hazard(rate - z))
    else:
        log_hazards = log_excess - log_ndtr(z)
    small = log_ndtr(z) + log1mexp(log_hazards)
    return log1mexp(small) if is_upper else small


def standard_draw(rng: np.random.Generator, shape: Shape, K: Floats) -> Floats:
    return rng.standard_normal(shape) + K * rng.standard_exponential(shape)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Estimate by the method of moments."""
    mean, spread = sample.mean(sample.values), sample.spread()
    skewness = sample.mean(((sample.values - mean) / spread) ** 3)
    share = np.clip(np.cbrt(skewness / 2), *_START_SHARES)
    K = share * spread / fixed["scale"] if "scale" in fixed else share / np.sqrt(1 - share**2)
    K = fixed.get("K", K)
    scale = fixed.get("scale", spread / np.hypot(K, 1))
    return {"K": K, "loc": mean - K * scale, "scale": scale}


exponnorm = continuous(
    "exponnorm",
    FamilyParameter("K", lower=0.0, limit="expon"),
    log_density=lambda x, K, loc, scale: _standard_logpdf((x - loc) / scale, K) - log(scale),
    logcdf=lambda x, K, loc, scale: _log_tail((x - loc) / scale, K, False),
    logsf=lambda x, K, loc, scale: _log_tail((x - loc) / scale, K, True),
    moments=lambda K, loc, scale: (loc + K * scale, scale**2 * (1 + K**2)),
    start=start,
    standard_draw=standard_draw,
)
