"""The Gumbel family of maxima: exp(−z − exp(−z))/scale, with z = (x − loc)/scale.

It is the reflection of `gumbel_l`.
"""

import probad.distributions._gumbel_l as reflected
from probad.distributions._core.define import define
from probad.distributions._core.parameters import LOC, SCALE
from probad.distributions._core.sample import Floats, Params, Sample


def logpdf(x: float, loc: float, scale: float) -> float:
    return reflected.logpdf(-x, -loc, scale)


def logcdf(x: float, loc: float, scale: float) -> float:
    return reflected.logsf(-x, -loc, scale)


def logsf(x: float, loc: float, scale: float) -> float:
    return reflected.logcdf(-x, -loc, scale)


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


gumbel_r = define(
    "gumbel_r",
    (LOC, SCALE),
    log_density=logpdf,
    logcdf=logcdf,
    logsf=logsf,
    quantiles=(ppf, isf),
    moments=moments,
    start=start,
)
