"""Mills' ratio sf/pdf of the standard normal, and its reciprocal, the hazard function.

Both come from Laplace's continued fraction: the hazard is x + T₁, with Tₙ = n/(x + Tₙ₊₁). Written
in the Tₙ, its derivatives do not cancel.
"""

import math

from probad.special._core import Primitive, jitable, multiply_add, polynomial, select
from probad.special._core.normal_coefficients import (
    NORMAL_RATIO_DENOMINATOR,
    NORMAL_RATIO_NUMERATOR,
)
from probad.special._elementary import exp, high_part

DENSITY_AT_ZERO = 1 / math.sqrt(2 * math.pi)

# Past this, Tₙ rounds to n/x. Below its reciprocal, the tail is linear.
_LARGE = 1e9
# From here T₄ = 3/T₃ − x would cancel, and the fraction has converged by this term.
_FRACTION_FROM, _LAST_TERM = 10.0, 20


@jitable
def exp_of_square(x: float, factor: float) -> float:
    """Return exp(factor x²) for a factor of ±1 or ±1/2. A rounded x² would cost up to 700 ulp."""
    x = select(abs(x) > 40.0, 40.0, abs(x))
    head = high_part(x)
    rest = factor * (x - head) * (x + head)
    return exp(factor * head * head) * polynomial(rest, (1.0, 1.0, 1 / 2, 1 / 6))


@jitable
def _convergents(x: float) -> tuple[float, float, float, float, float]:
    """Return five numbers whose successive ratios are 1/hazard, T₁, T₂ and T₃, for x ≥ 0."""
    x = select(x > _LARGE, _LARGE, x)
    third = polynomial(x, NORMAL_RATIO_NUMERATOR)
    second = polynomial(x, NORMAL_RATIO_DENOMINATOR)
    first = 0.5 * multiply_add(x, second, third)
    zeroth = multiply_add(x, first, second)
    return multiply_add(x, zeroth, first), zeroth, first, second, third


@jitable
def _ratio(x: float, n: float, num: float, den: float) -> float:
    return select(x > _LARGE, n, num) / select(x > _LARGE, x, den)


@jitable
def cf_tails(x: float) -> tuple[float, float, float]:
    """Return T₁, T₂ and T₃ for x ≥ 0."""
    _, zeroth, first, second, third = _convergents(x)
    return (
        _ratio(x, 1.0, first, zeroth),
        _ratio(x, 2.0, second, first),
        _ratio(x, 3.0, third, second),
    )


@jitable
def scaled_tail(x: float) -> float:
    """Return sf(x) exp(x²/2) for x ≥ 0."""
    den, num = _convergents(x)[:2]
    ratio = _ratio(x, DENSITY_AT_ZERO, DENSITY_AT_ZERO * num, den)
    return select(x < 1 / _LARGE, multiply_add(-DENSITY_AT_ZERO, x, 0.5), ratio)


@jitable
def smaller_tail(x: float) -> float:
    """Return sf(|x|)."""
    return exp_of_square(x, -0.5) * scaled_tail(abs(x))


@Primitive
def normal_density(x: float) -> float:
    return DENSITY_AT_ZERO * exp_of_square(x, -0.5)


@Primitive
def normal_hazard(x: float) -> float:
    """Return pdf(x)/sf(x), which is also E[Z | Z > x] for a standard normal Z."""
    return select(x < 0.0, normal_density(x) / (1.0 - smaller_tail(x)), x + cf_tails(abs(x))[0])


@Primitive
def normal_mean_excess(x: float) -> float:
    """Return T₁, the mean excess E[Z − x | Z > x] of a standard normal Z."""
    return select(x < 0.0, normal_hazard(x) - x, cf_tails(abs(x))[0])


@Primitive
def _hazard_prime(x: float) -> float:
    derivative = normal_hazard(x) * normal_mean_excess(x)
    return select(x > _LARGE, 1.0, select(x < -_LARGE, 0.0, derivative))


@Primitive
def _excess_variance(x: float) -> float:
    """Return Var[Z | Z > x], which is 1 minus the derivative of the hazard."""
    first, second, _ = cf_tails(abs(x))
    return select(x < 0.0, 1.0 - _hazard_prime(x), first * (second - first))


@Primitive
def _hazard_curvature(x: float) -> float:
    first, second, third = cf_tails(abs(x))
    below = _hazard_prime(x) * normal_mean_excess(x) - normal_hazard(x) * _excess_variance(x)
    above = _hazard_prime(x) * first * second * (third - second)
    return select(x < -_LARGE, 0.0, select(x < 0.0, below, above))


@Primitive
def _hazard_third(x: float) -> float:
    first, second, third = cf_tails(abs(x))
    fraction = 0.0
    for n in range(_LAST_TERM, 3, -1):
        fraction = n / (abs(x) + fraction)
    fourth = select(x < _FRACTION_FROM, 3.0 / third - x, fraction)
    bracket = (3.0 * first - third) * (third - second) - third * (fourth - third)
    above = _hazard_prime(x) * first * second * bracket
    below = _hazard_curvature(x) * (normal_mean_excess(x) + normal_hazard(x))
    below -= 2.0 * _hazard_prime(x) * _excess_variance(x)
    return select(x < -_LARGE, 0.0, select(x < 0.0, below, above))


normal_density.differentiate(lambda x: -x * normal_density(x))
normal_hazard.differentiate(lambda x: _hazard_prime(x))
normal_mean_excess.differentiate(lambda x: -_excess_variance(x))
_hazard_prime.differentiate(lambda x: _hazard_curvature(x))
_excess_variance.differentiate(lambda x: -_hazard_curvature(x))
_hazard_curvature.differentiate(lambda x: _hazard_third(x))
