"""The normal family: exp(−z²/2)/(√(2π) scale), with z = (x − loc)/scale."""

import math
from collections.abc import Mapping
from typing import Any

from probad.distributions._family import Family
from probad.distributions._parameters import LOC, SCALE, domain_of, inside
from probad.distributions._sample import Floats, Sample
from probad.special._elementwise import Elementwise
from probad.special._exponential import exp, log
from probad.special._gamma import LOG_SQRT_2PI

PARAMETERS = (LOC, SCALE)
DOMAIN = domain_of(PARAMETERS)


def support(loc: Floats, scale: Floats) -> tuple[Any, Any]:
    return -math.inf, math.inf


@Elementwise
def logpdf(x: float, loc: float = 0.0, scale: float = 1.0) -> float:
    if not inside(DOMAIN, (loc, scale)):
        return math.nan
    z = (x - loc) / scale
    return -0.5 * z * z - (log(scale) + LOG_SQRT_2PI)


@Elementwise
def pdf(x: float, loc: float = 0.0, scale: float = 1.0) -> float:
    return exp(logpdf(x, loc, scale))


def start(sample: Sample, fixed: Mapping[str, float]) -> dict[str, float]:
    """The mean, and the root mean square distance from `loc`."""
    loc = fixed.get("loc", sample.mean(sample.values))
    if "loc" not in fixed or sample.lowest == sample.highest == loc:
        return {"loc": loc, "scale": sample.spread()}
    return {"loc": loc, "scale": sample.root_mean_square(sample.values - loc)}


norm = Family("norm", PARAMETERS, support=support, methods=(logpdf, pdf), start=start)
