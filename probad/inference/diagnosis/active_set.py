"""The active set: coordinates that must be fixed for the others to have a strict maximum."""

import math

import numpy as np

from probad._typing import Array, Mask
from probad.inference.search.covariance import principal_axes
from probad.inference.search.maximizer import Maximizer, SearchResult
from probad.modeling.objective import Objective
from probad.optim.status import Status

# A change in the log-density below this is ignored.
NEGLIGIBLE = 1e-6
# A direction with less than this fraction of the largest scaled curvature is as good as flat.
_WEAK = 1e-8
_TEST_DROP = 0.02  # at a fifth of a standard error
_MOST_ROUNDS = 12
_MOST_SUPPORT_TESTS = 200


class ActiveSet:
    """Fixes coordinates, a few at a time, and maximises over the rest.

    Attributes:
        at_bound: The coordinates at a declared bound, with a gradient that points outwards.
        at_support: Those for which the data are impossible a little further on.
        flat: Those that alone have no curvature.
        collinear: The largest components of the eigenvectors with the least curvature.
        result: The last search, which has a covariance if the rest have a strict maximum.
    """

    def __init__(self, maximizer: Maximizer, result: SearchResult) -> None:
        objective, self.result = maximizer.objective, result
        masks = np.zeros((5, result.x.size), dtype=bool)
        self.at_bound, self.at_support, self.flat, self.collinear, self.fixed = masks
        for _ in range(_MOST_ROUNDS):
            last, free, moved = self.result, ~self.fixed, None
            if (found := free & _at_bound(objective, last)).any():
                self.at_bound |= found
                bounds = np.where(last.gradient < 0, objective.lower, objective.upper)
                moved = maximizer.maximize(np.where(found, bounds, last.x), self.fixed | found)
            elif (found := _at_support_boundary(objective, last, free)).any():
                self.at_support |= found
            elif (found := free & _is_flat(objective, last)).any():
                self.flat |= found
            else:
                self.collinear |= (found := _collinear(last, free))
            self.fixed |= found
            if moved and moved.status is Status.BAD_START:
                moved = None  # the objective is undefined on the bound itself
            if not moved or moved.value < last.value - NEGLIGIBLE:
                moved = maximizer.maximize(last.x, self.fixed)
            self.result = moved
            if moved.cov_factor is not None or moved.status is Status.BAD_START:
                break


def typical_size(objective: Objective, u: Array, result: SearchResult) -> Array:
    """Return a scale for each unconstrained coordinate, computed without derivatives."""
    size = np.maximum(np.abs(u), np.abs(result.x - objective.start))
    return np.where(objective.transform.is_bounded | (size == 0), 1.0, size)


def _at_bound(objective: Objective, result: SearchResult) -> Mask:
    """Mark the coordinates that are near a bound, with a gradient that keeps its sign up to it."""
    slope = np.abs(result.gradient)
    bound = np.where(result.gradient < 0, objective.lower, objective.upper)
    gap = np.abs(result.x - bound)
    room = np.minimum(np.abs(objective.start - bound), 0.01 * (objective.upper - objective.lower))
    is_near = (slope * gap < 100 * NEGLIGIBLE) & (gap <= room)
    return is_near & (slope > 0.5 * gap * np.abs(result.hessian.diagonal()))


def _at_support_boundary(objective: Objective, result: SearchResult, free: Mask) -> Mask:
    """Mark the free coordinates in which a tiny step makes the value -inf."""
    x, found = result.x, np.zeros_like(free)
    by_gradient = 1e-9 * max(abs(result.value), 1.0) / np.abs(result.gradient)
    step = np.minimum(by_gradient, 1e-5 / np.sqrt(np.abs(result.hessian.diagonal())))
    # On a plateau neither gives a length, and far from x any formula may fail.
    size = np.maximum(np.abs(x), np.abs(x - result.start))
    size = np.where(size > 0, size, size.max())
    step = np.maximum(np.minimum(step, 1e-6 * size), 4 * np.spacing(np.abs(x)))
    trials = []
    for index in np.flatnonzero(free)[:_MOST_SUPPORT_TESTS]:
        for side in (-1, 1):
            trial = x.copy()
            trial[index] += side * step[index]
            if objective.lower[index] < trial[index] < objective.upper[index]:
                trials.append((index, trial))
    objective.evaluate_batch(trial for _, trial in trials)
    for index, trial in trials:
        found[index] |= objective.comparable_value(trial) == -math.inf
    return found


def _is_flat(objective: Objective, result: SearchResult) -> Mask:
    """Mark the coordinates whose curvature is negligible over their typical size."""
    u = objective.transform.unconstrain(result.x)
    size = objective.transform.constrain(u).derivative * typical_size(objective, u, result)
    is_flat = np.abs(result.hessian.diagonal()) * size**2 < 100 * NEGLIGIBLE
    # An estimate that happens to be near 0 has a tiny size, but a real peak.
    may_be_peak = is_flat & ~objective.transform.is_bounded & (result.hessian.diagonal() < 0)
    if objective.has_given_start:  # which tells the size, unless it is 0
        may_be_peak &= objective.start == 0
    for index in np.flatnonzero(may_be_peak).tolist():
        is_flat[index] = not _falls_as_quadratic(objective, result, index)
    return is_flat


def _falls_as_quadratic(objective: Objective, result: SearchResult, index: int) -> bool:
    """Tell whether the value falls as the Hessian predicts, on both sides along one coordinate."""
    step = np.zeros(result.x.size)
    step[index] = math.sqrt(2 * _TEST_DROP) / np.sqrt(-result.hessian[index, index])
    drops = (result.value - objective.comparable_value(result.x + s * step) for s in (-1, 1))
    return all(0.5 < drop / _TEST_DROP < 2 for drop in drops)


def _collinear(result: SearchResult, free: Mask) -> Mask:
    """Mark the coordinate that moves most along each weak axis, or else along Newton's step."""
    from scipy.linalg import qr

    curvatures, axes, scale = principal_axes(result.hessian[np.ix_(free, free)])
    weak = axes[:, curvatures <= _WEAK * curvatures[-1]]
    if not weak.size:
        weak = np.nan_to_num(axes @ (result.gradient[free] / scale @ axes / curvatures))[:, None]
    found = np.zeros_like(free)
    found[np.flatnonzero(free)[qr(weak.T, mode="r", pivoting=True)[1][: weak.shape[1]]]] = True
    return found
