"""The log of the upper tail of Student's t, with its derivatives.

The incomplete beta function gives the same value. But its slopes are singular at 0, cancel for
a large df, and need z², which overflows in a heavy tail.

On the scale v² = df L, with L = log(1 + z²/df), the density is pdf(0) exp(−v²/2) √(L/(1 − e⁻ᴸ)):
nearly normal for every df. Derivatives in df are moments of the score under it.
"""

import math
from typing import NamedTuple

from probad.distributions._t_density import (
    NEGLIGIBLE,
    Point,
    log_excess,
    point_at,
    t_centre,
    t_centre_curvature,
    t_centre_slope,
)
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import accumulate, select
from probad.special._core.joint_derivatives import Jet, differentiate_by_jet, entry_of, position
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import exp, expm1, log
from probad.special._elementary.logistic import log1mexp
from probad.special._tail_quadrature import DEPTH, MOST_PANELS, NODES, WEIGHTS, gaussian_width

_ZERO = Point(1.0, 0.0, 0.0, 0.0, 0.0, 0.0)
_FLAT = (0.0,) * 9


class _Sums(NamedTuple):
    """Integrals of the density over pdf(0) exp(−depth), times what each name says."""

    one: float
    change: float  # of the score in df, from where the integral starts
    change_squared: float
    bend: float  # the slope of that score, less its value at 0
    stretch: float  # the change of `square`


@jitable
def _integrate(origin: Point, df: float, length: float) -> _Sums:
    """From a point outwards, over a length of v or until nothing is left."""
    c, v = 1.0 / df, math.sqrt(2.0) * math.sqrt(origin.depth)
    one = changes = squares = bends = stretches = start = 0.0
    for _ in range(MOST_PANELS):
        depth = start * (v + 0.5 * start)
        if not (start < length and depth < DEPTH):
            break
        # Both exp(−depth) and exp(−L) must be resolved.
        rate = max(2.0 * c, 1.0)
        width = min(gaussian_width(rate * (v + start), rate, rate * depth), length - start)
        for i in range(len(NODES)):
            step = start + width * NODES[i]
            depth = step * (v + 0.5 * step)
            rise = 2.0 * c * depth  # of L
            part = -expm1(-rise)
            stretch = origin.kept * select(rise < NEGLIGIBLE, 2.0 * depth, df * part)
            lost, logarithm = c * (origin.square + stretch), origin.logarithm + rise
            excess = c * origin.square * rise + origin.kept * log_excess(rise, part)
            change = 0.5 * (c * c * stretch - excess)
            factor = select(logarithm < NEGLIGIBLE, 1.0, math.sqrt(logarithm / lost))
            weight = width * WEIGHTS[i] * exp(-depth) * factor
            one = accumulate(one, weight)
            changes = accumulate(changes, weight * change)
            squares = accumulate(squares, weight * change * change)
            bends = accumulate(bends, weight * (0.5 * c * lost * (lost - c * (2.0 - lost))))
            stretches = accumulate(stretches, weight * stretch)
        start = select(width == length - start, length, start + width)
    return _Sums(one, changes, squares, bends, stretches)


@jitable
def _smaller_tail(y: float, df: float, scale: float) -> Jet:
    """For y ≥ 0."""
    point, c, z = point_at(y, df, scale), 1.0 / df, y / scale
    if not (df > 0.0 and scale > 0.0 and point.depth < math.inf):
        return (select(point.depth == math.inf, -math.inf, math.nan), *_FLAT)
    centre, slope, curvature = t_centre(df), t_centre_slope(df), t_centre_curvature(df)
    score = slope + 0.5 * (c * c * point.square - point.excess)

    # Near 0 the tail is 1/2 less a short integral, so that its slopes in df vanish exactly.
    is_central = point.depth < 0.5
    reach = select(point.logarithm < NEGLIGIBLE, z, math.sqrt(2.0 * point.depth))
    sums = _integrate(_ZERO if is_central else point, df, select(is_central, reach, math.inf))
    if is_central:
        tail = 0.5 - exp(centre) * sums.one
        value, unit = log(tail), -exp(centre) / tail
        in_df = unit * (slope * sums.one + sums.change)
        second = (slope * slope + curvature) * sums.one + 2.0 * slope * sums.change
        df_df = unit * (second + sums.change_squared + sums.bend) - in_df * in_df
        fall = point.depth + 0.5 * point.logarithm
        hazard = exp(centre - fall) / tail / scale
        in_scale, with_df = hazard * z, in_df - score
        growth = hazard - (1.0 + c) * point.pull
        tilt = 1.0 + y * growth
    else:
        value, with_df = centre - point.depth + log(sums.one), sums.change / sums.one
        in_df = score + with_df
        df_df = curvature + (sums.change_squared + sums.bend) / sums.one - with_df * with_df
        elasticity = math.sqrt(point.square) / sums.one
        hazard, in_scale = elasticity / y, elasticity / scale
        tilt = (1.0 + c) * sums.stretch / sums.one  # by parts
        growth = (tilt - 1.0) / y
    # `growth` is the slope of log(hazard) in y, and `tilt` that of log(y hazard) in log(y).
    return (
        *(value, -hazard, in_df, in_scale),
        *(-hazard * growth, hazard * with_df, hazard * tilt / scale),
        *(df_df, -in_scale * with_df),
        -in_scale * (1.0 + tilt) / scale,
    )


@jitable
def _jet(y: float, df: float, scale: float) -> Jet:
    jet = _smaller_tail(abs(y), df, scale)
    if not y < 0.0:
        return jet
    value = log1mexp(jet[0])
    odds = exp(jet[0] - value)
    if odds == 0.0:
        return (value, *_FLAT)
    # The odds are multiplied in last, since they may be close to underflow.
    in_y, in_df, in_scale, more = -jet[1], jet[2], jet[3], 1.0 + odds
    return (
        *(value, -odds * in_y, -odds * in_df, -odds * in_scale),
        -odds * (more * in_y * in_y + jet[4]),
        -odds * (more * in_y * in_df - jet[5]),
        -odds * (more * in_y * in_scale - jet[6]),
        -odds * (more * in_df * in_df + jet[7]),
        -odds * (more * in_df * in_scale + jet[8]),
        -odds * (more * in_scale * in_scale + jet[9]),
    )


@Primitive
def log_t_tail(y: float, df: float, scale: float) -> float:
    """log P(T > y/scale)."""
    return _t_tail_curvature(-1.0, -1.0, y, df, scale)


@Primitive
def _t_tail_slope(row: float, y: float, df: float, scale: float) -> float:
    return _t_tail_curvature(row, -1.0, y, df, scale)


@Primitive
def _t_tail_curvature(row: float, column: float, y: float, df: float, scale: float) -> float:
    return entry_of(_jet, position(row, column, 3.0), (y, df, scale))


differentiate_by_jet(log_t_tail, _t_tail_slope, _t_tail_curvature)
