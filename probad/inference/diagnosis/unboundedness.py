"""Tests for a log-density that grows without limit along the path of a search."""

import numpy as np

from probad._typing import Mask
from probad.inference.search.maximizer import PROFILE_EVALUATIONS, Maximizer, SearchResult

_NEAR_POLE = 1e-8  # the gap to a pole, relative to the coordinate's size or distance travelled
_LEAST_POWER = 1e-3
_LONG_RUN = np.log(1e8)
_WHOLE_RANGE = np.log(1e100)
_OVERFLOWING = 1e200


@np.errstate(all="ignore")
def unbounded(maximizer: Maximizer, result: SearchResult) -> Mask:
    """Mark the coordinates along which the value has grown without limit."""
    if (found := _at_pole(maximizer, result)).any():
        return found
    if (found := _grew_logarithmically(maximizer, result)).any():
        return found
    if not result.met_infinity and out_of_range(maximizer, result).any():
        return found  # the profile along that path has levelled off
    return _overflowed(maximizer, result)


@np.errstate(all="ignore")
def out_of_range(maximizer: Maximizer, result: SearchResult) -> Mask:
    """Mark the bounded coordinate, if any, that went on until its derivatives left the floats."""
    transform = maximizer.objective.transform
    runs = np.abs(transform.unconstrain(result.x) - transform.unconstrain(result.start))
    runs = np.nan_to_num(np.where(transform.is_bounded, runs, 0.0), posinf=0.0)
    return (runs > _WHOLE_RANGE) & (np.arange(runs.size) == runs.argmax())


def _at_pole(maximizer: Maximizer, result: SearchResult) -> Mask:
    """Detect −c log(gap), whose derivative is c/gap and whose second derivative is c/gap²."""
    slope, curvature = np.abs(result.gradient), result.hessian.diagonal()
    origins = np.array([np.zeros(slope.size), result.start, maximizer.objective.start])
    gap, size = slope / curvature, np.abs(result.x - origins).max(axis=0)
    return (curvature > 0) & (slope * gap > _LEAST_POWER) & (gap < _NEAR_POLE * size)


def _grew_logarithmically(maximizer: Maximizer, result: SearchResult) -> Mask:
    """Detect a profile that grows linearly in log(x), over a path of many powers of ten."""
    points = np.array([x for x, _ in result.path])
    has_bound = np.isfinite(maximizer.objective.lower)
    bound = np.where(has_bound, maximizer.objective.lower, 0.0)
    gaps = points - bound
    runs = np.log(np.abs(gaps[-1] / gaps[(gaps != 0).argmax(axis=0), np.arange(bound.size)]))
    # An unbounded coordinate that shrinks is only passing through zero.
    lengths = np.nan_to_num(np.where(has_bound, np.abs(runs), runs), posinf=0.0)
    index = lengths.argmax()
    if lengths[index] < _LONG_RUN:
        return lengths > _LONG_RUN

    def profile(fraction: float) -> float:
        gap = gaps[-1, index] * np.exp((fraction - 1) * runs[index])
        fixed = np.arange(bound.size) == index
        nearest = points[np.abs(np.log(np.abs(gaps[:, index] / gap))).argmin()]
        start = np.where(fixed, bound + gap, nearest)
        return maximizer.maximize(start, fixed, PROFILE_EVALUATIONS).value

    early, late = profile(1 / 3), profile(2 / 3)
    return (lengths > _LONG_RUN) & (result.value - late > max(0.5 * (late - early), 1.0))


def _overflowed(maximizer: Maximizer, result: SearchResult) -> Mask:
    """Detect a search that ended in overflow, and mark the coordinates that raised the value."""
    has_overflowed = result.met_infinity
    if np.abs(result.hessian.diagonal()).max() > _OVERFLOWING:
        at_start = maximizer.objective.dense_hessian(result.start)[2]
        has_overflowed |= np.abs(at_start.diagonal()).max() ** 2 < _OVERFLOWING
    # In u, since beside a bound the slope in x is huge even where the value has levelled off.
    transform = maximizer.objective.transform
    u, first = transform.unconstrain(result.x), transform.unconstrain(result.start)
    slope = result.gradient * transform.constrain(u).derivative
    gain = np.nan_to_num(slope * (u - first), posinf=0.0)
    return has_overflowed & (gain > max(0.01 * gain.max(), 1.0))
