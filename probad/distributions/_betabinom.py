"""The beta-binomial family: C(n, k) B(k + a, n − k + b)/B(a, b)."""

from typing import Any

import numpy as np

from probad.distributions._betabinom_density import log_betabinom_mass
from probad.distributions._betabinom_tail import log_betabinom_cdf
from probad.distributions._core import FamilyParameter, Floats, Params, Sample, Shape, discrete
from probad.distributions._shared.counts import MIN_OVERDISPERSION, TRIALS, success_odds

_HIGHEST_CORRELATION = 0.9


def moments(n: Floats, a: Floats, b: Floats) -> tuple[Floats, Floats]:
    mean = n * (a / (a + b))
    return mean, mean * (b / (a + b)) * ((a + b + n) / (a + b + 1))


def draw(rng: np.random.Generator, shape: Shape, n: Floats, a: Floats, b: Floats) -> Any:
    return rng.binomial(np.asarray(n, np.int64), rng.beta(a, b, shape))


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Estimate by the method of moments: two trials of one row have correlation 1/(a + b + 1)."""
    n = fixed["n"]
    odds = success_odds(sample, n)
    if "a" in fixed or "b" in fixed:
        b = fixed["b"] if "b" in fixed else fixed["a"] / odds
        return {"a": odds * b, "b": b}
    variance = sample.root_mean_square(sample.values - sample.mean(sample.values)) ** 2
    excess = variance * (1 + odds) ** 2 / (max(n, 1) * odds) - 1
    correlation = min(max(excess, MIN_OVERDISPERSION) / max(n - 1, 1), _HIGHEST_CORRELATION)
    b = (1 / correlation - 1) / (1 + odds)
    return {"a": odds * b, "b": b}


betabinom = discrete(
    "betabinom",
    TRIALS,
    FamilyParameter("a", lower=0.0, limit="binom"),
    FamilyParameter("b", lower=0.0),
    support=lambda n, a, b: (0.0, n),
    log_density=lambda k, n, a, b: log_betabinom_mass(k, n - k, a, b),
    logcdf=lambda k, n, a, b: log_betabinom_cdf(k, n - k, a, b),
    logsf=lambda k, n, a, b: log_betabinom_cdf(n - k - 1.0, k + 1.0, b, a),
    moments=moments,
    start=start,
    draw=draw,
)
