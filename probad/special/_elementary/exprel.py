"""The relative exponential (eˣ − 1)/x and its derivatives, which are smooth through 0."""

import math

from probad.special._core import Primitive, jitable, polynomial, select
from probad.special._elementary.exponential import exp, expm1

_SERIES_RADIUS = 2.0
# The n-th derivative is ∫ tⁿ exp(xt) dt from 0 to 1, or Σₖ xᵏ/(k! (n + k + 1)).
_FIRST, _SECOND, _THIRD = (
    tuple(1 / (math.factorial(k) * (n + k + 1)) for k in range(25)) for n in (1, 2, 3)
)


@Primitive
def exprel(x: float) -> float:
    return select(x == 0.0, 1.0, select(x == math.inf, x, expm1(x) / x))


@jitable
def _nth_derivative(x: float, n: float, previous: float, series: tuple[float, ...]) -> float:
    """Return the n-th derivative from the previous one, or by its series where that cancels."""
    by_parts = select(previous == math.inf, previous, (exp(x) - n * previous) / x)
    return select(abs(x) < _SERIES_RADIUS, polynomial(x, series), by_parts)


@Primitive
def _exprel_first(x: float) -> float:
    return _nth_derivative(x, 1.0, exprel(x), _FIRST)


@Primitive
def _exprel_second(x: float) -> float:
    return _nth_derivative(x, 2.0, _exprel_first(x), _SECOND)


@Primitive
def _exprel_third(x: float) -> float:
    return _nth_derivative(x, 3.0, _exprel_second(x), _THIRD)


exprel.differentiate(lambda x: _exprel_first(x))
_exprel_first.differentiate(lambda x: _exprel_second(x))
_exprel_second.differentiate(lambda x: _exprel_third(x))
