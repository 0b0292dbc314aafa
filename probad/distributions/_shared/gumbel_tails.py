"""exp(−eʰ) and its complement: the two tails of every extreme-value family.

They take h, not t = eʰ, so that they and their derivatives outlast t's overflow and underflow.
"""

import math

from probad.special._core.coefficients import BERNOULLI
from probad.special._core.intrinsics import multiply_add, polynomial, select
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import exp, expm1, log, log1p

# Below this h, 1 − exp(−t) rounds to t.
_LINEAR_BELOW = -40.0


@Primitive
def double_exp(h: float) -> float:
    """exp(−eʰ)."""
    return exp(-exp(h))


@Primitive
def double_exp_complement(h: float) -> float:
    """1 − exp(−eʰ)."""
    return -expm1(-exp(h))


@Primitive
def log_double_exp_complement(h: float) -> float:
    """log(1 − exp(−eʰ))."""
    rest = double_exp(h)
    result = select(rest < 0.5, log1p(-rest), log(double_exp_complement(h)))
    return select(h < _LINEAR_BELOW, h, result)


@Primitive
def _log_complement_slope(h: float) -> float:
    """t/(eᵗ − 1)."""
    t = exp(h)
    slope = t * double_exp(h) / double_exp_complement(h)
    return select(h < _LINEAR_BELOW, 1.0, select(t == math.inf, 0.0, slope))


@Primitive
def _log_complement_decay(h: float) -> float:
    """t/(1 − e⁻ᵗ) − 1, the rate at which that slope falls."""
    t = exp(h)
    series = t * multiply_add(t, polynomial(t * t, BERNOULLI), 0.5)
    return select(t < 1.0, series, t / double_exp_complement(h) - 1.0)


double_exp.differentiate(lambda h: -exp(h) * double_exp(h))
double_exp_complement.differentiate(lambda h: exp(h) * double_exp(h))
log_double_exp_complement.differentiate(lambda h: _log_complement_slope(h))
_log_complement_slope.differentiate(lambda h: -_log_complement_slope(h) * _log_complement_decay(h))
_log_complement_decay.differentiate(
    lambda h: exp(h) - _log_complement_slope(h) * _log_complement_decay(h)
)
