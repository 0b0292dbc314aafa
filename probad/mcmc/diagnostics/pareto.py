"""The Pareto k diagnostic, which measures how heavy the tail of importance ratios is."""

import math

import numpy as np

from probad._typing import Array

# From this relative effective sample size on, the ratios are nearly equal.
_NEAR_UNIFORM = 0.9
# The estimate is shrunk as if there were this many more points from a tail of shape 1/2.
_PRIOR_POINTS = 10


def normalised(log_ratios: Array) -> Array:
    """Return weights that sum to 1. At least one log-ratio must be finite."""
    ratios = np.exp(log_ratios - log_ratios.max())
    return ratios / ratios.sum()


def relative_ess(weights: Array) -> float:
    """Return the effective sample size of normalised weights, as a fraction of their number."""
    return float(1 / (weights @ weights) / weights.size)


def pareto_k(log_ratios: Array) -> float:
    """Return the shape of a generalised Pareto fit to the largest ratios, as in PSIS.

    That shape ignores the ratios' spread, so it would find a tail in their rounding
    errors. Where they hardly differ, Hill's estimate is given, which tends to 0 with their spread.
    """
    count = math.ceil(min(log_ratios.size / 5, 3 * math.sqrt(log_ratios.size)))
    largest = np.sort(log_ratios)[-count - 1 :]
    if not np.isfinite(largest).all():
        return math.inf
    ratios = np.exp(largest - largest[-1])
    excesses = ratios[1:] - ratios[0]
    # Ties with the threshold, or a tail so steep that it underflows, leave nothing to fit.
    if relative_ess(normalised(log_ratios)) >= _NEAR_UNIFORM or _quartile(excesses) < 1e-300:
        return float(np.mean(largest[1:] - largest[0]))
    return (count * _shape(excesses) + 0.5 * _PRIOR_POINTS) / (count + _PRIOR_POINTS)


def _shape(excesses: Array) -> float:
    """Estimate the shape from the posterior mean of shape / scale (Zhang and Stephens 2009)."""
    size = 30 + math.isqrt(excesses.size)
    steps = np.sqrt(size / (np.arange(size) + 0.5)) - 1
    grid = steps / (3 * _quartile(excesses)) - 1 / excesses[-1]
    shapes = np.log1p(grid[:, None] * excesses).mean(axis=1)
    profile = excesses.size * (np.log(grid / shapes) - shapes - 1)
    return float(np.log1p((normalised(profile) @ grid) * excesses).mean())


def _quartile(ordered: Array) -> float:
    return float(ordered[int(ordered.size / 4 + 0.5) - 1])
