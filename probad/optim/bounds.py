"""The transform from an unconstrained u to a variable x with bounds, and its chain rule.

It is the identity without bounds, bound ± exp(u) beside one, and a logistic between two. Each
formula is written once, and runs on arrays in NumPy and on numbers in the compiled sampler.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from probad._typing import Array

_LOG_3 = math.log(3.0)  # the u of a point halfway between the middle and a bound

_jitable = register_jitable(_nrt=False, error_model="numpy")


class BoundedPoint(NamedTuple):
    """The values of bounded variables, with their first two derivatives in u."""

    value: Array
    derivative: Array
    second_derivative: Array

    def pull_back(self, gradient: Array, hessian: Array) -> tuple[Array, Array]:
        """Turn a function's derivatives in the bounded variables into its derivatives in u."""
        pulled = hessian * self.derivative * self.derivative[:, None]
        pulled.flat[:: gradient.size + 1] += gradient * self.second_derivative
        return self.derivative * gradient, pulled


class BoundsTransform:
    """The transform of a vector, entry by entry."""

    def __init__(self, lower: Array, upper: Array) -> None:
        has_lower, has_upper = lower > -math.inf, upper < math.inf
        self.is_bounded = has_lower | has_upper
        (self._one_sided,) = (has_lower ^ has_upper).nonzero()
        self._bound = np.where(has_lower, lower, upper)[self._one_sided]
        self._side = np.where(has_lower, 1.0, -1.0)[self._one_sided]
        (self._two_sided,) = (has_lower & has_upper).nonzero()
        self._lower, self._upper = lower[self._two_sided], upper[self._two_sided]

    def unconstrain(self, x: Array) -> Array:
        """Invert `constrain`, for values strictly within their bounds."""
        u = x.copy()
        u[self._one_sided] = np.log(self._side * (x[self._one_sided] - self._bound))
        if self._two_sided.size:
            inner, lower, upper = x[self._two_sided], self._lower, self._upper
            offset = (inner - (0.5 * lower + 0.5 * upper)) / (0.5 * upper - 0.5 * lower)
            near_middle = 2 * np.arctanh(offset.clip(-0.5, 0.5))
            near_bound = np.log(inner - lower) - np.log(upper - inner)
            u[self._two_sided] = np.where(np.abs(offset) < 0.5, near_middle, near_bound)
        return u

    def constrain(self, u: Array) -> BoundedPoint:
        """Map u to the bounded variables."""
        x, first, second = u.copy(), np.ones(u.size), np.zeros(u.size)
        if (at := self._one_sided).size:
            x[at], derivative = _exponential(u[at], self._bound, self._side)
            first[at] = second[at] = derivative
        if (at := self._two_sided).size:
            x[at], derivative, offset, _ = _logistic(u[at], self._lower, self._upper)
            first[at], second[at] = derivative, -offset * derivative
        return BoundedPoint(x, first, second)

    def log_jacobian(self, u: Array) -> tuple[float, Array, Array]:
        """Return log |dx/du|, with its gradient and the diagonal of its Hessian."""
        gradient, diagonal = np.zeros(u.size), np.zeros(u.size)
        value, gradient[self._one_sided] = u[self._one_sided].sum(), 1.0
        if (at := self._two_sided).size:
            _, _, offset, odds = _logistic(u[at], self._lower, self._upper)
            value += _log_logistic_derivative(u[at], odds, self._lower, self._upper).sum()
            gradient[at], diagonal[at] = -offset, -2 * odds / (1 + odds) ** 2
        return float(value), gradient, diagonal


@_jitable
def constrain_one(u: float, lower: float, upper: float) -> tuple[float, float, float, float]:
    """Transform one number. Returns x and dx/du, then log |dx/du| and its derivative."""
    if lower == -math.inf and upper == math.inf:
        return u, 1.0, 0.0, 0.0
    if lower == -math.inf or upper == math.inf:
        bound, side = (lower, 1.0) if upper == math.inf else (upper, -1.0)
        x, derivative = _exponential(u, bound, side)
        return x, derivative, u, 1.0
    x, derivative, offset, odds = _logistic(u, lower, upper)
    return x, derivative, _log_logistic_derivative(u, odds, lower, upper), -offset


def derivatives_at(x: float, lower: float, upper: float) -> tuple[float, float]:
    """Return the first two derivatives of the transform at the u of one bounded number."""
    below, above = x - lower, upper - x
    if above == math.inf:
        return (1.0, 0.0) if below == math.inf else (below, below)
    if below == math.inf:
        return -above, -above
    first = below * (above / (below + above))
    return first, first * (above - below) / (below + above)


def after_step(x: float, step: float, lower: float, upper: float) -> float:
    """Return one bounded number after a step in its u, without the rounding of u itself."""
    below, above = x - lower, upper - x
    if above == math.inf:
        return x + (step if below == math.inf else below * math.expm1(step))
    if below == math.inf:
        return x - above * math.expm1(step)
    return x + below * math.expm1(step) * (above / (above + below * math.exp(step)))


@_jitable
def _exponential(u: Any, bound: Any, side: Any) -> tuple[Any, Any]:
    """Return x and dx/du beside one bound."""
    gap = side * np.exp(u)
    return bound + gap, gap


@_jitable
def _logistic(u: Any, lower: Any, upper: Any) -> tuple[Any, Any, Any, Any]:
    """Return x, dx/du, tanh(u/2) and exp(−|u|) between two bounds."""
    half_width, odds = 0.5 * upper - 0.5 * lower, np.exp(-np.abs(u))
    gap, offset = half_width * (2 * odds / (1 + odds)), _tanh_half(u, odds)
    # Measuring from the nearest of the bounds and the middle keeps the digits of a small value,
    # both beside a bound of 0 and inside generous bounds such as ±1e10.
    near_bound = _where(u < 0, lower + gap, upper - gap)
    near_middle = 0.5 * lower + 0.5 * upper + half_width * offset
    return _where(np.abs(u) < _LOG_3, near_middle, near_bound), gap / (1 + odds), offset, odds


@_jitable
def _log_logistic_derivative(u: Any, odds: Any, lower: Any, upper: Any) -> Any:
    return np.log((0.5 * upper - 0.5 * lower) * (2 / ((1 + odds) * (1 + odds)))) - np.abs(u)


def _where(condition: Any, first: Any, second: Any) -> Any:
    return np.where(condition, first, second)


@overload(_where, jit_options={"_nrt": False})
def _where_for_numbers(condition, first, second):  # type: ignore[no-untyped-def]
    """Select between numbers, for which Numba's `np.where` would allocate an array."""
    return lambda condition, first, second: first if condition else second


def _tanh_half(u: Any, odds: Any) -> Any:
    return np.tanh(0.5 * u)


@overload(_tanh_half, jit_options={"_nrt": False, "error_model": "numpy"})
def _tanh_half_for_numbers(u, odds) -> Callable[..., float]:  # type: ignore[no-untyped-def]
    """Reuse the exponential, except near zero, where the difference loses digits."""
    return lambda u, odds: (
        math.tanh(0.5 * u) if abs(u) < 1 / 32 else math.copysign((1 - odds) / (1 + odds), u)
    )
