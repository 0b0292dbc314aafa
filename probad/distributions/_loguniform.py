"""The log-uniform family: 1/(z log(b/a) scale), with z = (x − loc)/scale from a to b."""

import math

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Params, Sample, continuous, where
from probad.special._core import jitable
from probad.special._elementary import exp, log, log1p, log_ratio

# (h cosh(h) − sinh(h))/h³ in powers of h², for h up to 1.
_SERIES = np.array([(2 * k + 2) / math.factorial(2 * k + 3) for k in range(10)])


def logpdf(x: float, a: float, b: float, loc: float, scale: float) -> float:
    y = x - loc if x > loc else scale * a  # the endpoint rounds to loc for a tiny a
    return -log(y) - log(log_ratio(b, a))


@jitable
def _log_tail(y: float, a: float, b: float, scale: float, is_upper: bool) -> float:
    below, above = log_ratio(y, scale * a), log_ratio(scale * b, y)
    smaller = below if below < above else above
    fraction = (smaller if smaller > 0.0 else 0.0) / log_ratio(b, a)  # an endpoint is rounded
    return log1p(-fraction) if (below < above) == is_upper else log(fraction)


@jitable
def _quantile(q: float, first: float, last: float) -> float:
    """Return the point at the fraction q from `first` to `last`, measured from the nearer."""
    width = log_ratio(last, first)
    return first * exp(q * width) if q < 0.5 else last * exp((q - 1.0) * width)


def moments(a: Floats, b: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Return the mean and variance. h coth(h) − 1 cancels for small h, so it has a series."""
    h, series = log_ratio(b, a) / 2, 0.0
    for k in range(len(_SERIES)):
        series = series * h * h + _SERIES[-1 - k]
    mean = scale * (b - a) / (2 * h)
    factor = where(h < 1, h**3 * series / np.sinh(np.minimum(h, 1.0)), h / np.tanh(h) - 1)
    return loc + mean, mean**2 * factor


def _start_loc_scale(sample: Sample, fixed: Params) -> tuple[float, float]:
    """Return a loc and a scale at which the fixed shapes cover the data."""
    lowest, highest, a, b = sample.lowest, sample.highest, fixed.get("a"), fixed.get("b")
    if "loc" in fixed:
        loc = fixed["loc"]
        most, least = (lowest - loc) / (a or 1.0), (highest - loc) / (b or 1.0)
        scale = np.sqrt(most) * np.sqrt(least) if a and b else 2 * least if b else most / 2
        return loc, fixed.get("scale", scale if scale > 0 else 1.0)
    span = highest - lowest or sample.spread()
    scale = fixed.get("scale", 2 * span / (b - (a or 0.0) if b else 1.0))
    most = lowest - scale * (a or 0.0)
    return (most + (highest - scale * b)) / 2 if b else most - span / 4, scale


def _covering(value: float, outward: float, loc: float, scale: float) -> float:
    """Return the z of a value, rounded so that the support reaches it."""
    z = (value - loc) / scale
    step = outward * np.spacing(z)
    while outward * (loc + scale * z - value) < 0 < z:
        z, step = z + step, 2 * step
    return z


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the MLE of a and b, which put the endpoints at the extremes of the data."""
    loc, scale = _start_loc_scale(sample, fixed)
    a = fixed.get("a", _covering(sample.lowest, -1.0, loc, scale))
    b = fixed.get("b", _covering(sample.highest, 1.0, loc, scale))
    if not b > a * (1 + 1e-12):
        a, b = a / 2, b * 2
    return {"a": a, "b": b, "loc": loc, "scale": scale}


loguniform = continuous(
    "loguniform",
    FamilyParameter("a", lower=0.0),
    FamilyParameter("b", lower=0.0),
    support=lambda a, b, loc, scale: (loc + scale * a, loc + scale * b),
    constraint=lambda a, b, loc, scale: a < b,
    log_density=logpdf,
    logcdf=lambda x, a, b, loc, scale: _log_tail(x - loc, a, b, scale, False),
    logsf=lambda x, a, b, loc, scale: _log_tail(x - loc, a, b, scale, True),
    standard_ppf=lambda q, a, b: _quantile(q, a, b),
    standard_isf=lambda q, a, b: _quantile(q, b, a),
    moments=moments,
    start=start,
    default_fixed={"loc": 0.0, "scale": 1.0},
)
