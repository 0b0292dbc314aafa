"""The log of the upper tail of Student's t, with its derivatives.

The incomplete beta function gives the same value. But its derivatives are singular at 0, cancel
for a large df, and need z², which overflows in a heavy tail.

On the scale v² = df L, with L = log(1 + z²/df), the density is pdf(0) exp(−v²/2) √(L/(1 − e⁻ᴸ)):
nearly normal for every df. Derivatives in df are moments of the score under it.
"""

import math
from typing import NamedTuple

from probad.distributions._t_density import (
    NEGLIGIBLE,
    TTerms,
    log_remainder,
    t_log_peak,
    t_log_peak_d1,
    t_log_peak_d2,
    t_terms,
)
from probad.special._core import accumulate, jitable, select
from probad.special._core.joint import Derivatives, joint_primitive
from probad.special._elementary import exp, expm1, log, log1mexp
from probad.special._tail_quadrature import CUTOFF, MAX_PANELS, NODES, WEIGHTS, gaussian_width

_ZERO = TTerms(1.0, 0.0, 0.0, 0.0, 0.0, 0.0)
_ZEROS = (0.0,) * 9


class _Sums(NamedTuple):
    """Integrals of the density divided by pdf(0) exp(−exponent), times the named factor."""

    one: float
    change: float  # the change of the score in df since the start of the integral
    change_squared: float
    d_score: float  # the derivative of that score, minus its value at 0
    wz2_change: float  # the change of `wz2`


@jitable
def _integrate(origin: TTerms, df: float, length: float) -> _Sums:
    """Integrate outwards from a point, over a length of v or until the integrand is negligible."""
    c, v = 1.0 / df, math.sqrt(2.0) * math.sqrt(origin.exponent)
    one = changes = squares = d_scores = wz2_changes = start = 0.0
    for _ in range(MAX_PANELS):
        exponent = start * (v + 0.5 * start)
        if not (start < length and exponent < CUTOFF):
            break
        # Both exp(−exponent) and exp(−L) must be resolved.
        rate = max(2.0 * c, 1.0)
        width = min(gaussian_width(rate * (v + start), rate, rate * exponent), length - start)
        for i in range(len(NODES)):
            step = start + width * NODES[i]
            exponent = step * (v + 0.5 * step)
            delta = 2.0 * c * exponent  # the increase of L
            part = -expm1(-delta)
            wz2_change = origin.w * select(delta < NEGLIGIBLE, 2.0 * exponent, df * part)
            wu, logarithm = c * (origin.wz2 + wz2_change), origin.logarithm + delta
            remainder = c * origin.wz2 * delta + origin.w * log_remainder(delta, part)
            change = 0.5 * (c * c * wz2_change - remainder)
            factor = select(logarithm < NEGLIGIBLE, 1.0, math.sqrt(logarithm / wu))
            weight = width * WEIGHTS[i] * exp(-exponent) * factor
            one = accumulate(one, weight)
            changes = accumulate(changes, weight * change)
            squares = accumulate(squares, weight * change * change)
            d_scores = accumulate(d_scores, weight * (0.5 * c * wu * (wu - c * (2.0 - wu))))
            wz2_changes = accumulate(wz2_changes, weight * wz2_change)
        start = select(width == length - start, length, start + width)
    return _Sums(one, changes, squares, d_scores, wz2_changes)


@jitable
def _smaller_tail(y: float, df: float, scale: float) -> Derivatives:
    """Return the log of the upper tail and its derivatives, for y ≥ 0."""
    terms, c, z = t_terms(y, df, scale), 1.0 / df, y / scale
    if not (df > 0.0 and scale > 0.0 and terms.exponent < math.inf):
        return (select(terms.exponent == math.inf, -math.inf, math.nan), *_ZEROS)
    peak, peak_d1, peak_d2 = t_log_peak(df), t_log_peak_d1(df), t_log_peak_d2(df)
    score = peak_d1 + 0.5 * (c * c * terms.wz2 - terms.remainder)

    # Near 0 the tail is 1/2 minus a short integral, so that its derivatives in df vanish at 0.
    is_central = terms.exponent < 0.5
    length = select(terms.logarithm < NEGLIGIBLE, z, math.sqrt(2.0 * terms.exponent))
    sums = _integrate(_ZERO if is_central else terms, df, select(is_central, length, math.inf))
    if is_central:
        tail = 0.5 - exp(peak) * sums.one
        value, unit = log(tail), -exp(peak) / tail
        d_df = unit * (peak_d1 * sums.one + sums.change)
        second = (peak_d1 * peak_d1 + peak_d2) * sums.one + 2.0 * peak_d1 * sums.change
        d_df_df = unit * (second + sums.change_squared + sums.d_score) - d_df * d_df
        log_decay = terms.exponent + 0.5 * terms.logarithm
        hazard = exp(peak - log_decay) / tail / scale
        d_scale, cross_df = hazard * z, d_df - score
        growth = hazard - (1.0 + c) * terms.wz
        log_growth = 1.0 + y * growth
    else:
        value, cross_df = peak - terms.exponent + log(sums.one), sums.change / sums.one
        d_df = score + cross_df
        d_df_df = peak_d2 + (sums.change_squared + sums.d_score) / sums.one - cross_df * cross_df
        elasticity = math.sqrt(terms.wz2) / sums.one
        hazard, d_scale = elasticity / y, elasticity / scale
        log_growth = (1.0 + c) * sums.wz2_change / sums.one  # by parts
        growth = (log_growth - 1.0) / y
    # `growth` is d log(hazard)/dy, and `log_growth` is d log(y hazard)/d log(y).
    return (
        *(value, -hazard, d_df, d_scale),
        *(-hazard * growth, hazard * cross_df, hazard * log_growth / scale),
        *(d_df_df, -d_scale * cross_df),
        -d_scale * (1.0 + log_growth) / scale,
    )


@joint_primitive("t_tail")
def log_t_tail(y: float, df: float, scale: float) -> Derivatives:
    """Return log P(T > y/scale)."""
    derivs = _smaller_tail(abs(y), df, scale)
    if not y < 0.0:
        return derivs
    value = log1mexp(derivs[0])
    odds = exp(derivs[0] - value)
    if odds == 0.0:
        return (value, *_ZEROS)
    # The odds are multiplied in last, since they may be close to underflow.
    d_y, d_df, d_scale, one_plus_odds = -derivs[1], derivs[2], derivs[3], 1.0 + odds
    return (
        *(value, -odds * d_y, -odds * d_df, -odds * d_scale),
        -odds * (one_plus_odds * d_y * d_y + derivs[4]),
        -odds * (one_plus_odds * d_y * d_df - derivs[5]),
        -odds * (one_plus_odds * d_y * d_scale - derivs[6]),
        -odds * (one_plus_odds * d_df * d_df + derivs[7]),
        -odds * (one_plus_odds * d_df * d_scale + derivs[8]),
        -odds * (one_plus_odds * d_scale * d_scale + derivs[9]),
    )
