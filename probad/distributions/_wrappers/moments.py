"""The mean and variance by quadrature or summation, for a family with no formulas for them."""

import math
from typing import Any

import numpy as np

from probad.distributions._core.family import Family, Frozen

_CUTOFF = 690.0  # −log of the smallest tail probability in the integral
_BREAKS = (3.0, 10.0, 40.0, 160.0)
_NEGLIGIBLE = 1e-10
_MAX_TERMS = 1e7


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
        if last - first < _MAX_TERMS:
            counts = np.arange(first, last + 1)
            masses = frozen.pmf(counts)
            mean = masses @ counts
            return mean, masses @ (counts - mean) ** 2
    mean = median + _expected_power(frozen, median, 1)
    return mean, _expected_power(frozen, mean, 2) if math.isfinite(mean) else math.inf


def _expected_power(frozen: Frozen, centre: float, power: int) -> float:
    """Return E[(X − centre)^power], as an integral over each tail's log-probability."""
    from scipy.integrate import quad

    def term(t: float, quantile: Any) -> float:
        return ((quantile(math.exp(-t)) - centre) * math.exp(-t / power)) ** power

    total = 0.0
    for quantile in (frozen.ppf, frozen.isf):
        integral = quad(
            term, math.log(2), _CUTOFF, (quantile,), True, 0, 1e-11, limit=200, points=_BREAKS
        )[0]
        last, earlier = term(_CUTOFF, quantile), term(_CUTOFF - 20, quantile)
        if not abs(last) <= _NEGLIGIBLE * abs(integral) or math.isinf(last):
            # So heavy a tail follows a power law here, which gives the rest of the integral.
            rate = np.log(earlier / last) / 20
            integral += last / rate if rate > 1e-9 else last * math.inf
        total += integral
    return total
