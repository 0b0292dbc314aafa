"""Trust-region Newton minimisation on the exact Hessian.

Steps are measured against the Hessian's diagonal, so the path does not depend on the units of
the variables. The objective is taken to be minus a log-likelihood, or a pure number like one;
distances to the minimum are then in standard errors.
"""

import math

import numpy as np

from probad._typing import Array
from probad.optim.quadratic import Quadratic, Step
from probad.optim.result import Evaluation, Objective, Solution, Status

# Convergence needs the minimum to be this near, ...
_DISTANCE = 1e-3
# ... and the Hessian to change by no more than this fraction on the way there.
_CURVATURE_TOLERANCE = 1e-7
# The distance that will do when rounding error keeps Newton steps from getting nearer.
_ROUNDING_DISTANCE = 1e-2
# While the Hessian changes by less than this fraction over a step, the quadratic model is sound.
_STEADY_CURVATURE = 0.05
# A step is idle if it would gain less than this fraction of the objective.
_RESOLUTION = 1e-12
_MAX_IDLE_STEPS = 5
# A variable's scale falls by at most this factor in a step, lest an inflection set it loose.
_SCALE_MEMORY = 0.8


def minimize(objective: Objective, start: Array, *, max_evaluations: int = 1000) -> Solution:
    """Find a local minimum, stepping back from wherever the objective is not finite."""
    with np.errstate(all="ignore"):
        return _search(objective, start, max_evaluations)


def _search(objective: Objective, x: Array, max_evaluations: int) -> Solution:
    here = objective(x)
    path = [(x, here.value)]
    if not here.is_finite():
        return Solution(Status.BAD_START, x, here.value, here, 1, path)
    scale = _first_scale(here)
    model = Quadratic(here, scale)
    radius = model.newton_length
    if not model.is_convex:
        radius = 0.5 * min(radius, _length(here.gradient / scale))
    radius = max(radius, 1.0)
    idle_steps = 0

    for evaluations in range(2, max_evaluations + 1):
        step = model.step(radius)
        trial = objective(x + step.offset)
        resolution = _RESOLUTION * max(abs(here.value), 1.0)
        idle_steps = 0 if step.gain >= resolution else idle_steps + 1
        change, agreement = math.inf, -math.inf
        if trial.is_finite():
            if step.is_newton:
                change = model.curvature_change(trial.hessian)
            agreement = _agreement(step, here.value - trial.value, change, here.value)
        if agreement > 0.75:
            radius = max(radius, 2 * step.length)
        elif not agreement >= 0.25:
            radius = 0.25 * step.length

        if agreement > 1e-4:
            x, here, previous = x + step.offset, trial, model
            path.append((x, here.value))
            scale = np.maximum(np.sqrt(np.abs(here.hessian.diagonal())), _SCALE_MEMORY * scale)
            model = Quadratic(here, scale)
            if model.is_convex and is_near_minimum(model.distance, previous.distance, change):
                last = model.step(math.inf)
                x, value = x + last.offset, here.value - last.gain
                return Solution(Status.CONVERGED, x, value, here, evaluations, path)
            # Where the curvature has grown, a step like the one that just worked must still fit.
            if step.length > 0:
                radius *= max(_length(step.offset * scale) / step.length, 1.0)
        if idle_steps == _MAX_IDLE_STEPS or not radius > 0:
            status = Status.FLAT if model.distance < _ROUNDING_DISTANCE else Status.STALLED
            return Solution(status, x, here.value, here, evaluations, path)
    return Solution(Status.STEP_LIMIT, x, here.value, here, max_evaluations, path)


def _first_scale(at: Evaluation) -> Array:
    """One over each variable's natural unit, from the first kind of derivative that has one."""
    scale = np.sqrt(np.abs(at.hessian.diagonal()))
    if scale.all():
        return scale
    scale = np.where(scale > 0, scale, np.abs(at.gradient))
    coupling = np.abs(at.hessian / np.where(scale > 0, scale, math.inf)).max(axis=1)
    return np.where(scale > 0, scale, np.where(coupling > 0, coupling, 1.0))


def _agreement(step: Step, gain: float, change: float, value: float) -> float:
    """The share of the predicted gain that a step delivered."""
    if change < _STEADY_CURVATURE and is_noise(step.gain, gain, value):
        return 1.0
    return gain / step.gain if step.gain > 0 else -math.inf


def is_noise(predicted: float, gain: float, value: float) -> bool:
    """The last gains drown in the rounding of the value, while the derivatives are still good."""
    noise = max(_RESOLUTION * abs(value), _ROUNDING_DISTANCE * _ROUNDING_DISTANCE)
    return predicted < noise and gain > -noise


def is_near_minimum(distance: float, previous: float, change: float) -> bool:
    """Whether one more Newton step on a convex model ends at a strict minimum with its Hessian.

    A small gradient is not enough: it also vanishes on the way to an infimum at infinity. There
    the Hessian keeps changing by half of itself or more with each step, while near a minimum its
    change shrinks with the distance. `change` is that since the distance was `previous`.
    """
    if not change < _STEADY_CURVATURE:
        return False
    if distance >= 0.5 * previous:  # only rounding makes a sound step this poor
        return distance < _ROUNDING_DISTANCE
    return distance < _DISTANCE and change * distance / previous < _CURVATURE_TOLERANCE


def _length(vector: Array) -> float:
    return math.sqrt(vector @ vector)
