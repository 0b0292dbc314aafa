"""Quantiles by solving for a tail's logarithm, where there is no closed form."""

import math

import numpy as np

from probad.distributions._core.formulas import Values
from probad.special._core.elementwise import Inlined, jitable
from probad.special._core.implicit import all_held, held, residual
from probad.special._core.intrinsics import from_bits, to_bits
from probad.special._elementary.exponential import exp, log, log1p

_NEWTON_STEPS = 40
_BISECTIONS = 66  # enough to reach any float
_SOLVED = 1e-12
_LAST_STEP = 1e-6
_FORMULA_ERROR = 1e-14
_ROUNDING = 2.0**-52


@jitable
def _rank(x: float) -> int:
    return to_bits(abs(x)) if x > 0.0 else -to_bits(abs(x))


@jitable
def _middle(low: float, high: float) -> float:
    """The float with as many floats between it and either end."""
    first, last = _rank(low), _rank(high)
    rank = (first >> 1) + (last >> 1) + (first & last & 1)
    return from_bits(rank) if rank >= 0 else -from_bits(-rank)


def solved(
    support: Inlined,
    log_density: Inlined,
    log_tail: Inlined,
    log_small_tail: Inlined,
    is_discrete: bool,
) -> Inlined:
    """`log_small_tail` may be shorter code than `log_tail`, and accurate only below one half."""
    if is_discrete:
        return _discrete_quantile(support, log_tail)
    return _continuous_quantile(support, log_density, log_small_tail)


def _continuous_quantile(support: Inlined, log_density: Inlined, log_tail: Inlined) -> Inlined:
    @Inlined
    def root(p: Values, target: float, is_upper: bool) -> tuple[float, float]:
        """Newton's method within a bracket. Also the slope of the root in the target."""
        low, high = support(p)
        x, last_step, sign = _middle(low, high), math.inf, -1.0 if is_upper else 1.0
        for count in range(_NEWTON_STEPS + _BISECTIONS):
            tail = log_tail(p, x, is_upper)
            if tail != tail:
                break
            slope = sign * exp(tail - log_density(p, x))
            step = (target - tail) * slope
            if abs(target - tail) <= -_SOLVED * target:
                return (x + step if abs(step) <= _LAST_STEP * abs(x) else x), slope
            low, high = (x, high) if sign * (target - tail) > 0.0 else (low, x)
            if count < _NEWTON_STEPS and low < x + step < high and abs(step) < 0.5 * last_step:
                x, last_step = x + step, abs(step)
                continue
            middle = _middle(low, high)
            if middle in (low, high):  # no float is left between them
                lowest, highest = support(p)
                if low == lowest or high == highest:
                    return (low if low == lowest else high), 0.0
                return x, slope
            x, last_step = middle, math.inf
        return math.nan, math.nan

    def quantile(p: Values, q: float, is_upper: bool) -> float:
        target, is_upper = (log(q), is_upper) if q <= 0.5 else (log1p(-q), not is_upper)
        x, slope = root(all_held(p), held(target), is_upper)
        if slope == 0.0:  # it has rounded to an end, and moves with that
            lowest, highest = support(p)
            return lowest if x == lowest else highest if x == highest else x
        # Each step leaves the value alone, and makes one more derivative exact.
        x += residual((target - log_tail(p, x, is_upper)) * slope)
        return x + residual((target - log_tail(p, x, is_upper)) * slope)

    return Inlined(quantile)


def in_standard_units(quantile: Inlined) -> Inlined:
    """Solve at loc = 0 and scale = 1, where a distance from the edge is not rounded away."""
    return Inlined(
        lambda p, q, is_upper: p[-2] + p[-1] * quantile(p[:-2] + (0.0, 1.0), q, is_upper)  # noqa: RUF005
    )


def _discrete_quantile(support: Inlined, log_tail: Inlined) -> Inlined:
    def quantile(p: Values, q: float, is_upper: bool) -> float:
        """The least k with cdf(k) ≥ q, or sf(k) ≤ q. A tie within rounding counts."""
        p, target = all_held(p), held(log(q))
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
