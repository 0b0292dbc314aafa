"""The Gompertz family: c exp(z − c (eᶻ − 1))/scale, with z = (x − loc)/scale ≥ 0."""

import math

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Params, Sample, continuous
from probad.special._elementary import LOG_LARGEST, expm1, log, log1mexp, log1p

# The trapezoidal rule in the log of a standard exponential variate, accurate to rounding error.
_STEP = 0.25
_NODES = np.exp(np.arange(-42.0, 4.0, _STEP))
_WEIGHTS = _STEP * _NODES * np.exp(-_NODES)

# The start matches the ratio of the quantiles at these cumulative hazards.
_START_HAZARDS = np.array([0.2, 2.0])
_START_LOG_SHAPES = np.linspace(-25.0, 1.5, 60)
_LARGEST_START_HAZARD = 50.0


def logpdf(x: float, c: float, loc: float, scale: float) -> float:
    z = (x - loc) / scale
    return -math.inf if z > LOG_LARGEST else z - c * expm1(z) + (log(c) - log(scale))


def moments(c: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Integrate z = log(1 + t/c) over an exponential t, since the variance has no closed form."""
    mean, variance = 0.0, 0.0
    for k in range(len(_NODES)):
        mean = mean + _WEIGHTS[k] * np.log1p(_NODES[k] / c)
    for k in range(len(_NODES)):
        variance = variance + _WEIGHTS[k] * (np.log1p(_NODES[k] / c) - mean) ** 2
    return loc + scale * mean, scale**2 * variance


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Match two quantiles, or take the MLE of c if the scale is fixed."""
    loc, y = sample.excess_over_loc(fixed)
    if "scale" in fixed:
        c = 1 / y.mean(np.expm1(y.values / fixed["scale"]))
        return {"c": c, "loc": loc, "scale": fixed["scale"]}
    near, far = y.quantiles(-np.expm1(-_START_HAZARDS))
    z_near, z_far = np.log1p(_START_HAZARDS[:, None] * np.exp(-_START_LOG_SHAPES))
    c = fixed.get("c", np.exp(np.interp(far / near, z_far / z_near, _START_LOG_SHAPES)))
    least = y.highest / np.log1p(_LARGEST_START_HAZARD / c)
    return {"c": c, "loc": loc, "scale": max(far / np.log1p(_START_HAZARDS[1] / c), least)}


gompertz = continuous(
    "gompertz",
    FamilyParameter("c", lower=0.0, limit="expon"),
    above_loc=True,
    log_density=logpdf,
    logcdf=lambda x, c, loc, scale: log1mexp(-c * expm1((x - loc) / scale)),
    logsf=lambda x, c, loc, scale: -c * expm1((x - loc) / scale),
    standard_ppf=lambda q, c: log1p(-log1p(-q) / c),
    standard_isf=lambda q, c: log1p(-log(q) / c),
    moments=moments,
    start=start,
)
