"""One transition of multinomial NUTS, without recursion.

Stretches of the trajectory wait on a stack of *spans*, and two of equal length merge, as the
digits of a binary counter carry. The bottom span is the trajectory so far.
"""

import copy
import math
from typing import Any

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.integrator import kick_off, leapfrog
from probad.mcmc.kernels.simd import Lanes, over_lanes, zeros
from probad.mcmc.kernels.system import (
    BACKWARD,
    CANDIDATE,
    CURRENT,
    FORWARD,
    MOMENTUM,
    System,
    compiled,
    copy_rows,
)

# The rows of a span: the momenta at its ends, in the order of travel, and the sum of them all.
_FIRST, _LAST, _TOTAL = range(3)
# Lest weights overflow. Only on the way to the posterior does the energy ever fall so far.
_MOST_LOG_WEIGHT = 600.0


def new_spans(max_depth: int, dim: int) -> Array:
    return zeros(max_depth + 2, 3, dim)


@compiled
def nuts_transition(
    system: System,
    points: Array,
    spans: Array,
    depths: tuple[int, int],
    random: np.random.Generator,
    stats: Any,
) -> None:
    """Move the current point. `stats` comes with its `lp` and the `step_size`, and is filled."""
    min_depth, max_depth = depths
    current, candidate = points[CURRENT], points[CANDIDATE]
    stats.energy = first_energy = kick_off(system, current, stats.lp, random)
    copy_rows(current, points[BACKWARD], 4)
    copy_rows(current, points[FORWARD], 4)
    _start_span(spans[0], current[MOMENTUM])
    weight, accepted, was_forward, has_ended = 1.0, 0.0, True, False
    while stats.tree_depth < max_depth and not has_ended:
        is_forward = random.random() < 0.5
        if is_forward != was_forward:
            _swap(spans[0, _FIRST], spans[0, _LAST])
        was_forward = is_forward
        end = points[FORWARD if is_forward else BACKWARD]
        step = stats.step_size if is_forward else -stats.step_size
        new_weight, new_lp, new_energy, top = 0.0, 0.0, 0.0, 0
        for leaf in range(1 << stats.tree_depth):
            lp, energy = leapfrog(system, end, step, first_energy)
            stats.n_steps += 1
            if energy == math.inf:
                stats.diverging = has_ended = True
                break
            own_weight = math.exp(min(first_energy - energy, _MOST_LOG_WEIGHT))
            accepted += min(own_weight, 1.0)
            new_weight += own_weight
            if random.random() * new_weight < own_weight:
                copy_rows(end, candidate, 2)
                new_lp, new_energy = lp, energy
            top += 1
            _start_span(spans[top], end[MOMENTUM])
            depth = 0
            while leaf >> depth & 1 and not has_ended:
                top, depth = top - 1, depth + 1
                has_ended = _merge(spans[top], spans[top + 1]) and depth >= min_depth
            if has_ended:
                break
        if has_ended:  # from inside the new half, this trajectory could not have been built
            break
        stats.tree_depth += 1
        # Favouring the new half over the old moves further, and keeps the distribution.
        if random.random() * weight < new_weight:
            copy_rows(candidate, current, 2)
            stats.lp, stats.energy, stats.has_moved = new_lp, new_energy, True
        weight += new_weight
        has_ended = _merge(spans[0], spans[1]) and stats.tree_depth >= min_depth
    stats.reached_max_treedepth = not has_ended
    stats.acceptance_rate = accepted / stats.n_steps


@compiled
def _start_span(span: Array, momentum: Array) -> None:
    _fill(span[_FIRST], span[_LAST], span[_TOTAL], momentum)


@compiled
def _merge(earlier: Array, later: Array) -> bool:
    """Extend the earlier span by the later, and say whether the two make a U-turn."""
    ends = earlier[_FIRST], earlier[_LAST], later[_FIRST], later[_LAST]
    return min(_join(*ends, earlier[_TOTAL], later[_TOTAL])) <= 0


@over_lanes
def _join(
    first: Lanes, last: Lanes, next_first: Lanes, next_last: Lanes, total: Lanes, next_total: Lanes
) -> tuple[Lanes, ...]:
    """How far each end moves outwards: of the whole, and of each span with one point of the other.

    Those two catch a trajectory that has come full circle, which the whole would miss.
    """
    spans = (
        (total + next_total, first, next_last),
        (total + next_first, first, next_first),
        (last + next_total, last, next_last),
    )
    speeds = tuple(momentum * end for momentum, *ends in spans for end in ends)
    total.set(spans[0][0])
    last.set(next_last)
    return speeds


@over_lanes
def _fill(first: Lanes, last: Lanes, total: Lanes, momentum: Lanes) -> None:
    for each in (first, last, total):
        each.set(momentum)


@over_lanes
def _swap(a: Lanes, b: Lanes) -> None:
    old = copy.copy(a)
    a.set(b)
    b.set(old)
