"""Vectors whose entries should sum to 1."""

from probad.distributions._core.sample import Floats
from probad.special._core.elementwise import jitable
from probad.special._core.implicit import held

# How far from 1 a sum may be. Values that have been through float32 pass.
SUM_TOLERANCE = 1e-6
_ROUNDING = 2.0**-51


@jitable
def are_chances(p: Floats) -> bool:
    total, is_none_negative = 0.0, True
    for j in range(len(p)):
        total, is_none_negative = total + p[j], is_none_negative & (p[j] >= 0.0)
    return is_none_negative & (abs(total - 1.0) <= SUM_TOLERANCE)


@jitable
def excess_over_one(p: Floats) -> float:
    """Σ p − 1, with its slopes. Mere rounding counts as 0, as a huge count would magnify it."""
    total = 0.0
    for j in range(len(p)):
        total += p[j]
    return total - (held(total) if abs(total - 1.0) <= _ROUNDING * len(p) else 1.0)
