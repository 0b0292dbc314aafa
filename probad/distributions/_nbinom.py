"""The negative binomial family: gamma(n + k)/(k! gamma(n)) pⁿ (1 − p)ᵏ.

`nbinom_mean` has the mean mu and the variance mu + alpha mu²: n = 1/alpha, p = 1/(1 + alpha mu).
"""

from typing import Any

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Params, Sample, Shape, discrete
from probad.distributions._nbinom_mean_density import log_nbinom_mean_mass
from probad.distributions._nbinom_mean_tail import log_nbinom_mean_tail
from probad.distributions._shared.count_density import log_nbinom_mass
from probad.distributions._shared.counts import (
    MEAN,
    MIN_OVERDISPERSION,
    POSITIVE_PROBABILITY,
    odds_to_p,
    positive_mean,
)
from probad.special._beta_prime_cdf import log_beta_prime_cdf

# A gamma variate of this shape equals its mean to rounding error.
_CONSTANT_SHAPE = 1e40


def start_by_mean(sample: Sample, fixed: Params) -> dict[str, float]:
    """Estimate by the method of moments."""
    mu = fixed.get("mu") or positive_mean(sample)
    excess = sample.root_mean_square(sample.values - mu) ** 2 / mu - 1
    return {"mu": mu, "alpha": max(excess, MIN_OVERDISPERSION) / mu}


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    mu, alpha = start_by_mean(sample, {}).values()
    p = fixed.get("p", 1.0)
    n = fixed.get("n", mu * p / (1 - p) if p < 1 else 1 / alpha)
    return {"n": n, "p": odds_to_p(n / mu)}


def draw_by_mean(rng: np.random.Generator, shape: Shape, mu: Floats, alpha: Floats) -> Any:
    n = 1 / np.maximum(alpha, 1 / _CONSTANT_SHAPE)
    return rng.poisson(mu * rng.gamma(n, 1 / n, shape))


nbinom = discrete(
    "nbinom",
    FamilyParameter("n", lower=0.0, limit="the Poisson family"),
    POSITIVE_PROBABILITY,
    log_density=lambda k, n, p: log_nbinom_mass(k, n, p),
    logcdf=lambda k, n, p: log_beta_prime_cdf(n, k + 1.0, p, 1.0 - p),
    logsf=lambda k, n, p: log_beta_prime_cdf(k + 1.0, n, 1.0 - p, p),
    moments=lambda n, p: (n * (1 - p) / p, n * (1 - p) / p / p),
    start=start,
    draw=lambda rng, shape, n, p: rng.negative_binomial(n, p, shape),
)

nbinom_mean = discrete(
    "nbinom_mean",
    MEAN,
    FamilyParameter("alpha", lower=0.0, closed=(0.0,)),
    log_density=lambda k, mu, alpha: log_nbinom_mean_mass(k, mu, alpha),
    logcdf=lambda k, mu, alpha: log_nbinom_mean_tail(k, mu, alpha, False),
    logsf=lambda k, mu, alpha: log_nbinom_mean_tail(k, mu, alpha, True),
    moments=lambda mu, alpha: (mu, mu * (1 + alpha * mu)),
    start=start_by_mean,
    draw=draw_by_mean,
)
