"""The Bernoulli family: 1 with probability p, or else 0. `bernoulli_logit` takes logit(p)."""

from typing import Any

import numpy as np

from probad.distributions._core import Floats, Shape, discrete
from probad.distributions._shared.counts import LOGIT, PROBABILITY, odds_to_p, success_odds
from probad.special._elementary import expit, log, log1p, log_expit


def support(p: float) -> tuple[float, float]:
    return 0.0, 1.0


def draw(rng: np.random.Generator, shape: Shape, p: Floats) -> Any:
    return rng.random(shape) < p


bernoulli = discrete(
    "bernoulli",
    PROBABILITY,
    support=support,
    log_density=lambda k, p: log(p) if k == 1.0 else log1p(-p),
    logcdf=lambda k, p: log1p(-p),
    logsf=lambda k, p: log(p),
    moments=lambda p: (p, p * (1 - p)),
    start=lambda sample, fixed: {"p": odds_to_p(success_odds(sample, 1.0))},
    draw=draw,
)

bernoulli_logit = discrete(
    "bernoulli_logit",
    LOGIT,
    support=support,
    log_density=lambda k, logit_p: log_expit((2.0 * k - 1.0) * logit_p),
    logcdf=lambda k, logit_p: log_expit(-logit_p),
    logsf=lambda k, logit_p: log_expit(logit_p),
    moments=lambda logit_p: (expit(logit_p), expit(logit_p) * expit(-logit_p)),
    start=lambda sample, fixed: {"logit_p": np.log(success_odds(sample, 1.0))},
    draw=lambda rng, shape, logit_p: draw(rng, shape, expit(logit_p)),
)
