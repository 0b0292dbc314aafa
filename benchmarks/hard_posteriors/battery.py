"""The hard posteriors, in two halves. Tune the sampler on the first, and judge it on the second."""

import numpy as np

from benchmarks.hard_posteriors import shapes
from benchmarks.hard_posteriors.case import LEVELS, entry
from benchmarks.hard_posteriors.hierarchical import (
    crossed_effects,
    group_means,
    horseshoe,
    random_intercepts,
    varying_slopes,
)
from benchmarks.hard_posteriors.time_series import local_level, stochastic_volatility

TUNING = {
    "8 noisy means": group_means(8, 2.0, seed=1),
    "30 precise means": group_means(30, 0.2, seed=2),
    "3 means": group_means(3, 0.7, seed=3),
    "12 noisy means, centred": group_means(12, 1.5, centred=True, seed=4),
    "slopes, 12 × 20": varying_slopes(12, 20, 0.5, seed=5),
    "crossed, 10 × 6": crossed_effects(10, 6, seed=6),
    "binomial intercepts": random_intercepts(20, 12, seed=7),
    "volatility, 300 states": stochastic_volatility(300, seed=8),
    "funnel, width 1.5": shapes.funnel(5, 1.5),
    "banana": shapes.banana(1, 1.0),
    "half-Cauchy": shapes.half_cauchy(5),
    "multivariate t": shapes.multivariate_t(20, 4.0),
    "exponential": shapes.gamma(1, 1.0),
    "line through 6 points": shapes.line(6, seed=9),
    "line at 3e8": shapes.line(150, level=3e8, noise=6e7, seed=10),
    "units over 12 decades": shapes.mixed_units(7, 12),
    "overlapping modes": shapes.two_modes(1, 0.3, 0.8),
    "5 precise means": group_means(5, 0.15, seed=12),
    "slopes, 6 × 40": varying_slopes(6, 40, -0.3, seed=15),
    "separate modes": shapes.two_modes(2, 0.4, 0.15),
    "t with 1.5 degrees": shapes.independent_t(4, 1.5),
    "separated logistic": shapes.separated_logistic(),
    "crossed, 24 × 4": crossed_effects(24, 4, seed=16),
}

HELD_OUT = {
    "200 means": group_means(200, 1.0, seed=11),
    "6 precise means": group_means(6, 0.25, seed=23),
    "8 noisy means, centred": group_means(8, 2.0, centred=True, seed=13),
    "slopes, 30 × 6": varying_slopes(30, 6, 0.8, seed=14),
    "slopes, 8 × 50": varying_slopes(8, 50, -0.5, seed=24),
    "crossed, 16 × 5": crossed_effects(16, 5, seed=30),
    "Poisson intercepts": random_intercepts(40, 8, counts=True, seed=17),
    "horseshoe": horseshoe(20, seed=18),
    "volatility, 1,000 states": stochastic_volatility(1000, seed=19),
    "local level": local_level(100, seed=20),
    "funnel, width 3": shapes.funnel(9, 3.0),
    "banana in 5 dimensions": shapes.banana(4, 1.5),
    "no events in one arm": shapes.no_events(),
    "collinear, Cauchy prior": shapes.collinear(),
    "line through 4 points": shapes.line(4, x_range=(0, 3), seed=25),
    "gamma of shape 0.2": shapes.gamma(10, 0.2),
    "line at 1e-9, by year": shapes.line(
        40, x_range=(1990, 2020), level=1e-9, noise=1e-10, seed=21
    ),
    "line at 1e12": shapes.line(60, x_range=(1e4, 1e6), level=1e12, noise=1e9, seed=22),
    "modes in 3 dimensions": shapes.two_modes(3, 0.5, 1.0),
    "distant modes": shapes.two_modes(2, 0.7, 0.05),
}


def tail_errors(runs, quantiles):
    """Return the error of each tail's share of the draws, in Monte Carlo standard errors.

    The errors come from the spread between all the runs' chains, and so need no estimate of the
    autocorrelation. They are never less than those of independent draws.
    """
    errors = {}
    for name, points in quantiles.items():
        draws = np.concatenate([entry(run, name) for run in runs])
        shares = (draws[..., None] < points).mean(axis=1)
        variance = np.maximum(shares.var(axis=0, ddof=1), LEVELS * (1 - LEVELS) / draws.shape[1])
        errors[name] = (shares.mean(axis=0) - LEVELS) / np.sqrt(variance / len(draws))
    return errors
