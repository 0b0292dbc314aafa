"""The mean and variance of a family that has no formulas for them."""

import math
from typing import Any

import numpy as np

from probad.distributions._core.family import Family, Frozen

_DEEPEST = 690.0  # minus the logarithm of the last tail probability that is looked at
_BREAKS = (3.0, 10.0, 40.0, 160.0)
_NEGLIGIBLE = 1e-10
_MOST_TERMS = 1e7


def numerical_moments(family: Family, *params: Any) -> tuple[Any, Any]:
    parameters = family._definition.parameters
    signature = ",".join("(k)" if p.length else "()" for p in parameters) + "->(),()"
    return np.vectorize(lambda *one: _moments(family(*one)), [float] * 2, signature=signature)(
        *params
    )


def _moments(frozen: Frozen) -> tuple[float, float]:
    median = frozen.ppf(0.5)
    if math.isnan(median):
        return math.nan, math.nan
    if frozen._family._definition.formulas.is_discrete:
        first, last = frozen.ppf(1e-300), frozen.isf(1e-300)
        if last - first < _MOST_TERMS:
            counts = np.arange(first, last + 1)
            chances = frozen.pmf(counts)
            mean = chances @ counts
            return mean, chances @ (counts - mean) ** 2
    mean = median + _expected_power(frozen, median, 1)
    return mean, _expected_power(frozen, mean, 2) if math.isfinite(mean) else math.inf


def _expected_power(frozen: Frozen, centre: float, power: int) -> float:
    """An integral over the logarithm of each tail's probability, which knows no units."""
    from scipy.integrate import quad

    def term(depth: float, quantile: Any) -> float:
        return ((quantile(math.exp(-depth)) - centre) * math.exp(-depth / power)) ** power

    total = 0.0
    for quantile in (frozen.ppf, frozen.isf):
        area = quad(
            term, math.log(2), _DEEPEST, (quantile,), True, 0, 1e-11, limit=200, points=_BREAKS
        )[0]
        last, earlier = term(_DEEPEST, quantile), term(_DEEPEST - 20, quantile)
        if not abs(last) <= _NEGLIGIBLE * abs(area) or math.isinf(last):
            # So heavy a tail is a power law by now, and the rest of the integral is known.
            rate = np.log(earlier / last) / 20
            area += last / rate if rate > 1e-9 else last * math.inf
        total += area
    return total
