"""The fast path for an objective whose Hessian is costly: BFGS, confirmed by one Hessian."""

import math

import numpy as np

from probad._typing import Array
from probad.inference.search.cholesky_coordinates import CholeskyCoordinates
from probad.inference.search.covariance import covariance_factor
from probad.inference.search.maximizer import Maximizer, SearchResult
from probad.optim import quasi_newton
from probad.optim.differences import DifferencedHessian
from probad.optim.result import all_finite
from probad.optim.status import Status

_ROUNDS = 6  # each of which starts from a new Hessian
_ITERATIONS = 20  # in a round, and one more for each coordinate
# In standard errors: how near the maximum its Hessian is taken, and what counts as 0.
_NEAR, _NEGLIGIBLE = 2e-4, 1e-3
_CONTRACTION, _ROUNDING = 0.05, 1e-7  # of the Newton decrement in a last step, and its floor
_STABLE = 1e-3  # the relative change in the Hessian over the last step
_HUGE_LOG_ERROR = 100.0  # from which a bounded coordinate is all but on its bound
_SAME_VALUE = 1e-6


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
    before = np.zeros((w.size, w.size))
    for _ in range(_ROUNDS):
        value, gradient, hessian = at = differences(w, is_rough=not is_stationary)
        if not all_finite(*at):
            return None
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
                # On the way to a supremum at infinity, a Newton step gains far less than this.
                if not np.linalg.norm(gradient @ factor) < max(_CONTRACTION * distance, _ROUNDING):
                    return None
                if is_stable:
                    return _result(maximizer, coordinates, start, w, value, hessian, factor)
                continue
        if (found := quasi_newton.maximize(function, w, at, longest, _ITERATIONS + w.size)) is None:
            return None
        w, inverse, is_stationary = found
        if (factor := covariance_factor(-inverse)[0]) is not None:
            differences.remember(factor @ factor.T)
    return None


def _result(
    maximizer: Maximizer,
    coordinates: CholeskyCoordinates,
    start: Array,
    w: Array,
    value: float,
    hessian: Array,
    factor: Array,
) -> SearchResult | None:
    """Put a maximum exactly on the boundary that it is next to, if any, and express it in x."""
    objective, errors = maximizer.objective, np.linalg.norm(factor, axis=1)
    is_zero = coordinates.on_boundary(np.abs(w) < _NEGLIGIBLE * errors)
    if is_zero is None or (errors[coordinates.is_transformed] > _HUGE_LOG_ERROR).any():
        return None
    x, jacobian = coordinates.to_x(np.where(is_zero, 0.0, w))
    final, gradient = objective.gradient(x)
    if not final > value - _SAME_VALUE:
        return None
    if is_zero.any():
        held = (
            covariance_factor(hessian[np.ix_(~is_zero, ~is_zero)])[0]
            if not is_zero.all()
            else np.zeros((0, 0))
        )
        assert held is not None
        factor = held
    factor = jacobian[:, ~is_zero] @ factor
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
