"""The lognormal family: exp(−log(y/scale)²/(2s²))/(√(2π) s y), with y = x − loc > 0.

log(y) is normal, with mean log(scale) and standard deviation s.
"""

import math
from collections.abc import Mapping
from typing import Any

from probad.distributions._family import Family
from probad.distributions._parameters import LOC, SCALE, FamilyParameter, domain_of, inside
from probad.distributions._sample import Floats, Sample
from probad.special._elementwise import Elementwise
from probad.special._exponential import exp, log
from probad.special._gamma import LOG_SQRT_2PI
from probad.special._logarithms import log_ratio

PARAMETERS = (FamilyParameter("s", lower=0.0), LOC, SCALE)
DOMAIN = domain_of(PARAMETERS)


def support(s: Floats, loc: Floats, scale: Floats) -> tuple[Any, Any]:
    return loc, math.inf


@Elementwise
def logpdf(x: float, s: float, loc: float = 0.0, scale: float = 1.0) -> float:
    if not inside(DOMAIN, (s, loc, scale)):
        return math.nan
    y = x - loc
    if y <= 0.0 or y == math.inf:
        return -math.inf
    log_z = log_ratio(y, scale)
    normal = log_z / s
    return -0.5 * normal * normal - log_z - (log(scale) + log(s) + LOG_SQRT_2PI)


@Elementwise
def pdf(x: float, s: float, loc: float = 0.0, scale: float = 1.0) -> float:
    return exp(logpdf(x, s, loc, scale))


def start(sample: Sample, fixed: Mapping[str, float]) -> dict[str, float]:
    """The mean and deviation of the logarithms."""
    loc, y = sample.above_edge(fixed)
    scale = fixed.get("scale", y.geometric_mean())
    return {"s": y.root_mean_square(y.logs_over(scale)) or 1.0, "loc": loc, "scale": scale}


lognorm = Family(
    "lognorm", PARAMETERS, held={"loc": 0.0}, support=support, methods=(logpdf, pdf), start=start
)
