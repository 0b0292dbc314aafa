"""Recognise a climb up a log-density that has no upper bound."""

import numpy as np

from probad._typing import Array
from probad.inference.search.maximizer import PROFILE_EVALUATIONS, Ascent, Climber, Mask

_NEAR_POLE = 1e-8  # the gap to a pole, beside the coordinate's size or journey
_LEAST_POWER = 1e-3
_LONG_RUN = np.log(1e8)
_OVERFLOWING = 1e200


@np.errstate(all="ignore")
def unbounded(climber: Climber, ascent: Ascent) -> Mask:
    """The coordinates along which the value has grown without limit, if any."""
    for sign in (_at_pole, _grew_with_the_logarithm, _overflowed):
        if (found := sign(climber, ascent)).any():
            break
    return found


def _at_pole(climber: Climber, ascent: Ascent) -> Mask:
    """Beside −c log(gap), the slope is c/gap and the curvature is c/gap², upwards."""
    slope, curvature = np.abs(ascent.gradient), ascent.hessian.diagonal()
    gap, size = slope / curvature, np.maximum(abs(ascent.x), abs(ascent.x - ascent.path[0][0]))
    return (curvature > 0) & (slope * gap > _LEAST_POWER) & (gap < _NEAR_POLE * size)


def _grew_with_the_logarithm(climber: Climber, ascent: Ascent) -> Mask:
    """A coordinate ran through many powers of ten, and the last paid as well as the earlier."""
    chart, points = climber.chart, np.array([x for x, _ in ascent.path])
    has_limit = np.isfinite(chart.lower)
    limit = np.where(has_limit, chart.lower, 0.0)
    gaps = points - limit
    runs = np.log(np.abs(gaps[-1] / gaps[(gaps != 0).argmax(axis=0), np.arange(limit.size)]))
    # A real coordinate that shrinks is only passing through zero.
    lengths = np.nan_to_num(np.where(has_limit, np.abs(runs), runs), posinf=0.0)
    index = lengths.argmax()
    if lengths[index] < _LONG_RUN:
        return lengths > _LONG_RUN

    def profile(share: float) -> float:
        gap = gaps[-1, index] * np.exp((share - 1) * runs[index])
        held = np.arange(limit.size) == index
        nearest = points[np.abs(np.log(np.abs(gaps[:, index] / gap))).argmin()]
        start = np.where(held, limit + gap, nearest)
        return climber.ascend(start, held, PROFILE_EVALUATIONS).value

    early, late = profile(1 / 3), profile(2 / 3)
    return (lengths > _LONG_RUN) & (ascent.value - late > max(0.5 * (late - early), 1.0))


def _overflowed(climber: Climber, ascent: Ascent) -> Mask:
    """The climb went on until floats ran out. To blame is what was paying at the end."""
    start = ascent.path[0][0]
    has_exploded = (
        _sharpness(ascent.hessian) > _OVERFLOWING > _sharpness(climber.chart.hessian(start)[2]) ** 2
    )
    pay = np.nan_to_num(ascent.gradient * (ascent.x - start), posinf=0.0)
    return (ascent.met_infinity or has_exploded) & (pay > max(0.01 * pay.max(), 1.0))


def _sharpness(hessian: Array) -> np.float64:
    return np.abs(hessian.diagonal()).max()
