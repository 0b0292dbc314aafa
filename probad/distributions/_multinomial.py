"""The multinomial family: n! Π pᵢ^xᵢ/xᵢ!, for counts x that sum to n."""

import math
from typing import Any

import numpy as np

from probad.distributions._core import Floats, GUFunc, Shape, VectorFamily
from probad.distributions._shared.count_density import log_poisson_mass
from probad.distributions._shared.simplex import excess_over_one, is_on_simplex
from probad.special._core import jitable


def _log_mass(x: Floats, n: float, p: Floats) -> float:
    """Compute it as independent Poisson counts given their sum, so that nothing large cancels."""
    if len(x) != len(p):
        raise ValueError("multinomial: x and p must have the same length")
    trials = n + 0.0
    if not (0.0 <= trials < math.inf and np.floor(trials) == trials and is_on_simplex(p)):
        return math.nan
    value, total, are_counts = 0.0 - log_poisson_mass(trials, trials), 0.0, True
    for i in range(len(x)):
        count = x[i] + 0.0
        total, are_counts = total + count, are_counts & (count >= 0.0) & (np.floor(count) == count)
        value += log_poisson_mass(count, trials * p[i])
    if not (are_counts and total == trials):
        return math.nan if np.isnan(x * 1.0).any() else -math.inf
    return value + trials * excess_over_one(p)


_rows = GUFunc("multinomial", _log_mass, x=1, n=0, p=1)


@jitable
def logpmf(x: Any, n: Any, p: Any) -> Any:
    return _rows(x, n, p)


@jitable
def pmf(x: Any, n: Any, p: Any) -> Any:
    return np.exp(_rows(x, n, p))


def draw(rng: np.random.Generator, shape: Shape, n: Floats, p: Floats) -> Any:
    return rng.multinomial(n.astype(np.int64), p / p.sum(axis=-1, keepdims=True), shape)


multinomial = VectorFamily(
    "multinomial",
    {"logpmf": logpmf, "pmf": pmf},
    _rows,
    draw=draw,
    likelihood="""
    @pb.likelihood(p=pb.simplex("x.1"))
    def row(x, p):
        return d.multinomial.logpmf(x, x.sum(), p)""",
)
