"""The gamma family: zᵃ⁻¹ exp(−z)/(gamma(a) scale), with z = (x − loc)/scale ≥ 0."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from probad.distributions._family import Family
from probad.distributions._parameters import LOC, SCALE, FamilyParameter, domain_of, inside
from probad.distributions._sample import Floats, Sample
from probad.special._elementwise import Elementwise
from probad.special._exponential import exp
from probad.special._gamma_density import log_gamma_density

PARAMETERS = (FamilyParameter("a", lower=0.0), LOC, SCALE)
DOMAIN = domain_of(PARAMETERS)


def support(a: Floats, loc: Floats, scale: Floats) -> tuple[Any, Any]:
    return loc, math.inf


@Elementwise
def logpdf(x: float, a: float, loc: float = 0.0, scale: float = 1.0) -> float:
    if not inside(DOMAIN, (a, loc, scale)):
        return math.nan
    y = x - loc
    if y < 0.0 or y == math.inf:
        return -math.inf
    return log_gamma_density(y, a, scale)


@Elementwise
def pdf(x: float, a: float, loc: float = 0.0, scale: float = 1.0) -> float:
    return exp(logpdf(x, a, loc, scale))


def start(sample: Sample, fixed: Mapping[str, float]) -> dict[str, float]:
    """Approximate roots of the likelihood equations."""
    loc, y = sample.above_edge(fixed)
    mean = y.mean(y.values)
    if "a" in fixed:
        a = fixed["a"]
    elif "scale" in fixed:
        # digamma(a) is near log(a − 1/2) for large a, and near −1/a − γ for small a.
        target = y.mean(y.logs_over(fixed["scale"]))
        a = np.exp(target) + 0.5 if target > -2.22 else -1 / (target + np.euler_gamma)
    else:
        # log(a) − digamma(a) = gap, and the left side is near (3a + 1)/(a (6a + 1)).
        logs = y.logs_over(mean)
        gap = y.mean(np.expm1(logs) - logs)
        a = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap) if gap > 0 else 1.0
    return {"a": a, "loc": loc, "scale": mean / a}


gamma = Family(
    "gamma", PARAMETERS, held={"loc": 0.0}, support=support, methods=(logpdf, pdf), start=start
)
