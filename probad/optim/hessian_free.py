"""Minimisation over many variables without a dense Hessian.

SciPy's methods are not scale-invariant, so the variables are first scaled by their curvature.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from probad._typing import Array, Mask
from probad.optim.result import Solution, all_finite
from probad.optim.status import Status
from probad.optim.stopping import DISTANCE, RESOLUTION

ValueAndGradient = Callable[[Array], tuple[float, Array]]
Product = Callable[[Array, Array], Array]  # the Hessian at a point times a direction

_ROUNDS = 12
_ITERATIONS = {"lbfgs": 500, "newton-cg": 25}  # in a round, after which the scale is renewed
_RANDOM_VECTORS, _EQUILIBRATIONS = 4, 12
_LAST_STEPS = 4
_NO_CURVATURE = 1e-13  # as a fraction of a typical variable's
_LEAST_SHARE = 1e-5  # of a null direction's largest component
_MOST_NULL_DIRECTIONS = 20


@np.errstate(all="ignore")
def minimize(function: ValueAndGradient, product: Product, x: Array, method: str) -> Solution:
    """Minimise by "lbfgs" or "newton-cg", from an x at which the function is finite."""
    scale, value = np.ones(x.size), function(x)[0]
    for _ in range(_ROUNDS):
        scale, before = _equilibrated(product, x, scale), value
        x, value = _descend(function, product, x, scale, method)
        if before - value < 1.0:  # only now is a Newton step worth its cost
            step, distance = _newton_step(function, product, x, scale)
            if distance < DISTANCE:
                return _finish(function, product, x, scale, step)
            if before == value:
                if not function(x + step)[0] < value:
                    break
                x = x + step
    return Solution(Status.STALLED, x, value)


@np.errstate(all="ignore")
def null_space(product: Product, x: Array) -> tuple[Mask, int]:
    """Mark the variables in directions in which the Hessian at x is 0, and count the directions.

    Conjugate gradients recover a random vector from its product, less its part in the null space.
    Each direction of several variables takes a solve, so only so many of those are counted.
    """
    from scipy.sparse.linalg import cg

    hessian = _scaled_hessian(product, x, _equilibrated(product, x, np.ones(x.size)))
    random, found = np.random.default_rng(0), np.zeros((0, x.size))
    is_flat = hessian @ random.normal(size=x.size) == 0
    is_null = is_flat.copy()
    for _ in range(_MOST_NULL_DIRECTIONS):
        probe = random.normal(size=x.size)
        probe = np.where(is_flat, 0.0, probe + np.sign(probe))
        probe -= found.T @ (found @ probe)
        lost = probe - cg(hessian, hessian @ probe, rtol=1e-12, maxiter=2000)[0]
        takes_part = np.abs(lost) > _LEAST_SHARE * max(np.abs(lost).max(), 1.0)
        if not (takes_part.any() and abs(lost @ (hessian @ lost)) < _NO_CURVATURE * (lost @ lost)):
            break
        is_null |= takes_part
        found = np.vstack([found, lost / np.linalg.norm(lost)])
    return is_null, int(is_flat.sum()) + len(found)


def _scaled_hessian(product: Product, x: Array, scale: Array) -> Any:
    from scipy.sparse.linalg import LinearOperator

    return LinearOperator((x.size,) * 2, lambda v: product(x, v / scale) / scale, dtype=float)


def _equilibrated(product: Product, x: Array, scale: Array) -> Array:
    """Return a scale at which the Hessian's rows have lengths near 1, found by random products."""
    random = np.random.default_rng(0)
    for _ in range(_EQUILIBRATIONS):
        signs = random.choice([-1.0, 1.0], (_RANDOM_VECTORS, x.size))
        lengths = np.abs([product(x, each / scale) / scale for each in signs]).max(axis=0)
        lengths = np.where((lengths > 0) & (lengths < math.inf), lengths, 1.0)
        scale = scale * np.sqrt(lengths)
        if np.abs(np.log(lengths)).max() < 2:
            break
    return scale


def _descend(
    function: ValueAndGradient, product: Product, x: Array, scale: Array, method: str
) -> tuple[Array, float]:
    """Run one round of SciPy's method, and return the best point with its value."""
    from scipy import optimize

    first = function(x)[0]
    best = x, first

    def scaled(z: Array) -> tuple[float, Array]:
        nonlocal best
        point = x + z / scale
        value, gradient = function(point)
        if not all_finite(value, gradient):
            # A line search needs a finite value to step back from.
            return first + abs(first - best[1]) + 1.0, np.zeros(x.size)
        best = (point, value) if value < best[1] else best
        return value, gradient / scale

    def hessp(z: Array, direction: Array) -> Array:
        return np.nan_to_num(product(x + z / scale, direction / scale) / scale)

    origin, options = np.zeros(x.size), {"maxiter": _ITERATIONS[method], "gtol": 1e-5}
    if method == "lbfgs":
        options |= {"ftol": 1e-15, "maxcor": 20, "maxls": 40}
        optimize.minimize(scaled, origin, jac=True, method="L-BFGS-B", options=options)
    else:
        options |= {"initial_trust_radius": math.sqrt(x.size), "max_trust_radius": 1e100}
        optimize.minimize(scaled, origin, (), "trust-ncg", jac=True, hessp=hessp, options=options)
    return best


def _newton_step(
    function: ValueAndGradient, product: Product, x: Array, scale: Array
) -> tuple[Array, float]:
    """Return the step by conjugate gradients, and the Newton decrement: inf if it leads uphill."""
    from scipy.sparse.linalg import cg

    gradient = function(x)[1] / scale
    hessian = _scaled_hessian(product, x, scale)
    step, _ = cg(hessian, -gradient, rtol=1e-6, maxiter=min(10 * x.size, 2000))
    squared = -gradient @ step
    return step / scale, math.sqrt(squared) if squared >= 0 else math.inf


def _finish(
    function: ValueAndGradient, product: Product, x: Array, scale: Array, step: Array
) -> Solution:
    """Take the last Newton steps, which vanish towards a minimum but not towards an infimum."""
    value, steps = function(x)[0], []
    for _ in range(_LAST_STEPS):
        if not (found := function(x + step)[0]) < value + DISTANCE**2 + RESOLUTION * abs(value):
            break
        x, value = x + step, found
        steps.append(step)
        scale = _equilibrated(product, x, scale)
        step, _ = _newton_step(function, product, x, scale)
    if len(steps) < _LAST_STEPS:
        return Solution(Status.CONVERGED, x, value, drift=np.zeros(x.size))
    is_steady = (np.diff(np.log(np.abs(steps)), axis=0) > -0.5).all(axis=0)
    is_long = (np.sign(steps) == np.sign(step)).all(axis=0) & (abs(step) > 1e-3 * abs(x))
    return Solution(Status.CONVERGED, x, value, drift=np.where(is_steady & is_long, step, 0.0))
