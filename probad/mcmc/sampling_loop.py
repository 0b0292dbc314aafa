"""The compiled sampler's one entry point: a run of transitions under one metric."""

import math
from typing import Any

import numba
import numpy as np
from numba import types

from probad._typing import Array
from probad.mcmc.adaptation import step_size
from probad.mcmc.kernels.hmc import hmc_transition
from probad.mcmc.kernels.nuts import nuts_transition
from probad.mcmc.kernels.skew_transform import evaluate, place
from probad.mcmc.kernels.system import CURRENT, GRADIENT, POSITION, STATS, System, compiled

_FEWEST_IN_RUN = 4
# In whitened coordinates, where a Gaussian turns at π. A path that seems to turn sooner has done
# so in a quick direction or by chance, which is common in few dimensions.
_SHORT_PATH = 2.7

STATE = np.dtype(
    [
        ("lp", "f8"),
        ("path_length", "f8"),  # the longest of plain HMC, or 0 for NUTS
        ("min_depth", "i8"),  # below which U-turns are not heeded
        ("patient_depth", "i8"),  # nor below this, on a path that is still short
        ("max_depth", "i8"),
        ("most_steps", "i8"),  # after which a run in the warm-up ends early
        ("done", "i8"),  # transitions, for other threads to watch
        ("needs_gradient", "?"),
        ("needs_search", "?"),
        ("is_tuning", "?"),
    ],
    align=True,
)


def run_transitions(
    system: System,
    states: Any,
    tuners: Any,
    points: Array,
    spans: Array,
    random: np.random.Generator,
    positions: Array,
    gradients: Array,
    all_stats: Any,
) -> int:
    """Fill the rows of the last three, of which `gradients` may have none.

    `all_stats` must be zeroed. Returns the number of rows filled before any halt or early end.
    The positions and their `lp` are in the target's coordinates.
    """
    state, tuner = states[0], tuners[0]
    position, gradient = points[CURRENT, POSITION], points[CURRENT, GRADIENT]
    if state.needs_gradient:
        state.lp = evaluate(system, position, gradient, -math.inf)
    if state.needs_search:
        step_size.search(system, points, state.lp, random, tuner)
    state.needs_gradient = state.needs_search = False
    steps = 0
    for draw in range(len(all_stats)):
        if state.is_tuning and draw >= _FEWEST_IN_RUN and steps > state.most_steps:
            return draw
        stats = all_stats[draw]
        log_step = tuner.log_step if state.is_tuning else tuner.mean_log_step
        stats.lp, stats.step_size = state.lp, step_size.jittered(log_step, random)
        if state.path_length > 0:
            hmc_transition(system, points, state.path_length, state.max_depth, random, stats)
        else:
            depths = _least_depth(state, stats.step_size), state.max_depth
            nuts_transition(system, points, spans, depths, random, stats)
        if system.halt[0]:
            return draw
        state.lp = stats.lp
        state.done += 1
        steps += stats.n_steps
        if state.is_tuning:
            step_size.tune(tuner, stats.acceptance_rate)
        stats.lp -= place(system, position)
        for i in range(system.dim):
            positions[draw, i] = system.place[i]
        for i in range(system.dim if len(gradients) else 0):
            gradients[draw, i] = gradient[i]
    return len(all_stats)


@compiled
def _least_depth(state: Any, step: float) -> int:
    """It does not depend on the position, so the draws stay exact."""
    depth = state.min_depth
    while depth < state.patient_depth and ((1 << depth) - 1) * step < _SHORT_PATH:
        depth += 1
    return depth


def argument_types() -> tuple[types.Type, ...]:
    vector, matrix, stack = (types.Array(types.float64, axes, "C") for axes in (1, 2, 3))
    target = types.int64, types.int64, types.int64[::1], types.int64
    fields = *target, vector, matrix, vector, types.float64, matrix, vector
    states, tuners, stats = (
        numba.from_dtype(each)[::1] for each in (STATE, step_size.TUNER, STATS)
    )
    system, random = types.NamedTuple(fields, System), numba.typeof(np.random.default_rng(0))
    return system, states, tuners, stack, stack, random, matrix, matrix, stats
