"""The chi-squared family: zᵏ⁻¹ exp(−z/2)/(2ᵏ gamma(k) scale), with z = (x − loc)/scale ≥ 0.

k is df/2. It is the gamma family with the shape k and twice the scale.
"""

import math

import numpy as np

from probad.distributions._core.define import define
from probad.distributions._core.parameters import LOC, SCALE, FamilyParameter, above_loc
from probad.distributions._core.random import Shape
from probad.distributions._core.sample import Floats, Params, Sample
from probad.distributions._gamma import start as gamma_start
from probad.distributions._shared.gamma_density import log_gamma_density
from probad.special._beta_prime_cdf import log_beta_prime_cdf


def logpdf(x: float, df: float, loc: float, scale: float) -> float:
    return log_gamma_density(x - loc, 0.5 * df, 2.0 * scale)


def logcdf(x: float, df: float, loc: float, scale: float) -> float:
    return log_beta_prime_cdf(0.5 * df, math.inf, x - loc, 2.0 * scale)


def logsf(x: float, df: float, loc: float, scale: float) -> float:
    return log_beta_prime_cdf(math.inf, 0.5 * df, 2.0 * scale, x - loc)


def moments(df: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    return loc + df * scale, 2 * df * scale**2


def draw(rng: np.random.Generator, shape: Shape, df: Floats, loc: Floats, scale: Floats) -> Floats:
    return loc + scale * rng.chisquare(df, shape)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    as_gamma = {"df": ("a", 0.5), "loc": ("loc", 1.0), "scale": ("scale", 2.0)}
    known = {name: factor * fixed[own] for own, (name, factor) in as_gamma.items() if own in fixed}
    found = gamma_start(sample, known)
    return {own: found[name] / factor for own, (name, factor) in as_gamma.items()}


chi2 = define(
    "chi2",
    (FamilyParameter("df", lower=0.0), LOC, SCALE),
    support=above_loc,
    log_density=logpdf,
    logcdf=logcdf,
    logsf=logsf,
    moments=moments,
    start=start,
    draw=draw,
    default_fixed={"loc": 0.0},
)
