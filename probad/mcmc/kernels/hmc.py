"""One transition of static Hamiltonian Monte Carlo, with a random number of steps."""

import math
from typing import Any

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.adaptive_step import adaptive_step
from probad.mcmc.kernels.integrator import MAX_ENERGY_ERROR, draw_momentum
from probad.mcmc.kernels.system import CURRENT, FORWARD, System, compiled, copy_rows


@compiled
def hmc_transition(
    system: System,
    points: Array,
    max_length: float,
    max_depth: int,
    random: np.random.Generator,
    stats: Any,
) -> None:
    """Update the current point. `stats` arrives with `lp` and `step_size`, and is completed."""
    current, end = points[CURRENT], points[FORWARD]
    stats.energy = energy = energy0 = draw_momentum(system, current, stats.lp, random)
    copy_rows(current, end, 4)
    wanted, limit = max_length / stats.step_size, (1 << max_depth) - 1.0
    lp, steps = stats.lp, 1 + int(random.random() * min(wanted, limit))
    stats.reached_max_treedepth = wanted > limit
    halved = 0
    for _ in range(steps):
        lp, energy, halvings, is_reversible = adaptive_step(
            system, points, end, stats.step_size, energy, random, stats
        )
        halved += halvings > 0
        stats.diverging = energy > energy0 + MAX_ENERGY_ERROR
        if stats.diverging or not is_reversible:
            return
    probability = math.exp(min(energy0 - energy, 0.0))
    stats.acceptance_rate = probability * (1 - halved / steps)  # so that few steps are halved
    if random.random() < probability:
        copy_rows(end, current, 2)
        stats.lp, stats.energy, stats.has_moved = lp, energy, True
