"""The Gumbel family of maxima: exp(−z − exp(−z))/scale, with z = (x − loc)/scale.

It is the reflection of `gumbel_l`.
"""

import probad.distributions._gumbel_l as reflected
from probad.distributions._core import Floats, Params, Sample, continuous


def ppf(q: float, loc: float, scale: float) -> float:
    return -reflected.isf(q, -loc, scale)


def isf(q: float, loc: float, scale: float) -> float:
    return -reflected.ppf(q, -loc, scale)


def moments(loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    mean, variance = reflected.moments(-loc, scale)
    return -mean, variance


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    known = {name: -value if name == "loc" else value for name, value in fixed.items()}
    found = reflected.start(Sample(-sample.values[::-1], sample.weights[::-1]), known)
    return {"loc": -found["loc"], "scale": found["scale"]}


gumbel_r = continuous(
    "gumbel_r",
    log_density=lambda x, loc, scale: reflected.logpdf(-x, -loc, scale),
    logcdf=lambda x, loc, scale: reflected.logsf(-x, -loc, scale),
    logsf=lambda x, loc, scale: reflected.logcdf(-x, -loc, scale),
    quantiles=(ppf, isf),
    moments=moments,
    start=start,
)
