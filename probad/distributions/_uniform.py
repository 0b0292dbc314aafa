"""The uniform family: 1/scale, from loc to loc + scale."""

import numpy as np

from probad.distributions._core import Params, Sample, continuous
from probad.distributions._core.parameters import scaled_interval
from probad.special._core import jitable
from probad.special._elementary import log, log1p, log_ratio


@jitable
def _to_upper_end(x: float, loc: float, scale: float) -> float:
    """Return loc + scale − x, in the order that rounds the smaller number."""
    return (loc + scale) - x if abs(x) < x - loc else scale - (x - loc)


@jitable
def _log_fraction(part: float, rest: float, scale: float) -> float:
    return log_ratio(part, scale) if part < rest else log1p(-rest / scale)


def logcdf(x: float, loc: float, scale: float) -> float:
    return _log_fraction(x - loc, _to_upper_end(x, loc, scale), scale)


def logsf(x: float, loc: float, scale: float) -> float:
    return _log_fraction(_to_upper_end(x, loc, scale), x - loc, scale)


def ppf(q: float, loc: float, scale: float) -> float:
    return loc + scale * q


def isf(q: float, loc: float, scale: float) -> float:
    return (loc + scale) - scale * q if q < 0.5 else loc + scale * (1.0 - q)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the MLE: the shortest interval that covers the data, or one centred on them."""
    loc = fixed.get("loc", sample.lowest)
    width = sample.highest - loc
    if "scale" in fixed:
        centred = loc - max(fixed["scale"] - width, 0.0) / 2
        covers_data = centred + fixed["scale"] >= sample.highest
        return {"loc": centred if covers_data else loc, "scale": fixed["scale"]}
    if loc + width < sample.highest:
        width = np.nextafter(width, np.inf)
    return {"loc": loc, "scale": width if width > 0 else sample.spread()}


uniform = continuous(
    "uniform",
    support=scaled_interval,
    log_density=lambda x, loc, scale: -log(scale),
    logcdf=logcdf,
    logsf=logsf,
    quantiles=(ppf, isf),
    moments=lambda loc, scale: (loc + scale / 2, scale**2 / 12),
    start=start,
)
