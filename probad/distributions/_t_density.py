"""The log-density of Student's t at y/scale, right for any df up to infinity and in far tails.

With z = y/scale and u = z²/df, its derivatives are written in a few quantities that neither
overflow for a large z nor cancel for a large df:

| Name | Value |
|---|---|
| `kept` | 1/(1 + u) |
| `square` | z²/(1 + u) |
| `pull` | z/((1 + u) scale) |
| `excess` | log(1 + u) − u/(1 + u) |
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from probad.special._core.coefficients import LOG_SERIES_RADIUS
from probad.special._core.elementwise import jitable
from probad.special._core.intrinsics import polynomial, select
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import log, log1p
from probad.special._elementary.logarithms import log_series
from probad.special._gamma import LOG_SQRT_2PI
from probad.special._gamma_differences import digamma_step, log_rising, trigamma_step

# Below this, a number is lost beside 1.
NEGLIGIBLE = 2.0**-54

# log(√(2π) pdf(0)) is an odd series in 1/df. Above _SERIES_FROM it is exact to rounding.
_SERIES_FROM = 50.0
_CENTRE = (-1 / 4, 1 / 24, -1 / 20, 17 / 112, -31 / 36, 691 / 88)
_CENTRE_SLOPE = tuple(-(2 * k + 1) * term for k, term in enumerate(_CENTRE))
_CENTRE_CURVATURE = tuple(-(2 * k + 2) * term for k, term in enumerate(_CENTRE_SLOPE))


@Primitive
def t_centre(df: float) -> float:
    """The log-density at 0, for a scale of 1."""
    c = 1.0 / df
    direct = log_rising(0.5 * df, 0.5) - 0.5 * log(0.5 * df)
    return select(df > _SERIES_FROM, c * polynomial(c * c, _CENTRE), direct) - LOG_SQRT_2PI


@Primitive
def t_centre_slope(df: float) -> float:
    c = 1.0 / df
    direct = 0.5 * (digamma_step(0.5 * df, 0.5) - c)
    return select(df > _SERIES_FROM, c * c * polynomial(c * c, _CENTRE_SLOPE), direct)


@Primitive
def t_centre_curvature(df: float) -> float:
    c = 1.0 / df
    direct = 0.25 * trigamma_step(0.5 * df, 0.5) + 0.5 * c * c
    return select(df > _SERIES_FROM, c * c * c * polynomial(c * c, _CENTRE_CURVATURE), direct)


class Point(NamedTuple):
    kept: float
    square: float
    pull: float
    excess: float
    logarithm: float  # log(1 + u)
    depth: float  # df log(1 + u)/2, which is z²/2 for an infinite df


@jitable
def log_excess(logarithm: float, lost: float) -> float:
    """logarithm − lost, where lost = 1 − exp(−logarithm)."""
    return select(lost < LOG_SERIES_RADIUS, lost * lost * log_series(lost)[1], logarithm - lost)


@jitable
def point_at(y: float, df: float, scale: float) -> Point:
    z, c = y * (1.0 / scale), 1.0 / df
    root = select(c == 0.0, 0.0, abs(z) * math.sqrt(c))
    is_far, u = root > 1e100, root * root
    kept = 1.0 / (1.0 + u)
    logarithm = select(is_far, 2.0, 1.0) * log1p(select(is_far, root, u))
    square = select(is_far, df, z * (z * kept))
    pull = select(is_far, df, z * kept) / select(is_far, y, scale)
    depth = select(u < NEGLIGIBLE, 0.5 * z * z, 0.5 * df * logarithm)
    return Point(kept, square, pull, log_excess(logarithm, c * square), logarithm, depth)


@Primitive
def t_fall(y: float, df: float, scale: float) -> float:
    """How far the log-density at y lies below that at 0."""
    point = point_at(y, df, scale)
    return point.depth + 0.5 * point.logarithm


@Primitive
def _t_kept(y: float, df: float, scale: float) -> float:
    return point_at(y, df, scale).kept


@Primitive
def _t_square(y: float, df: float, scale: float) -> float:
    return point_at(y, df, scale).square


@Primitive
def _t_pull(y: float, df: float, scale: float) -> float:
    return point_at(y, df, scale).pull


@Primitive
def _t_excess(y: float, df: float, scale: float) -> float:
    return point_at(y, df, scale).excess


class _Parts:
    """The terms of a rule, by their short names."""

    def __init__(self, y: float, df: float, scale: float) -> None:
        self.c, self.inverse = 1.0 / df, 1.0 / scale
        self.kept, self.square = _t_kept(y, df, scale), _t_square(y, df, scale)
        self.pull, self.excess = _t_pull(y, df, scale), _t_excess(y, df, scale)
        self.lost = self.c * self.square  # 1 − kept


def _differentiate(primitive: Primitive, *partials: Callable[[_Parts], float]) -> None:
    primitive.differentiate(*(lambda *at, rule=rule: rule(_Parts(*at)) for rule in partials))


t_centre.differentiate(lambda df: t_centre_slope(df))
t_centre_slope.differentiate(lambda df: t_centre_curvature(df))
_differentiate(
    t_fall,
    lambda p: (1.0 + p.c) * p.pull,
    lambda p: 0.5 * (p.excess - p.c * p.lost),
    lambda p: -(1.0 + p.c) * p.square * p.inverse,
)
_differentiate(
    _t_kept,
    lambda p: -2.0 * p.c * p.pull * p.kept,
    lambda p: p.c * p.lost * p.kept,
    lambda p: 2.0 * p.lost * p.kept * p.inverse,
)
_differentiate(
    _t_square,
    lambda p: 2.0 * p.pull * p.kept,
    lambda p: p.lost * p.lost,
    lambda p: -2.0 * p.square * p.kept * p.inverse,
)
_differentiate(
    _t_pull,
    lambda p: (p.kept * p.inverse) * (p.kept * p.inverse) - p.c * p.pull * p.pull,
    lambda p: p.c * p.lost * p.pull,
    lambda p: -2.0 * p.pull * p.kept * p.inverse,
)
_differentiate(
    _t_excess,
    lambda p: 2.0 * p.c * p.pull * p.lost,
    lambda p: -p.c * p.lost * p.lost,
    lambda p: -2.0 * p.lost * p.lost * p.inverse,
)
