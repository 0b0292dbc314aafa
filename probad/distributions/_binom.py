"""The binomial family: C(n, k) pᵏ (1 − p)ⁿ⁻ᵏ. `binom_logit` takes the logit of p."""

from typing import Any

import numpy as np

from probad.distributions._core import Floats, Shape, discrete
from probad.distributions._shared.count_density import log_binomial_mass, log_binomial_mass_by_logit
from probad.distributions._shared.counts import (
    LOGIT,
    PROBABILITY,
    SERIES_RATIO,
    TRIALS,
    log_tail_series,
    odds_to_p,
    success_odds,
)
from probad.special._beta_prime_cdf import log_beta_prime_cdf
from probad.special._core import jitable
from probad.special._elementary import exp, expit, log1mexp


def support(n: float, p: float) -> tuple[float, float]:
    return 0.0, n


def draw(rng: np.random.Generator, shape: Shape, n: Floats, p: Floats) -> Any:
    return rng.binomial(np.asarray(n, np.int64), p, shape)


@jitable
def _series_at_least(k: float, m: float, logit_p: float) -> float:
    odds = exp(logit_p)
    ratios = m / (k + 1.0) * odds, (m - 1.0) / (k + 2.0) * odds, (m - 2.0) / (k + 3.0) * odds
    return log_binomial_mass_by_logit(k, m, logit_p) + log_tail_series(*ratios)


@jitable
def _log_at_least(k: float, m: float, logit_p: float) -> float:
    """Return the log-probability of k ≥ 1 successes or more in k + m trials."""
    odds = exp(logit_p)
    if (m + 1.0) * odds < SERIES_RATIO * k:
        return _series_at_least(k, m, logit_p)
    if k < SERIES_RATIO * (m + 1.0) * odds:
        return log1mexp(_series_at_least(m + 1.0, k - 1.0, -logit_p))
    return log_beta_prime_cdf(k, m + 1.0, odds, 1.0)


def moments_by_logit(n: Floats, logit_p: Floats) -> tuple[Floats, Floats]:
    return n * expit(logit_p), n * expit(logit_p) * expit(-logit_p)


def draw_by_logit(rng: np.random.Generator, shape: Shape, n: Floats, logit_p: Floats) -> Any:
    rarer = draw(rng, shape, n, expit(-np.abs(logit_p)))  # a probability near 1 would be rounded
    return np.where(logit_p > 0, np.asarray(n, np.int64) - rarer, rarer)


binom = discrete(
    "binom",
    TRIALS,
    PROBABILITY,
    support=support,
    log_density=lambda k, n, p: log_binomial_mass(k, n - k, p),
    logcdf=lambda k, n, p: log_beta_prime_cdf(n - k, k + 1.0, 1.0 - p, p),
    logsf=lambda k, n, p: log_beta_prime_cdf(k + 1.0, n - k, p, 1.0 - p),
    moments=lambda n, p: (n * p, n * p * (1 - p)),
    start=lambda sample, fixed: {"p": odds_to_p(success_odds(sample, fixed["n"]))},
    draw=draw,
)

binom_logit = discrete(
    "binom_logit",
    TRIALS,
    LOGIT,
    support=support,
    log_density=lambda k, n, logit_p: log_binomial_mass_by_logit(k, n - k, logit_p),
    logcdf=lambda k, n, logit_p: _log_at_least(n - k, k, -logit_p),
    logsf=lambda k, n, logit_p: _log_at_least(k + 1.0, n - k - 1.0, logit_p),
    moments=moments_by_logit,
    start=lambda sample, fixed: {"logit_p": np.log(success_odds(sample, fixed["n"]))},
    draw=draw_by_logit,
)
