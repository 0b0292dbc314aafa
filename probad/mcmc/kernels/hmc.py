"""One transition of plain Hamiltonian Monte Carlo, with a random number of steps."""

import math
from typing import Any

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.integrator import kick_off, leapfrog
from probad.mcmc.kernels.system import CURRENT, FORWARD, System, compiled, copy_rows


@compiled
def hmc_transition(
    system: System,
    points: Array,
    longest_path: float,
    max_depth: int,
    random: np.random.Generator,
    stats: Any,
) -> None:
    """Move the current point. `stats` comes with its `lp` and the `step_size`, and is filled."""
    current, end = points[CURRENT], points[FORWARD]
    stats.energy = energy = first_energy = kick_off(system, current, stats.lp, random)
    copy_rows(current, end, 4)
    wanted, limit = longest_path / stats.step_size, (1 << max_depth) - 1.0
    lp, steps = stats.lp, 1 + int(random.random() * min(wanted, limit))
    stats.reached_max_treedepth = wanted > limit
    while stats.n_steps < steps and energy < math.inf:
        lp, energy = leapfrog(system, end, stats.step_size, first_energy)
        stats.n_steps += 1
    stats.diverging = energy == math.inf
    stats.acceptance_rate = math.exp(min(first_energy - energy, 0.0))
    if random.random() < stats.acceptance_rate:
        copy_rows(end, current, 2)
        stats.lp, stats.energy, stats.has_moved = lp, energy, True
