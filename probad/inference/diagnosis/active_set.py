"""Which coordinates keep a climb from a strict maximum."""

import enum
import math

import numpy as np

from probad._typing import Array
from probad.inference.search.covariance import principal_axes
from probad.inference.search.maximizer import Ascent, Climber, Mask
from probad.optim.bounds import BoundsTransform

# A change in the log-density below this is of no account.
NEGLIGIBLE = 1e-6
# A direction with less than this part of the largest scaled curvature is as good as flat.
_WEAK = 1e-8
_MOST_WALL_PROBES = 200


class Why(enum.IntEnum):
    FREE = 0
    BOUND = enum.auto()  # it is pressed against a declared limit
    WALL = enum.auto()  # a little further, the data are impossible
    LEVEL = enum.auto()  # alone, it has no curvature
    WEAK = enum.auto()  # it leads a combination that has the least


@np.errstate(all="ignore")
def next_suspects(climber: Climber, ascent: Ascent, free: Mask) -> tuple[Why, Mask]:
    """Some of the free coordinates, by the first test that finds any."""
    if (found := free & _at_bound(climber, ascent)).any():
        return Why.BOUND, found
    if (found := _at_wall(climber, ascent, free)).any():
        return Why.WALL, found
    if (found := free & _is_level(climber, ascent)).any():
        return Why.LEVEL, found
    return Why.WEAK, _leaders(ascent, free)


def _at_bound(climber: Climber, ascent: Ascent) -> Mask:
    """The slope leads to a limit that is all but reached, and no curvature will turn it."""
    chart, slope = climber.chart, np.abs(ascent.gradient)
    limit = np.where(ascent.gradient < 0, chart.lower, chart.upper)
    gap = np.abs(ascent.x - limit)
    room = np.minimum(np.abs(chart.start - limit), 0.01 * (chart.upper - chart.lower))
    is_near = (slope * gap < 100 * NEGLIGIBLE) & (gap <= room)
    return is_near & (slope > 0.5 * gap * np.abs(ascent.hessian.diagonal()))


def _at_wall(climber: Climber, ascent: Ascent, free: Mask) -> Mask:
    x, chart, found = ascent.x, climber.chart, np.zeros_like(free)
    by_slope = 1e-9 * max(abs(ascent.value), 1.0) / np.abs(ascent.gradient)
    reach = np.minimum(by_slope, 1e-5 / np.sqrt(np.abs(ascent.hessian.diagonal())))
    # On a plateau neither gives a length, and far from x any formula may fail.
    size = np.maximum(np.abs(x), np.abs(x - ascent.path[0][0]))
    reach = np.maximum(np.minimum(reach, 1e-6 * size), 4 * np.spacing(np.abs(x)))
    probes = []
    for index in np.flatnonzero(free)[:_MOST_WALL_PROBES]:
        for side in (-1, 1):
            probe = x.copy()
            probe[index] += side * reach[index]
            if chart.lower[index] < probe[index] < chart.upper[index]:
                probes.append((index, probe))
    chart.foresee(probe for _, probe in probes)
    for index, probe in probes:
        found[index] |= climber.value(probe) == -math.inf
    return found


def _is_level(climber: Climber, ascent: Ascent) -> Mask:
    transform = BoundsTransform(climber.chart.lower, climber.chart.upper)
    u = transform.unconstrain(ascent.x)
    size = transform.constrain(u).scale(own_size(climber, u, ascent))
    return np.abs(ascent.hessian.diagonal()) * size**2 < 100 * NEGLIGIBLE


def own_size(climber: Climber, u: Array, ascent: Ascent) -> Array:
    """A length for each unconstrained coordinate that owes nothing to the derivatives."""
    chart = climber.chart
    has_limit = np.isfinite(chart.lower) | np.isfinite(chart.upper)
    size = np.maximum(np.abs(u), np.abs(ascent.x - chart.start))
    return np.where(has_limit | (size == 0), 1.0, size)


def _leaders(ascent: Ascent, free: Mask) -> Mask:
    """The coordinate that moves most along each weak direction, or else along Newton's step."""
    from scipy.linalg import qr

    curvatures, axes, scale = principal_axes(ascent.hessian[np.ix_(free, free)])
    ways = axes[:, curvatures <= _WEAK * curvatures[-1]]
    if not ways.size:
        ways = np.nan_to_num(axes @ (ascent.gradient[free] / scale @ axes / curvatures))[:, None]
    found = np.zeros_like(free)
    found[np.flatnonzero(free)[qr(ways.T, mode="r", pivoting=True)[1][: ways.shape[1]]]] = True
    return found
