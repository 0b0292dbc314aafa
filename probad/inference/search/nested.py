"""Maximisation along a valley that is too narrow and curved for Newton's steps to follow.

One coordinate is searched by the values of its profile, each of which is a search over the rest.
The joint Hessian is mostly rounding error there, so the profile gives the covariance too.
"""

import math
from dataclasses import replace

import numpy as np

from probad._typing import Array, Mask
from probad.inference.search.maximizer import Maximizer, SearchResult
from probad.optim import stopping
from probad.optim.status import Status

_MOST_STEPS = 25
_EVALUATIONS = 300
_DIFFERENCE = 0.03  # in standard errors
_CURVATURE_TOLERANCE = 0.02


def maximize_nested(
    maximizer: Maximizer, result: SearchResult, one: Mask, size: float
) -> SearchResult | None:
    """Return a strict maximum of the profile in one coordinate of a typical `size`, or None."""
    transform = maximizer.objective.transform

    def profile(near: SearchResult, offset: float) -> SearchResult:
        moved = transform.constrain(transform.unconstrain(near.x) + offset).value
        return maximizer.maximize(np.where(one, moved, near.x), one, _EVALUATIONS)

    step, radius = 0.01 * size, 0.25 * size
    for _ in range(_MOST_STEPS):
        sides = [profile(result, side * step) for side in (-1, 1)]
        if any(each.cov_factor is None for each in (result, *sides)):
            return None
        slope, curvature = _differences(result, sides, step)
        error = curvature**-0.5 if curvature > 0 else math.inf
        is_scaled = 0.3 < step / (_DIFFERENCE * error) < 3
        if is_scaled and abs(slope) * error < stopping.DISTANCE:
            wider = [profile(result, side * 2 * step) for side in (-1, 1)]
            if not abs(_differences(result, wider, 2 * step)[1] / curvature - 1) < (
                _CURVATURE_TOLERANCE
            ):
                return None  # a kink, a flat peak or noise
            before, after = (transform.unconstrain(each.x) for each in sides)
            derivative = transform.constrain(transform.unconstrain(result.x)).derivative
            return _with_column(result, derivative * (after - before) / (2 * step) * error)
        offset = float(np.clip(slope * error * error if slope else 0.0, -radius, radius))
        trial = profile(result, offset)
        if trial.cov_factor is not None and trial.value > result.value - stopping.DISTANCE**2:
            result = trial
        else:
            radius = 0.25 * abs(offset)
        step = min(_DIFFERENCE * error, 0.1 * size) if curvature > 0 else step
    return None


def _differences(
    middle: SearchResult, sides: list[SearchResult], step: float
) -> tuple[float, float]:
    """Return the slope of the profile, and minus its second derivative."""
    before, after = (each.value - middle.value for each in sides)
    return (after - before) / (2 * step), -(after + before) / step / step


def _with_column(result: SearchResult, column: Array) -> SearchResult:
    assert result.cov_factor is not None
    factor = np.column_stack([result.cov_factor, column])
    return replace(result, status=Status.CONVERGED, cov_factor=factor)
