"""The inverse gamma family: exp(−1/z)/(zᵃ⁺¹ gamma(a) scale), with z = (x − loc)/scale > 0.

1/z has the standard gamma distribution.
"""

import math

import numpy as np

from probad.distributions._core import (
    FamilyParameter,
    Floats,
    Params,
    Sample,
    Shape,
    continuous,
    where,
)
from probad.distributions._gamma import start as gamma_start
from probad.distributions._shared.gamma_density import log_gamma_density
from probad.special._beta_prime_cdf import log_beta_prime_cdf
from probad.special._elementary import log


def logpdf(x: float, a: float, loc: float, scale: float) -> float:
    if x == loc:
        return -math.inf
    return log_gamma_density(scale, a + 1.0, x - loc) + log(a)  # with value and scale exchanged


def moments(a: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    distance = where(a > 1, scale / (a - 1), math.inf)
    return loc + distance, where(a > 2, distance**2 / (a - 2), math.inf)


def draw(rng: np.random.Generator, shape: Shape, a: Floats, loc: Floats, scale: Floats) -> Floats:
    with np.errstate(divide="ignore", over="ignore"):  # a tiny shape may overflow
        return loc + scale / rng.standard_gamma(a, shape)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the gamma family's start for the reciprocals."""
    loc, y = sample.excess_over_loc(fixed)
    known = {**fixed, "loc": 0.0}
    if "scale" in fixed:
        known["scale"] = 1 / fixed["scale"]
    found = gamma_start(Sample(1 / y.values[::-1], y.weights[::-1]), known)
    return {"a": found["a"], "loc": loc, "scale": 1 / found["scale"]}


invgamma = continuous(
    "invgamma",
    FamilyParameter("a", lower=0.0),
    above_loc=True,
    log_density=logpdf,
    logcdf=lambda x, a, loc, scale: log_beta_prime_cdf(math.inf, a, x - loc, scale),
    logsf=lambda x, a, loc, scale: log_beta_prime_cdf(a, math.inf, scale, x - loc),
    moments=moments,
    start=start,
    draw=draw,
)
