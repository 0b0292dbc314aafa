"""The geometric family, of the number of trials up to the first success: p (1 − p)ᵏ⁻¹, k ≥ 1."""

import math

from probad.distributions._core import discrete
from probad.distributions._shared.counts import POSITIVE_PROBABILITY, odds_to_p, positive_mean
from probad.special._core import stop_gradient
from probad.special._elementary import log, log1mexp, log1p, pow, xlog1py


def logcdf(k: float, p: float) -> float:
    if p > 0.5:  # a power has finite derivatives at p = 1, and its logarithm does not
        return log1p(-pow(1.0 - p, stop_gradient(k)))
    return log1mexp(k * log1p(-p))


geom = discrete(
    "geom",
    POSITIVE_PROBABILITY,
    support=lambda p: (1.0, math.inf),
    log_density=lambda k, p: xlog1py(stop_gradient(k) - 1.0, -p) + log(p),
    logcdf=logcdf,
    logsf=lambda k, p: k * log1p(-p),
    moments=lambda p: (1 / p, (1 - p) / p / p),
    start=lambda sample, fixed: {"p": odds_to_p(1 / positive_mean(sample, lowest=1.0))},
    draw=lambda rng, shape, p: rng.geometric(p, shape),
)
