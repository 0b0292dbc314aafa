"""Minimise over many variables without a dense Hessian.

SciPy's methods are not indifferent to units, so the variables are first scaled by their curvature.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from probad._typing import Array

ValueAndGradient = Callable[[Array], tuple[float, Array]]
Product = Callable[[Array, Array], Array]  # the Hessian at a point times a direction

_ROUNDS = 12
_ITERATIONS = {"lbfgs": 500, "newton-cg": 25}  # in a round, after which the scale is renewed
_PROBES, _BALANCINGS = 4, 12
_DISTANCE = 1e-3  # in standard errors
_LAST_STEPS = 4


class Approach(NamedTuple):
    x: Array
    value: float
    is_stationary: bool
    drift: Array  # the Newton step in those variables where it does not shrink


@np.errstate(all="ignore")
def approach(function: ValueAndGradient, product: Product, x: Array, method: str) -> Approach:
    """`method` is "lbfgs" or "newton-cg". The function must be finite at the start."""
    scale, value = np.ones(x.size), function(x)[0]
    for _ in range(_ROUNDS):
        scale, before = _balanced(product, x, scale), value
        x, value = _descend(function, product, x, scale, method)
        if before - value < 1.0:  # only now is a Newton step worth its cost
            step, distance = _newton_step(function, product, x, scale)
            if distance < _DISTANCE:
                return _finish(function, product, x, scale, step)
            if before == value:
                if not function(x + step)[0] < value:
                    break
                x = x + step
    return Approach(x, value, False, np.zeros(x.size))


def _balanced(product: Product, x: Array, scale: Array) -> Array:
    """A scale at which the Hessian's rows have lengths near 1, found by random products."""
    random = np.random.default_rng(0)
    for _ in range(_BALANCINGS):
        signs = random.choice([-1.0, 1.0], (_PROBES, x.size))
        lengths = np.abs([product(x, each / scale) / scale for each in signs]).max(axis=0)
        lengths = np.where((lengths > 0) & (lengths < math.inf), lengths, 1.0)
        scale = scale * np.sqrt(lengths)
        if np.abs(np.log(lengths)).max() < 2:
            break
    return scale


def _descend(
    function: ValueAndGradient, product: Product, x: Array, scale: Array, method: str
) -> tuple[Array, float]:
    from scipy.optimize import minimize

    first = function(x)[0]
    best = x, first

    def scaled(z: Array) -> tuple[float, Array]:
        nonlocal best
        point = x + z / scale
        value, gradient = function(point)
        if not (math.isfinite(value) and np.isfinite(gradient).all()):
            # A line search needs a finite height to step back from.
            return first + abs(first - best[1]) + 1.0, np.zeros(x.size)
        best = (point, value) if value < best[1] else best
        return value, gradient / scale

    options = {"maxiter": _ITERATIONS[method], "gtol": 1e-5}
    if method == "lbfgs":
        options |= {"ftol": 1e-15, "maxcor": 20, "maxls": 40}
        minimize(scaled, np.zeros(x.size), jac=True, method="L-BFGS-B", options=options)
    else:
        options |= {"initial_trust_radius": math.sqrt(x.size), "max_trust_radius": 1e100}
        minimize(
            scaled,
            np.zeros(x.size),
            jac=True,
            hessp=lambda z, v: np.nan_to_num(product(x + z / scale, v / scale) / scale),
            method="trust-ncg",
            options=options,
        )
    return best


def _newton_step(
    function: ValueAndGradient, product: Product, x: Array, scale: Array
) -> tuple[Array, float]:
    """The step, and its length in standard errors. That is infinite if it leads nowhere."""
    from scipy.sparse.linalg import LinearOperator, cg

    gradient = function(x)[1] / scale
    hessian = LinearOperator((x.size,) * 2, lambda v: product(x, v / scale) / scale, dtype=float)
    step, _ = cg(hessian, -gradient, rtol=1e-6, maxiter=min(10 * x.size, 2000))
    squared = -gradient @ step
    return step / scale, math.sqrt(squared) if squared >= 0 else math.inf


def _finish(
    function: ValueAndGradient, product: Product, x: Array, scale: Array, step: Array
) -> Approach:
    """Towards a minimum Newton's steps soon vanish. Towards an infimum they keep their length."""
    value, steps = function(x)[0], []
    for _ in range(_LAST_STEPS):
        if not (found := function(x + step)[0]) < value + _DISTANCE**2 + 1e-12 * abs(value):
            break
        x, value = x + step, found
        steps.append(step)
        scale = _balanced(product, x, scale)
        step, _ = _newton_step(function, product, x, scale)
    if len(steps) < _LAST_STEPS:
        return Approach(x, value, True, np.zeros(x.size))
    is_steady = (np.diff(np.log(np.abs(steps)), axis=0) > -0.5).all(axis=0)
    is_long = (np.sign(steps) == np.sign(step)).all(axis=0) & (abs(step) > 1e-3 * abs(x))
    return Approach(x, value, True, np.where(is_steady & is_long, step, 0.0))
