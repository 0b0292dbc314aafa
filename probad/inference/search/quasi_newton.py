"""The fast path for an objective whose Hessian is costly: quasi-Newton steps, then one Hessian."""

import math

import numpy as np

from probad._typing import Array, Mask
from probad.inference.search.cholesky_coordinates import CholeskyCoordinates
from probad.inference.search.covariance import covariance_factor
from probad.inference.search.maximizer import Maximizer, SearchResult
from probad.optim import quasi_newton
from probad.optim.differences import DifferencedHessian
from probad.optim.result import all_finite
from probad.optim.status import Status

_ROUNDS = 6  # each of which starts from a new Hessian
_FAR_OFF = -1e4  # a value below which a round that gains a tenth is free, as in the wrong units
_ITERATIONS = 20  # in a round, and one more for each coordinate
# In standard errors: how near the maximum its Hessian is taken, and what counts as 0.
_NEAR, _NEGLIGIBLE = 2e-4, 1e-3
_VANISHING = 1e-4  # likewise for a correlated deviation, which is 0 only by some symmetry
_CONTRACTION, _ROUNDING = 0.05, 1e-7  # of the Newton decrement in a last step, and its floor
_STABLE = 1e-3  # the relative change in the Hessian over the last step
_HUGE_LOG_ERROR = 100.0  # from which a bounded coordinate is all but on its bound
_TEST_STEP, _HUGE_STEP = 0.1, 100.0  # in standard errors, and in the size of the estimate
_SAME_VALUE = 1e-6
_RESTART = 0.1  # the least deviation from which a search resumes, relative to the start


@np.errstate(all="ignore")
def quasi_newton_search(
    maximizer: Maximizer, start: Array, max_log_step: float
) -> SearchResult | None:
    """Return a strict maximum, which may have singular covariance blocks, or else None."""
    objective, coordinates = maximizer.objective, CholeskyCoordinates(maximizer.objective, start)

    def function(w: Array, accuracy: float = 0.0) -> tuple[float, Array]:
        x, jacobian = coordinates.to_x(w)
        value, gradient = objective.approximate_gradient(x, accuracy)
        if maximizer.callback:
            maximizer.callback(x, value)
        return value, gradient @ jacobian

    def beside(w: Array, accuracy: float) -> Array:
        x, jacobian = coordinates.to_x(w)
        return objective.gradient_beside_last(x, accuracy) @ jacobian

    w, unbounded = coordinates.start, np.full(start.size, math.inf)
    differences, is_stationary = DifferencedHessian(function, beside, -unbounded, unbounded), False
    longest = np.where(coordinates.is_logarithmic, max_log_step, math.inf)
    before, rounds, value = np.zeros((w.size, w.size)), 0, 0.0
    while (rounds := rounds + 1) <= _ROUNDS:
        earlier = value
        value, gradient, hessian = at = differences(w, is_rough=not is_stationary)
        if not all_finite(*at):
            return None
        if earlier < _FAR_OFF and value > 0.9 * earlier:
            rounds -= 1
        if is_stationary:
            factor, condition = covariance_factor(hessian)
            if factor is None or differences.is_flat.any():
                return None
            # On a curved ridge, a point that is slightly off it has a curvature, which then fades.
            distance, change = (
                np.linalg.norm(gradient @ factor),
                np.abs(factor.T @ (hessian - before) @ factor).max(),
            )
            before, is_stable = hessian, distance * condition < _STABLE or change < _STABLE
            if distance < _NEAR:
                w = w + factor @ (gradient @ factor)
                value, gradient = function(w)
                # At a factor's zeros, the gradient is only rounding that the map has magnified.
                gradient[coordinates.in_factors & (np.abs(w) < _ROUNDING)] = 0.0
                # On the way to a supremum at infinity, a Newton step gains far less than this.
                if not np.linalg.norm(gradient @ factor) < max(_CONTRACTION * distance, _ROUNDING):
                    return None
                if _is_plateau(function, w, value, hessian, ~coordinates.in_factors):
                    return None
                if is_stable:
                    return _result(maximizer, coordinates, start, w, value, factor)
                continue
        if (found := quasi_newton.maximize(function, w, at, longest, _ITERATIONS + w.size)) is None:
            return None
        w, inverse, is_stationary = found
        if (turned := coordinates.pivot(w)) is not None:
            w, differences = turned, DifferencedHessian(function, beside, -unbounded, unbounded)
        elif (factor := covariance_factor(-inverse)[0]) is not None:
            differences.remember(factor @ factor.T)
    return None


def resumed_search(
    maximizer: Maximizer, stalled: SearchResult, max_log_step: float
) -> SearchResult | None:
    """Search with the deviations at which Newton's method stalled, as at a singular matrix."""
    start = maximizer.objective.start.copy()
    for deviations, _, _ in maximizer.objective.covariance_blocks:
        start[deviations] = np.maximum(stalled.x[deviations], _RESTART * start[deviations])
    found = quasi_newton_search(maximizer, start, max_log_step)
    return found if found and found.value > stalled.value - _SAME_VALUE else None


def _is_plateau(
    function: quasi_newton.InexactGradient, w: Array, value: float, hessian: Array, chosen: Mask
) -> bool:
    """Tell whether the value fails to fall on both sides of a coordinate with a huge error.

    A search that starts far out has nothing else by which to tell.
    """
    steps = _TEST_STEP / np.sqrt(-hessian.diagonal())
    return not all(
        0.25 < (value - function(w + side * np.eye(1, w.size, k)[0], 0.0)[0]) / _TEST_STEP**2 < 1
        for k in np.flatnonzero(chosen & (steps > _HUGE_STEP * np.abs(w))).tolist()
        for side in (steps[k], -steps[k])
    )


def _result(
    maximizer: Maximizer,
    coordinates: CholeskyCoordinates,
    start: Array,
    w: Array,
    value: float,
    factor: Array,
) -> SearchResult | None:
    """Put a maximum exactly on the boundary that it is next to, if any, and express it in x."""
    objective, errors = maximizer.objective, np.linalg.norm(factor, axis=1)
    is_zero = coordinates.on_boundary(np.abs(w) < _NEGLIGIBLE * errors)
    if is_zero is None or (errors[coordinates.is_transformed] > _HUGE_LOG_ERROR).any():
        return None
    w, held, without = np.where(is_zero, 0.0, w), [np.eye(w.size)[is_zero]], np.zeros_like(is_zero)
    for k, row, in_w in coordinates.rows(w) if is_zero.any() else ():
        if (np.abs(row) <= _VANISHING * np.linalg.norm(in_w @ factor, axis=1)).all():
            without[k] = True
            held.append(in_w[(in_w[:, ~is_zero] != 0).any(axis=1)])
    x, jacobian = coordinates.to_x(w, without, is_inside=False)
    final, gradient = objective.gradient(x)
    if not final > value - _SAME_VALUE:
        return None
    if is_zero.any():  # the covariance given those that are held
        normals = np.vstack(held) @ factor
        factor = factor @ np.linalg.qr(normals.T, mode="complete")[0][:, len(normals) :]
    factor = jacobian[:, ~is_zero] @ factor[~is_zero]
    factor[(x == objective.lower) | (x == objective.upper)] = 0.0
    sizes = np.linalg.norm(factor, axis=1)
    sizes[sizes == 0] = math.inf
    root = np.linalg.pinv(factor / sizes[:, None]) / sizes
    objective.remember_hessian(hessian := -root.T @ root)
    faults = {Status.AT_BOUND: coordinates.entries_at_bound(x)} if is_zero.any() else {}
    path = [(start, -math.inf), (x, final)]
    return SearchResult(
        Status.CONVERGED, x, final, gradient, hessian, factor, path, was_easy=True, faults=faults
    )
