"""Trust-region Newton minimisation on the exact Hessian.

Steps are measured against the Hessian's diagonal, so the path does not depend on the units of
the variables.
"""

import math
from collections.abc import Callable

import numpy as np

from probad._typing import Array
from probad.optim import stopping
from probad.optim.quadratic import Quadratic, Step
from probad.optim.result import Evaluation, Solution
from probad.optim.status import Status

# A step is idle if its predicted gain is below the resolution of the value.
_MAX_IDLE_STEPS = 5
# A scale falls by at most this factor in a step, or an inflection would allow a huge one.
_SCALE_MEMORY = 0.8


@np.errstate(all="ignore")
def minimize(
    function: Callable[[Array], Evaluation], x: Array, *, max_evaluations: int = 1000
) -> Solution:
    """Find a local minimum from x, stepping back from wherever the function is not finite."""
    here = function(x)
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
        trial = function(x + step.offset)
        resolution = stopping.RESOLUTION * max(abs(here.value), 1.0)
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
            if model.is_convex and stopping.is_near_minimum(
                model.distance, previous.distance, change
            ):
                last = model.step(math.inf)
                x, value = x + last.offset, here.value - last.gain
                return Solution(Status.CONVERGED, x, value, here, evaluations, path)
            # Where the curvature has grown, a step like the one that just worked must still fit.
            if step.length > 0:
                radius *= max(_length(step.offset * scale) / step.length, 1.0)
        if idle_steps == _MAX_IDLE_STEPS or not radius > 0:
            status = Status.FLAT if model.distance < stopping.ROUNDING_DISTANCE else Status.STALLED
            return Solution(status, x, here.value, here, evaluations, path)
    return Solution(Status.STEP_LIMIT, x, here.value, here, max_evaluations, path)


def _first_scale(at: Evaluation) -> Array:
    """Return one over each variable's natural unit, from its first nonzero kind of derivative."""
    scale = np.sqrt(np.abs(at.hessian.diagonal()))
    if scale.all():
        return scale
    scale = np.where(scale > 0, scale, np.abs(at.gradient))
    coupling = np.abs(at.hessian / np.where(scale > 0, scale, math.inf)).max(axis=1)
    return np.where(scale > 0, scale, np.where(coupling > 0, coupling, 1.0))


def _agreement(step: Step, gain: float, change: float, value: float) -> float:
    """Return the fraction of the predicted gain that a step delivered."""
    if change < stopping.STEADY_CURVATURE and stopping.is_noise(step.gain, gain, value):
        return 1.0
    return gain / step.gain if step.gain > 0 else -math.inf


def _length(vector: Array) -> float:
    return math.sqrt(vector @ vector)
