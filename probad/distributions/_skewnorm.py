"""The skew-normal family: 2 φ(z) Φ(az)/scale, with z = (x − loc)/scale.

φ and Φ are the normal density and cdf.
"""

import math

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Params, Sample, Shape, continuous
from probad.distributions._halfnorm import HALFNORM_LOG_PEAK, HALFNORM_MEAN
from probad.distributions._skewnorm_tail import log_skewnorm_cdf
from probad.special._elementary import log
from probad.special._error_function import log_ndtr

# The likelihood is stationary at a = 0 for any data, and flat for large a. These are a/√(1 + a²).
_START_DELTAS = (0.4, 0.99)


def logpdf(x: float, a: float, loc: float, scale: float) -> float:
    z = (x - loc) / scale
    return log_ndtr(a * z) - 0.5 * z * z + (HALFNORM_LOG_PEAK - log(scale))


def moments(a: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    mean = HALFNORM_MEAN * a / np.hypot(a, 1)
    return loc + scale * mean, scale**2 * (1 - mean**2)


def standard_draw(rng: np.random.Generator, shape: Shape, a: Floats) -> Floats:
    secant = np.hypot(a, 1)
    folded, plain = np.abs(rng.standard_normal(shape)), rng.standard_normal(shape)
    return a / secant * folded + plain / secant


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Estimate by the method of moments."""
    mean, spread = sample.mean(sample.values), sample.spread()
    if "loc" in fixed:
        rms = sample.root_mean_square(sample.values - fixed["loc"]) or spread
        z_mean = (mean - fixed["loc"]) / rms
    else:
        skewness = sample.mean(((sample.values - mean) / spread) ** 3)
        mean_over_sd = np.cbrt(skewness / (2 - math.pi / 2))
        z_mean = mean_over_sd / np.hypot(mean_over_sd, 1)
    delta = np.copysign(np.clip(abs(z_mean) / HALFNORM_MEAN, *_START_DELTAS), z_mean)
    a = fixed.get("a", delta / np.sqrt(1 - delta**2))
    if "loc" in fixed:
        return {"a": a, "scale": rms}
    z_mean = HALFNORM_MEAN * a / np.hypot(a, 1)
    scale = fixed.get("scale", spread / np.sqrt(1 - z_mean**2))
    return {"a": a, "loc": mean - scale * z_mean, "scale": scale}


skewnorm = continuous(
    "skewnorm",
    FamilyParameter("a", extra_starts=(-20.0, -2.0, 2.0, 20.0), limit="halfnorm"),
    log_density=logpdf,
    logcdf=lambda x, a, loc, scale: log_skewnorm_cdf((x - loc) / scale, a),
    logsf=lambda x, a, loc, scale: log_skewnorm_cdf((loc - x) / scale, -a),
    moments=moments,
    start=start,
    standard_draw=standard_draw,
)
