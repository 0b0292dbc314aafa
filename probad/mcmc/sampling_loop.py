"""The entry point of the compiled sampler: a loop of transitions under one metric."""

import math
from typing import Any

import numba
import numpy as np
from numba import types

from probad._typing import Array
from probad.mcmc.adaptation import step_size
from probad.mcmc.kernels.hmc import hmc_transition
from probad.mcmc.kernels.nuts import nuts_transition
from probad.mcmc.kernels.system import (
    CURRENT,
    GRADIENT,
    MAP,
    POSITION,
    PROPOSAL,
    STATS,
    System,
    call_target,
    compiled,
)
from probad.mcmc.kernels.transform import log_density, to_target

_MIN_WINDOW = 4  # draws that are made even if they exceed the step budget
# In whitened coordinates, where a Gaussian turns at π. A trajectory that turns sooner has done
# so in a fast direction or by chance, which is common in few dimensions.
_MIN_TRAJECTORY_LENGTH = 2.4

STATE = np.dtype(
    [
        *step_size.FIELDS,
        ("lp", "f8"),
        ("hmc_length", "f8"),  # the longest trajectory of static HMC, or 0 for NUTS
        ("min_depth", "i8"),  # below which U-turns are ignored
        ("max_forced_depth", "i8"),  # and below this, while the trajectory is short
        ("max_depth", "i8"),
        ("step_budget", "i8"),  # leapfrog steps after which a warm-up window ends early
        ("done", "i8"),  # transitions so far, which other threads read
        ("needs_gradient", "?"),
        ("needs_search", "?"),
        ("is_adapting", "?"),
    ],
    align=True,
)


def run_transitions(
    system: System,
    states: Any,
    points: Array,
    subtrees: Array,
    random: np.random.Generator,
    positions: Array,
    gradients: Array,
    all_stats: Any,
) -> int:
    """Run a transition for each row of `all_stats`, and return how many ran before any early end.

    `all_stats` must be zeroed. `positions` is filled, and so is `gradients` unless it is empty.
    Both are in the target's coordinates, to which `lp` also refers.
    """
    state = states[0]
    position, gradient = points[CURRENT, POSITION], points[CURRENT, GRADIENT]
    spare = points[PROPOSAL, GRADIENT]
    if state.needs_gradient:
        state.lp = log_density(system, position, gradient, -math.inf)
    if state.needs_search:
        step_size.search(system, points, random, state)
    state.needs_gradient = state.needs_search = False
    steps = 0
    for draw in range(len(all_stats)):
        if state.is_adapting and draw >= _MIN_WINDOW and steps > state.step_budget:
            return draw
        stats = all_stats[draw]
        log_step = state.log_step if state.is_adapting else state.mean_log_step
        stats.lp, stats.step_size = state.lp, step_size.jittered(log_step, random)
        if state.hmc_length > 0:
            hmc_transition(system, points, state.hmc_length, state.max_depth, random, stats)
        else:
            depths = _min_depth(state, stats.step_size), state.max_depth
            nuts_transition(system, points, subtrees, depths, random, stats)
        if system.halt[0]:
            return draw
        state.lp = stats.lp
        state.done += 1
        steps += stats.n_steps
        if state.is_adapting:
            step_size.update(state, stats.acceptance_rate)
        stats.lp -= to_target(system, position)
        for i in range(system.dim):
            positions[draw, i] = system.x[i]
        if len(gradients) and len(system.transform):
            call_target(system.function, system.context, system.x, spare, -math.inf)
            stats.n_steps += 1
        for i in range(system.dim if len(gradients) else 0):
            gradients[draw, i] = spare[i] if len(system.transform) else gradient[i]
    return len(all_stats)


@compiled
def _min_depth(state: Any, step: float) -> int:
    """Choose the depth below which U-turns are ignored. It must not depend on the position."""
    depth = state.min_depth
    while depth < state.max_forced_depth and ((1 << depth) - 1) * step < _MIN_TRAJECTORY_LENGTH:
        depth += 1
    return depth


def argument_types() -> tuple[types.Type, ...]:
    vector, matrix, stack = (types.Array(types.float64, axes, "C") for axes in (1, 2, 3))
    target = types.int64, types.int64, types.int64[::1], types.int64
    states, stats, maps = (numba.from_dtype(each)[::1] for each in (STATE, STATS, MAP))
    fields = *target, vector, matrix, vector, types.float64, types.float64, maps, vector
    system, random = types.NamedTuple(fields, System), numba.typeof(np.random.default_rng(0))
    return system, states, stack, stack, random, matrix, matrix, stats
