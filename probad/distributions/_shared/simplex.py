"""Checks that a vector of probabilities sums to 1."""

from probad.distributions._core import Floats
from probad.special._core import jitable, stop_gradient

# How far from 1 a sum may be. Values that have been through float32 pass.
SUM_TOLERANCE = 1e-6
_ROUNDING = 2.0**-51


@jitable
def is_on_simplex(p: Floats) -> bool:
    total, is_none_negative = 0.0, True
    for j in range(len(p)):
        total, is_none_negative = total + p[j], is_none_negative & (p[j] >= 0.0)
    return is_none_negative & (abs(total - 1.0) <= SUM_TOLERANCE)


@jitable
def excess_over_one(p: Floats) -> float:
    """Return Σ p − 1 with its derivatives. Rounding error gives 0, as a huge count magnifies it."""
    total = 0.0
    for j in range(len(p)):
        total += p[j]
    return total - (stop_gradient(total) if abs(total - 1.0) <= _ROUNDING * len(p) else 1.0)
