"""Step size adaptation: a doubling search, then dual averaging to a target acceptance rate."""

import math
from typing import Any

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.integrator import draw_momentum, leapfrog
from probad.mcmc.kernels.system import CURRENT, FORWARD, System, compiled, copy_rows

# The fields that dual averaging keeps in a chain's state record.
FIELDS = [
    ("target_accept", "f8"),
    ("log_step", "f8"),
    ("mu", "f8"),  # the log step size that the iterates are shrunk towards
    ("excess", "f8"),  # of acceptance over the target, summed since the last search
    ("count", "i8"),
    ("mean_log_step", "f8"),
    ("mean_count", "i8"),  # set to zero to restart that mean
]

_GAMMA, _T0 = 0.05, 10  # as in Hoffman and Gelman (2014)
_TARGET_ENERGY_ERROR = 0.25  # gives an acceptance rate near 0.8
_MAX_LOG_STEP = 100.0
_JITTER = 0.1  # so that trajectories do not all end at one phase of an orbit


@compiled
def search(system: System, points: Array, random: np.random.Generator, state: Any) -> None:
    """Double or halve the step size until one step is just accurate enough, and restart there."""
    energy0 = draw_momentum(system, points[CURRENT], state.lp, random)
    change = 0.0
    while abs(state.log_step) <= _MAX_LOG_STEP and not system.halt[0]:
        copy_rows(points[CURRENT], points[FORWARD], 4)
        energy = leapfrog(system, points[FORWARD], math.exp(state.log_step), energy0)[1]
        is_good = abs(energy - energy0) < _TARGET_ENERGY_ERROR
        if is_good and change < 0:
            break
        was_growing, change = change > 0, math.log(2.0) if is_good else -math.log(2.0)
        state.log_step += change
        if was_growing and not is_good:
            break
    state.mu = state.mean_log_step = state.log_step
    state.excess, state.mean_count = 0.0, 0


@compiled
def update(state: Any, acceptance_rate: float) -> None:
    state.count += 1
    state.excess += acceptance_rate - state.target_accept
    gain = math.sqrt(state.count) / (_GAMMA * (state.count + _T0))
    state.log_step = min(max(state.mu + gain * state.excess, -_MAX_LOG_STEP), _MAX_LOG_STEP)
    state.mean_count += 1
    state.mean_log_step += (state.log_step - state.mean_log_step) / state.mean_count


@compiled
def jittered(log_step: float, random: np.random.Generator) -> float:
    return math.exp(log_step) * (1.0 + _JITTER * (2.0 * random.random() - 1.0))
