"""The step size: a rough search, and then dual averaging towards a target acceptance rate."""

import math
from typing import Any

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.integrator import kick_off, leapfrog
from probad.mcmc.kernels.system import CURRENT, FORWARD, System, compiled, copy_rows

TUNER = np.dtype(
    [
        ("target", "f8"),
        ("log_step", "f8"),
        ("centre", "f8"),  # the log step size that the tuning is drawn towards
        ("excess", "f8"),  # of acceptance over the target, summed since the last search
        ("count", "i8"),
        ("mean_log_step", "f8"),
        ("mean_count", "i8"),  # set to zero to start that mean again
    ]
)

_SHRINKAGE, _DELAY = 0.05, 10  # γ and t₀ of Hoffman and Gelman (2014)
_STEADY_COUNT = 400  # of updates, after which one moves the log step by its excess at most
_GOOD_ERROR = 0.25  # in the energy, which makes for an acceptance rate near 0.8
_MOST_LOG_STEP = 100.0
_JITTER = 0.1  # lest trajectories keep ending at one phase of an orbit


@compiled
def search(
    system: System, points: Array, lp: float, random: np.random.Generator, tuner: Any
) -> None:
    """Double or halve the step size until one step is just good enough, and tune from there."""
    first_energy = kick_off(system, points[CURRENT], lp, random)
    change = 0.0
    while abs(tuner.log_step) <= _MOST_LOG_STEP and not system.halt[0]:
        copy_rows(points[CURRENT], points[FORWARD], 4)
        energy = leapfrog(system, points[FORWARD], math.exp(tuner.log_step), first_energy)[1]
        is_good = abs(energy - first_energy) < _GOOD_ERROR
        if is_good and change < 0:
            break
        was_growing, change = change > 0, math.log(2.0) if is_good else -math.log(2.0)
        tuner.log_step += change
        if was_growing and not is_good:
            break
    tuner.centre = tuner.mean_log_step = tuner.log_step
    tuner.excess, tuner.mean_count = 0.0, 0


@compiled
def tune(tuner: Any, acceptance_rate: float) -> None:
    tuner.count += 1
    tuner.excess += acceptance_rate - tuner.target
    gain = math.sqrt(tuner.count) / (_SHRINKAGE * (tuner.count + _DELAY))
    tuner.log_step = min(max(tuner.centre + gain * tuner.excess, -_MOST_LOG_STEP), _MOST_LOG_STEP)
    tuner.mean_count += 1
    tuner.mean_log_step += (tuner.log_step - tuner.mean_log_step) / tuner.mean_count


def steady(tuner: Any) -> None:
    """Go on from the present step with small corrections, now that it is about right.

    Wild steps waste gradients, and their mean is too cautious.
    """
    tuner["centre"], tuner["excess"] = tuner["log_step"], 0.0
    tuner["count"] = max(tuner["count"], _STEADY_COUNT)


@compiled
def jittered(log_step: float, random: np.random.Generator) -> float:
    return math.exp(log_step) * (1.0 + _JITTER * (2.0 * random.random() - 1.0))
