"""The inverse Gaussian family: exp(−(z/mu − 1)²/(2z))/(√(2πz³) scale), z = (x − loc)/scale > 0.

Its mean is loc + mu scale, and `scale` is the λ of most books.
"""

import math

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Params, Sample, Shape, continuous
from probad.distributions._invgauss_tail import log_invgauss_tail, relative_gap
from probad.special._elementary import log
from probad.special._gamma import LOG_SQRT_2PI


def logpdf(x: float, mu: float, loc: float, scale: float) -> float:
    if x == loc:
        return -math.inf
    y = x - loc
    gap = relative_gap(y, mu, scale)
    return -0.5 * gap * (gap / y * scale) - 1.5 * log(y) + (0.5 * log(scale) - LOG_SQRT_2PI)


def standard_draw(rng: np.random.Generator, shape: Shape, mu: Floats) -> Floats:
    """Set (z/mu − 1)²/z to a squared normal draw, and choose one of the two roots."""
    half = 0.5 * np.sqrt(mu) * rng.standard_normal(shape)
    ratio = (np.abs(half) + np.hypot(half, 1)) ** 2
    is_above = rng.random(shape) * (1 + ratio) < 1
    return mu * np.where(is_above, ratio, 1 / ratio)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the roots of the likelihood equations."""
    loc, y = sample.excess_over_loc(fixed)
    mean = y.mean(y.values)
    ratios = y.values / mean
    spread = y.mean((ratios - 1) ** 2 / ratios)  # the mean of 1/ratio, minus 1
    if "scale" in fixed:
        scale = fixed["scale"]
    elif "mu" in fixed:
        root = np.hypot(0.5, np.sqrt(1 + spread) / fixed["mu"])
        scale = mean * ((0.5 + root) / (1 + spread))
    else:
        scale = mean / spread if y.lowest < y.highest else mean
    return {"mu": mean / scale, "loc": loc, "scale": scale}


invgauss = continuous(
    "invgauss",
    FamilyParameter("mu", lower=0.0),
    above_loc=True,
    log_density=logpdf,
    logcdf=lambda x, mu, loc, scale: log_invgauss_tail(0.0, x - loc, mu, scale),
    logsf=lambda x, mu, loc, scale: log_invgauss_tail(1.0, x - loc, mu, scale),
    moments=lambda mu, loc, scale: (loc + mu * scale, mu * (mu * scale) ** 2),
    start=start,
    standard_draw=standard_draw,
)
