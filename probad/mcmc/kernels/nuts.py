"""One transition of multinomial NUTS, without recursion.

Finished subtrees wait on a stack, and two of equal depth merge, like the carries of a binary
counter. The bottom of the stack is the trajectory so far.
"""

import copy
import math
from typing import Any

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.adaptive_step import adaptive_step
from probad.mcmc.kernels.integrator import MAX_ENERGY_ERROR, draw_momentum
from probad.mcmc.kernels.simd import Lanes, simd_loop, zeros
from probad.mcmc.kernels.system import (
    BACKWARD,
    CURRENT,
    FORWARD,
    MOMENTUM,
    PROPOSAL,
    System,
    compiled,
    copy_rows,
)

# The rows of a subtree: the momenta at its ends, in the order of integration, and the sum of all.
_FIRST, _LAST, _SUM = range(3)
# Keeps the weights from overflowing. The energy falls so far only in the initial transient.
_MAX_LOG_WEIGHT = 600.0


def new_subtree_stack(max_depth: int, dim: int) -> Array:
    return zeros(max_depth + 2, 3, dim)


@compiled
def nuts_transition(
    system: System,
    points: Array,
    subtrees: Array,
    depths: tuple[int, int],
    random: np.random.Generator,
    stats: Any,
) -> None:
    """Update the current point. `stats` arrives with `lp` and `step_size`, and is completed.

    The maximum depth limits the parts of a trajectory, of which a halved step has several.
    """
    min_depth, max_parts = depths[0], (1 << depths[1]) - 1
    current, proposal = points[CURRENT], points[PROPOSAL]
    stats.energy = energy0 = draw_momentum(system, current, stats.lp, random)
    copy_rows(current, points[BACKWARD], 4)
    copy_rows(current, points[FORWARD], 4)
    _start_subtree(subtrees[0], current[MOMENTUM])
    weight, accepted, was_forward, has_ended = 1.0, 0.0, True, False
    energy, far_energy, leaves, parts = energy0, energy0, 0, 0
    while parts < max_parts and not has_ended:
        is_forward = random.random() < 0.5
        if is_forward != was_forward:
            _swap(subtrees[0, _FIRST], subtrees[0, _LAST])
            energy, far_energy = far_energy, energy
        was_forward = is_forward
        end = points[FORWARD if is_forward else BACKWARD]
        step = stats.step_size if is_forward else -stats.step_size
        new_weight, new_lp, new_energy, new_parts, top = 0.0, 0.0, 0.0, 0, 0
        for leaf in range(1 << stats.tree_depth):
            lp, energy, halvings, is_reversible = adaptive_step(
                system, points, end, step, energy, random, stats
            )
            leaves, parts = leaves + 1, parts + (1 << halvings)
            new_parts += (1 << halvings) if leaf else 0
            stats.diverging = energy > energy0 + MAX_ENERGY_ERROR
            stats.reached_max_treedepth = new_parts >= max_parts
            if stats.diverging or stats.reached_max_treedepth or not is_reversible:
                has_ended = True
                break
            leaf_weight = math.exp(min(energy0 - energy, _MAX_LOG_WEIGHT))
            accepted += 0.0 if halvings else min(leaf_weight, 1.0)  # so that few steps are halved
            new_weight += leaf_weight
            if random.random() * new_weight < leaf_weight:
                copy_rows(end, proposal, 2)
                new_lp, new_energy = lp, energy
            top += 1
            _start_subtree(subtrees[top], end[MOMENTUM])
            depth = 0
            while leaf >> depth & 1 and not has_ended:
                top, depth = top - 1, depth + 1
                has_ended = _merge(subtrees[top], subtrees[top + 1]) and depth >= min_depth
            if has_ended:
                break
        if has_ended:  # detailed balance rejects a new half that could not itself have grown
            break
        stats.tree_depth += 1
        # Biased progressive sampling: favouring the new half moves further, and is still exact.
        if random.random() * weight < new_weight:
            copy_rows(proposal, current, 2)
            stats.lp, stats.energy, stats.has_moved = new_lp, new_energy, True
        weight += new_weight
        has_ended = _merge(subtrees[0], subtrees[1]) and stats.tree_depth >= min_depth
    stats.reached_max_treedepth |= not has_ended
    stats.acceptance_rate = accepted / leaves


@compiled
def _start_subtree(subtree: Array, momentum: Array) -> None:
    _fill(subtree[_FIRST], subtree[_LAST], subtree[_SUM], momentum)


@compiled
def _merge(earlier: Array, later: Array) -> bool:
    """Extend the earlier subtree by the later, and say whether the two make a U-turn."""
    ends = earlier[_FIRST], earlier[_LAST], later[_FIRST], later[_LAST]
    return min(_join(*ends, earlier[_SUM], later[_SUM])) <= 0


@simd_loop
def _join(
    first: Lanes, last: Lanes, next_first: Lanes, next_last: Lanes, total: Lanes, next_total: Lanes
) -> tuple[Lanes, ...]:
    """Merge two subtrees, and return the dot products of the no-U-turn criterion.

    It is applied to the whole, and to each subtree with the nearest point of the other. Those two
    catch a trajectory that has completed an orbit, which the whole would miss.
    """
    segments = (
        (total + next_total, first, next_last),
        (total + next_first, first, next_first),
        (last + next_total, last, next_last),
    )
    products = tuple(momentum * end for momentum, *ends in segments for end in ends)
    total.set(segments[0][0])
    last.set(next_last)
    return products


@simd_loop
def _fill(first: Lanes, last: Lanes, total: Lanes, momentum: Lanes) -> None:
    for each in (first, last, total):
        each.set(momentum)


@simd_loop
def _swap(a: Lanes, b: Lanes) -> None:
    old = copy.copy(a)
    a.set(b)
    b.set(old)
