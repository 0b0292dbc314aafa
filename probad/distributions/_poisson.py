"""The Poisson family: muᵏ exp(−mu)/k!. `poisson_log` takes the logarithm of mu."""

import math
from typing import Any

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Shape, discrete
from probad.distributions._shared.count_density import log_poisson_mass, log_poisson_mass_by_log
from probad.distributions._shared.counts import MEAN, SERIES_RATIO, log_tail_series, positive_mean
from probad.special._beta_prime_cdf import log_beta_prime_cdf
from probad.special._core import jitable
from probad.special._elementary import exp, log1mexp


@jitable
def logcdf(k: float, mu: float) -> float:
    return log_beta_prime_cdf(math.inf, k + 1.0, 1.0, mu)


@jitable
def logsf(k: float, mu: float) -> float:
    return log_beta_prime_cdf(k + 1.0, math.inf, mu, 1.0)


def draw(rng: np.random.Generator, shape: Shape, mu: Floats) -> Any:
    return rng.poisson(mu, shape)


@jitable
def _series_logsf(k: float, log_mu: float) -> float:
    mu = exp(log_mu)
    rest = log_tail_series(mu / (k + 2.0), mu / (k + 3.0), mu / (k + 4.0))
    return log_poisson_mass_by_log(k + 1.0, log_mu) + rest


def logcdf_by_log(k: float, log_mu: float) -> float:
    mu = exp(log_mu)
    return log1mexp(_series_logsf(k, log_mu)) if mu < SERIES_RATIO * (k + 1.0) else logcdf(k, mu)


def logsf_by_log(k: float, log_mu: float) -> float:
    mu = exp(log_mu)
    return _series_logsf(k, log_mu) if mu < SERIES_RATIO * (k + 1.0) else logsf(k, mu)


poisson = discrete(
    "poisson",
    MEAN,
    log_density=lambda k, mu: log_poisson_mass(k, mu),
    logcdf=logcdf,
    logsf=logsf,
    moments=lambda mu: (mu, mu),
    start=lambda sample, fixed: {"mu": positive_mean(sample)},
    draw=draw,
)

poisson_log = discrete(
    "poisson_log",
    FamilyParameter("log_mu", closed=(-math.inf,)),
    log_density=lambda k, log_mu: log_poisson_mass_by_log(k, log_mu),
    logcdf=logcdf_by_log,
    logsf=logsf_by_log,
    moments=lambda log_mu: (np.exp(log_mu), np.exp(log_mu)),
    start=lambda sample, fixed: {"log_mu": np.log(positive_mean(sample))},
    draw=lambda rng, shape, log_mu: draw(rng, shape, np.exp(log_mu)),
)
