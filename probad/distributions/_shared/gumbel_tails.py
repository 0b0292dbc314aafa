"""The two tails exp(−eʰ) and 1 − exp(−eʰ) of the Gumbel distribution of minima.

They take h, not t = eʰ, so that they and their derivatives hold where t overflows or underflows.
"""

import math

from probad.special._core import Primitive, multiply_add, polynomial, select
from probad.special._core.coefficients import BERNOULLI
from probad.special._elementary import exp, expm1, log, log1p

# Below this h, 1 − exp(−t) rounds to t.
_LINEAR_BELOW = -40.0


@Primitive
def gumbel_l_sf(h: float) -> float:
    """Return exp(−eʰ)."""
    return exp(-exp(h))


@Primitive
def gumbel_l_cdf(h: float) -> float:
    """Return 1 − exp(−eʰ)."""
    return -expm1(-exp(h))


@Primitive
def gumbel_l_logcdf(h: float) -> float:
    """Return log(1 − exp(−eʰ))."""
    sf = gumbel_l_sf(h)
    result = select(sf < 0.5, log1p(-sf), log(gumbel_l_cdf(h)))
    return select(h < _LINEAR_BELOW, h, result)


@Primitive
def _reversed_hazard(h: float) -> float:
    """Return the reversed hazard t/(eᵗ − 1), the derivative of the log-cdf."""
    t = exp(h)
    ratio = t * gumbel_l_sf(h) / gumbel_l_cdf(h)
    return select(h < _LINEAR_BELOW, 1.0, select(t == math.inf, 0.0, ratio))


@Primitive
def _reversed_hazard_decay(h: float) -> float:
    """Return t/(1 − e⁻ᵗ) − 1, minus the derivative of the logarithm of the reversed hazard."""
    t = exp(h)
    series = t * multiply_add(t, polynomial(t * t, BERNOULLI), 0.5)
    return select(t < 1.0, series, t / gumbel_l_cdf(h) - 1.0)


gumbel_l_sf.differentiate(lambda h: -exp(h) * gumbel_l_sf(h))
gumbel_l_cdf.differentiate(lambda h: exp(h) * gumbel_l_sf(h))
gumbel_l_logcdf.differentiate(lambda h: _reversed_hazard(h))
_reversed_hazard.differentiate(lambda h: -_reversed_hazard(h) * _reversed_hazard_decay(h))
_reversed_hazard_decay.differentiate(
    lambda h: exp(h) - _reversed_hazard(h) * _reversed_hazard_decay(h)
)
