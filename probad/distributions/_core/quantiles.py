"""Quantiles by root finding on the log-cdf or log-sf, for families with no closed form."""

import math

import numpy as np

from probad.distributions._core.formulas import Values
from probad.special._core.elementwise import Inlined, jitable
from probad.special._core.implicit import derivative_only, stop_gradient, stop_gradients
from probad.special._core.intrinsics import from_bits, to_bits
from probad.special._core.primitive import Primitive, zero_partial
from probad.special._elementary import exp, log, log1p

_NEWTON_STEPS = 40
_BISECTIONS = 66  # enough to reach any float
_TOLERANCE = 1e-12
_MAX_FINAL_STEP = 1e-6
_FORMULA_ERROR = 1e-14
_ROUNDING = 2.0**-52


@jitable
def _ordinal(x: float) -> int:
    return to_bits(abs(x)) if x > 0.0 else -to_bits(abs(x))


@Primitive
def _middle(low: float, high: float) -> float:
    """Return the midpoint in the ordering of floats, which has as many floats on either side.

    As a primitive it is hidden from Enzyme, which cannot type arithmetic on a float's bits.
    """
    first, last = _ordinal(low), _ordinal(high)
    ordinal = (first >> 1) + (last >> 1) + (first & last & 1)
    return from_bits(ordinal) if ordinal >= 0 else -from_bits(-ordinal)


_middle.differentiate(zero_partial, zero_partial)  # it is a step function


def numerical_quantile(
    support: Inlined,
    log_density: Inlined,
    log_tail: Inlined,
    log_small_tail: Inlined,
    is_discrete: bool,
) -> Inlined:
    """Return a quantile function. `log_small_tail` need be accurate only below one half."""
    if is_discrete:
        return _discrete_quantile(support, log_tail)
    return _continuous_quantile(support, log_density, log_small_tail)


def _continuous_quantile(support: Inlined, log_density: Inlined, log_tail: Inlined) -> Inlined:
    @Inlined
    def root(p: Values, target: float, is_upper: bool) -> tuple[float, float]:
        """Return the root by safeguarded Newton iteration, and its derivative in the target."""
        low, high = support(p)
        x, last_step, sign = _middle(low, high), math.inf, -1.0 if is_upper else 1.0
        for count in range(_NEWTON_STEPS + _BISECTIONS):
            tail = log_tail(p, x, is_upper)
            if tail != tail:
                break
            dx_dtarget = sign * exp(tail - log_density(p, x))
            step = (target - tail) * dx_dtarget
            if abs(target - tail) <= -_TOLERANCE * target:
                return (x + step if abs(step) <= _MAX_FINAL_STEP * abs(x) else x), dx_dtarget
            low, high = (x, high) if sign * (target - tail) > 0.0 else (low, x)
            if count < _NEWTON_STEPS and low < x + step < high and abs(step) < 0.5 * last_step:
                x, last_step = x + step, abs(step)
                continue
            middle = _middle(low, high)
            if middle in (low, high):  # no float is left between them
                lowest, highest = support(p)
                if low == lowest or high == highest:
                    return (low if low == lowest else high), 0.0
                return x, dx_dtarget
            x, last_step = middle, math.inf
        return math.nan, math.nan

    def quantile(p: Values, q: float, is_upper: bool) -> float:
        target, is_upper = (log(q), is_upper) if q <= 0.5 else (log1p(-q), not is_upper)
        x, dx_dtarget = root(stop_gradients(p), stop_gradient(target), is_upper)
        if dx_dtarget == 0.0:  # the root has rounded to an endpoint, and takes its derivatives
            lowest, highest = support(p)
            return lowest if x == lowest else highest if x == highest else x
        # Each Newton step leaves the value unchanged, and makes one more derivative exact.
        x += derivative_only((target - log_tail(p, x, is_upper)) * dx_dtarget)
        return x + derivative_only((target - log_tail(p, x, is_upper)) * dx_dtarget)

    return Inlined(quantile)


def in_standard_units(quantile: Inlined) -> Inlined:
    """Solve at loc = 0 and scale = 1, where a distance from the endpoint is not rounded away."""
    return Inlined(
        lambda p, q, is_upper: p[-2] + p[-1] * quantile(p[:-2] + (0.0, 1.0), q, is_upper)  # noqa: RUF005
    )


def _discrete_quantile(support: Inlined, log_tail: Inlined) -> Inlined:
    def quantile(p: Values, q: float, is_upper: bool) -> float:
        """Return the least k with cdf(k) ≥ q, or sf(k) ≤ q. A tie within rounding counts."""
        p, target = stop_gradients(p), stop_gradient(log(q))
        slack = _ROUNDING - _FORMULA_ERROR * target
        low, high = support(p)
        low -= 1.0
        for _ in range(3 * _BISECTIONS):
            # Doubling keeps the formulas away from huge counts that are not needed.
            k = np.floor(min(2.0 * abs(low) + 2.0, 0.5 * low + 0.5 * high))
            k = np.floor(_middle(low, high)) if low > 2.0**53 else k
            if not low < k < high:
                return high
            tail = log_tail(p, k, is_upper)
            if tail != tail:
                break
            is_reached = tail <= target + slack if is_upper else tail >= target - slack
            low, high = (low, k) if is_reached else (k, high)
        return math.nan

    return Inlined(quantile)
