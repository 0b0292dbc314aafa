"""Quasi-Newton maximisation, for a function whose Hessian costs many gradients."""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from probad._typing import Array
from probad.optim.result import all_finite

# The value and the gradient at a point, given an error in the gradient that would not matter.
InexactGradient = Callable[[Array, float], tuple[float, Array]]

_ACCURACY, _LEAST_ACCURACY = 1e-2, 0.5  # relative to the decrement, and absolute
_DISTANCE = 1e-4  # the Newton decrement at which it stops
_MOST_TRIALS = 25
_MOST_GROWTH = 20.0  # of the inverse Hessian in an SR1 update, and the most that it may shrink
_WILD = 20.0  # times its longest step, from which a variable is damped
_LEAST_EIGENVALUE = 1e-12  # of the scaled Hessian at the start


@np.errstate(all="ignore")
def maximize(
    function: InexactGradient,
    x: Array,
    at: tuple[float, Array, Array],
    longest: Array,
    iterations: int,
) -> tuple[Array, Array, bool] | None:
    """Search from x, given the value, the gradient and the Hessian there.

    No step changes a variable by more than `longest`. Returns the last point, the estimate of minus
    the inverse Hessian, and whether the point is stationary. None if no step was an ascent.
    """
    value, gradient, hessian = at
    scales = np.sqrt(np.abs(hessian.diagonal()))
    scales[scales == 0] = 1.0
    curvatures, axes = np.linalg.eigh(hessian / scales / scales[:, None])
    # The updates are made in whitened variables, where they lose no digits.
    basis = axes / np.sqrt(np.maximum(np.abs(curvatures), _LEAST_EIGENVALUE)) / scales[:, None]
    inverse, distance = np.eye(x.size), math.inf
    for _ in range(iterations):
        whitened = gradient @ basis
        step = inverse @ whitened
        if (distance := math.sqrt(max(whitened @ step, 0.0))) < _DISTANCE:
            break
        if (is_wild := np.abs(basis @ step) > _WILD * longest).any():
            # Cut as a whole, the step would leave the other variables where they are.
            rows, damping = basis[is_wild], np.abs(gradient[is_wild]) / longest[is_wild]
            with contextlib.suppress(np.linalg.LinAlgError):
                damped = np.linalg.solve(np.eye(x.size) + inverse @ (rows.T * damping) @ rows, step)
                step = damped if whitened @ damped > 0 else step
        direction, slope = basis @ step, float(whitened @ step)
        limit = float(np.min(longest / np.abs(direction)))
        if (found := _line_search(function, x, value, slope, direction, limit)) is None:
            return None
        length, value, gradient = found
        x, step, change = x + length * direction, length * step, whitened - gradient @ basis
        inverse = _updated(inverse, step, change)
    return x, basis @ inverse @ basis.T, distance < _DISTANCE


def _updated(inverse: Array, step: Array, change: Array) -> Array:
    """Update an inverse Hessian by SR1, which learns faster, or by BFGS if that would be wild."""
    if not ((curvature := step @ change) > 0 and np.isfinite(inverse).all()):
        return inverse
    image = inverse @ change
    miss = step - image
    # SR1 multiplies the inverse by this along one direction, and leaves the others.
    growth = 1 + miss @ np.linalg.lstsq(inverse, miss)[0] / (miss @ change)
    if 1 / _MOST_GROWTH < growth < _MOST_GROWTH:
        return inverse + np.outer(miss, miss) / (miss @ change)
    half = np.outer(step, 0.5 * (1 + change @ image / curvature) * step - image) / curvature
    return inverse + half + half.T


def _line_search(
    function: InexactGradient, x: Array, value: float, slope: float, direction: Array, limit: float
) -> tuple[float, float, Array] | None:
    """Return a length that meets the weak Wolfe conditions, with the value and gradient there."""
    low, high, length, best = 0.0, math.inf, min(1.0, limit), None
    accuracy = min(_ACCURACY * math.sqrt(slope), _LEAST_ACCURACY)
    noise = 1e-8 + 1e-13 * abs(value) + 10 * accuracy**2
    for _ in range(_MOST_TRIALS):
        trial, gradient = function(x + length * direction, accuracy)
        gain = trial - value if all_finite(trial, gradient) else -math.inf
        if gain < 1e-4 * length * slope - noise:
            # The peak of the parabola, kept away from both ends.
            high, peak = length, 0.5 * slope * length / (slope - gain / length)
            length = low + (high - low) * min(max((peak - low) / (high - low), 0.1), 0.5)
            continue
        best = length, trial, gradient
        if gradient @ direction < 0.9 * slope or length >= limit:
            break
        low, length = length, min(4 * length, 0.5 * (length + high), limit)
    return best
