"""Maximisation over a coordinate in which the value changes only by steps, as at a change point."""

import math

import numpy as np

from probad._typing import Array, Mask
from probad.inference.search.maximizer import PROFILE_EVALUATIONS, Maximizer, SearchResult
from probad.inference.search.peaks import slice_values
from probad.modeling.objective import Objective

_MOST_TESTED = 12  # coordinates
_OFFSETS = 2.0 ** np.arange(-20, 45)  # that find the extent of the steps
_PROFILE_POINTS, _SLICE_POINTS, _ZOOMS = 24, 256, 3
_CANDIDATES = 4  # of a profile or a slice, at each of which the other coordinates are refitted
_MOST_ROUNDS = 10
_LEAST_GAIN = 1e-7


def step_ranges(objective: Objective, result: SearchResult) -> dict[int, tuple[float, float]]:
    """Return each coordinate that has an effect but no derivative, with the range of its steps."""
    x, ranges = result.x, {}
    has_no_derivative = (result.gradient == 0) & ~result.hessian.any(axis=0)
    for index in np.flatnonzero(has_no_derivative)[:_MOST_TESTED].tolist():
        lower, upper = objective.lower[index], objective.upper[index]
        offsets = (abs(x[index]) or 1.0) * _OFFSETS
        positions = np.concatenate([x[index] - offsets[::-1], x[index] + offsets])
        positions = positions.clip(np.nextafter(lower, upper), np.nextafter(upper, lower))
        for _ in range(3):  # narrow the range down to where the value changes
            values = slice_values(objective, x, index, positions)
            positions, values = positions[values > -math.inf], values[values > -math.inf]
            if not (changes := np.flatnonzero(np.abs(np.diff(values)) > _LEAST_GAIN)).size:
                break
            ends = positions[changes[0]], positions[changes[-1] + 1]
            # On a plateau of a smooth function, the derivative returns where the value changes.
            around = positions[np.concatenate([changes[[0, -1]], changes[[0, -1]] + 1])]
            if any(objective.hessian(_moved(x, index, at))[1][index] != 0 for at in around):
                break
            positions = np.linspace(*ends, 64)
        else:
            ranges[index] = ends
    return ranges


def best_steps(
    maximizer: Maximizer, result: SearchResult, ranges: dict[int, tuple[float, float]]
) -> SearchResult:
    """Search the whole range of each such coordinate in turn, with the others refitted."""
    fixed = np.isin(np.arange(result.x.size), list(ranges))
    for _ in range(_MOST_ROUNDS):
        before = result.value
        for index, ends in ranges.items():
            coarse = np.linspace(*ends, _PROFILE_POINTS + 2)[1:-1]
            profile = [_refitted(maximizer, result, fixed, index, at) for at in coarse]
            for near in [result, *sorted(profile, key=_depth)[:_CANDIDATES]]:
                result = _higher(result, _climb(maximizer, near, fixed, index, ends))
        if len(ranges) == 1 or result.value <= before:
            break
    return result


def _climb(
    maximizer: Maximizer, best: SearchResult, fixed: Mask, index: int, ends: tuple[float, float]
) -> SearchResult:
    """Alternate between the best steps of a slice and a refit of the other coordinates."""
    for _ in range(_MOST_ROUNDS):
        before, (low, high) = best, ends
        positions, values = np.zeros(0), np.zeros(0)
        for _ in range(_ZOOMS):
            grid = np.linspace(low, high, _SLICE_POINTS)
            positions = np.append(positions, grid)
            values = np.append(values, slice_values(maximizer.objective, best.x, index, grid))
            centre, reach = positions[values.argmax()], (high - low) / 32
            low, high = max(centre - reach, ends[0]), min(centre + reach, ends[1])
        for level in np.unique(values)[: -_CANDIDATES - 1 : -1]:
            middle = np.quantile(positions[values == level], 0.5, method="nearest")
            best = _higher(best, _refitted(maximizer, before, fixed, index, middle))
        if best is before:
            break
    return best


def _refitted(
    maximizer: Maximizer, near: SearchResult, fixed: Mask, index: int, position: float
) -> SearchResult:
    objective = maximizer.objective
    start = _moved(objective.off_bounds(near.x, objective.start), index, position)
    return maximizer.maximize(start, fixed, PROFILE_EVALUATIONS, max_log_step=2.0)


def _moved(x: Array, index: int, position: float) -> Array:
    return np.where(np.arange(x.size) == index, position, x)


def _depth(result: SearchResult) -> float:
    return -result.value if math.isfinite(result.value) else math.inf


def _higher(first: SearchResult, second: SearchResult) -> SearchResult:
    """Choose a result. A segment of one row can be fitted exactly, which is no maximum."""
    if (first.cov_factor is None) != (second.cov_factor is None) and _is_singular(first, second):
        return second if first.cov_factor is None else first
    return second if _depth(second) < _depth(first) - _LEAST_GAIN else first


def _is_singular(*results: SearchResult) -> bool:
    """Tell whether a search without a maximum ended with an enormous curvature beside another's."""
    failed, regular = sorted(results, key=lambda each: each.cov_factor is not None)
    curvatures = [np.abs(each.hessian.diagonal()) for each in (failed, regular)]
    return bool(((curvatures[0] > 1e16 * curvatures[1]) & (curvatures[1] > 0)).any())
