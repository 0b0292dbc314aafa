"""The upper tail of the standard normal, divided by its density.

All of it comes from one continued fraction: the hazard pdf/sf is x + T₁, and Tₙ = n/(x + Tₙ₊₁).
Written in the Tₙ, its derivatives have no differences of large terms.
"""

import math

from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import multiply_add, polynomial, select
from probad.special._core.normal_coefficients import (
    NORMAL_RATIO_DENOMINATOR,
    NORMAL_RATIO_NUMERATOR,
)
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import exp, high_part

DENSITY_AT_ZERO = 1 / math.sqrt(2 * math.pi)

# Past this, Tₙ rounds to n/x. Below its reciprocal, the tail is linear.
_FAR = 1e9


@jitable
def exp_of_square(x: float, factor: float) -> float:
    """exp(factor x²) for a factor of ±1 or ±1/2. A rounded x² would cost up to 700 ulp."""
    x = select(abs(x) > 40.0, 40.0, abs(x))
    head = high_part(x)
    rest = factor * (x - head) * (x + head)
    return exp(factor * head * head) * polynomial(rest, (1.0, 1.0, 1 / 2, 1 / 6))


@jitable
def _convergents(x: float) -> tuple[float, float, float, float, float]:
    """Five numbers whose successive ratios are 1/hazard, T₁, T₂ and T₃, for 0 ≤ x ≤ _FAR."""
    x = select(x > _FAR, _FAR, x)
    third = polynomial(x, NORMAL_RATIO_NUMERATOR)
    second = polynomial(x, NORMAL_RATIO_DENOMINATOR)
    first = 0.5 * multiply_add(x, second, third)
    zeroth = multiply_add(x, first, second)
    return multiply_add(x, zeroth, first), zeroth, first, second, third


@jitable
def _step(x: float, n: float, top: float, bottom: float) -> float:
    return select(x > _FAR, n, top) / select(x > _FAR, x, bottom)


@jitable
def excess_steps(x: float) -> tuple[float, float, float]:
    """T₁, T₂ and T₃ for x ≥ 0."""
    _, zeroth, first, second, third = _convergents(x)
    return _step(x, 1.0, first, zeroth), _step(x, 2.0, second, first), _step(x, 3.0, third, second)


@jitable
def scaled_tail(x: float) -> float:
    """sf(x) exp(x²/2) for x ≥ 0."""
    bottom, top = _convergents(x)[:2]
    ratio = _step(x, DENSITY_AT_ZERO, DENSITY_AT_ZERO * top, bottom)
    return select(x < 1 / _FAR, multiply_add(-DENSITY_AT_ZERO, x, 0.5), ratio)


@jitable
def smaller_tail(x: float) -> float:
    """sf(|x|)."""
    return exp_of_square(x, -0.5) * scaled_tail(abs(x))


@Primitive
def normal_density(x: float) -> float:
    return DENSITY_AT_ZERO * exp_of_square(x, -0.5)


@Primitive
def normal_hazard(x: float) -> float:
    """pdf(x)/sf(x), which is also the mean of a normal variable that exceeds x."""
    return select(x < 0.0, normal_density(x) / (1.0 - smaller_tail(x)), x + excess_steps(abs(x))[0])


@Primitive
def normal_excess(x: float) -> float:
    """T₁, the mean distance by which such a variable exceeds x."""
    return select(x < 0.0, normal_hazard(x) - x, excess_steps(abs(x))[0])


@Primitive
def _hazard_slope(x: float) -> float:
    slope = normal_hazard(x) * normal_excess(x)
    return select(x > _FAR, 1.0, select(x < -_FAR, 0.0, slope))


@Primitive
def _excess_variance(x: float) -> float:
    """The variance of such a variable, and 1 less the hazard's slope."""
    first, second, _ = excess_steps(abs(x))
    return select(x < 0.0, 1.0 - _hazard_slope(x), first * (second - first))


@Primitive
def _hazard_curvature(x: float) -> float:
    first, second, third = excess_steps(abs(x))
    below = _hazard_slope(x) * normal_excess(x) - normal_hazard(x) * _excess_variance(x)
    above = _hazard_slope(x) * first * second * (third - second)
    return select(x < -_FAR, 0.0, select(x < 0.0, below, above))


normal_density.differentiate(lambda x: -x * normal_density(x))
normal_hazard.differentiate(lambda x: _hazard_slope(x))
normal_excess.differentiate(lambda x: -_excess_variance(x))
_hazard_slope.differentiate(lambda x: _hazard_curvature(x))
_excess_variance.differentiate(lambda x: -_hazard_curvature(x))
