"""One transition of multinomial NUTS, without recursion.

Stretches of the trajectory wait on a stack of *spans*, and two of equal length merge, as the
digits of a binary counter carry. The bottom span is the trajectory so far.
"""

import math
from typing import Any

import numpy as np

from probad.mcmc.integrator import acceptance, kick_off, leapfrog
from probad.mcmc.system import (
    BACKWARD,
    CANDIDATE,
    CURRENT,
    FORWARD,
    MOMENTUM,
    Array,
    System,
    compiled,
    compiled_sum,
    copy_rows,
)

# The rows of a span: the momenta at its ends, in the order of travel, and the sum of them all.
_FIRST, _LAST, _TOTAL = range(3)


def new_spans(max_depth: int, dim: int) -> Array:
    return np.zeros((max_depth + 2, 3, dim))


@compiled
def nuts_transition(
    system: System,
    points: Array,
    spans: Array,
    max_depth: int,
    random: np.random.Generator,
    stats: Any,
) -> None:
    """Move the current point. `stats` comes with its `lp` and the `step_size`, and is filled."""
    current, candidate = points[CURRENT], points[CANDIDATE]
    stats.energy = first_energy = kick_off(system, current, stats.lp, random)
    copy_rows(current, points[BACKWARD], 4)
    copy_rows(current, points[FORWARD], 4)
    _start_span(spans[0], current[MOMENTUM])
    log_weight, accepted, was_forward, has_ended = -first_energy, 0.0, True, False
    while stats.tree_depth < max_depth and not has_ended:
        is_forward = random.random() < 0.5
        if is_forward != was_forward:
            _reverse(spans[0])
        was_forward = is_forward
        end = points[FORWARD if is_forward else BACKWARD]
        step = stats.step_size if is_forward else -stats.step_size
        new_log_weight, new_lp, new_energy, top = -math.inf, 0.0, 0.0, 0
        for leaf in range(1 << stats.tree_depth):
            lp, energy = leapfrog(system, end, step, first_energy)
            stats.n_steps += 1
            if energy == math.inf:
                stats.diverging = has_ended = True
                break
            accepted += acceptance(first_energy, energy)
            new_log_weight, share = _add_weight(new_log_weight, -energy)
            if random.random() < share:
                copy_rows(end, candidate, 2)
                new_lp, new_energy = lp, energy
            top += 1
            _start_span(spans[top], end[MOMENTUM])
            carries = leaf
            while carries & 1 and not has_ended:
                has_ended = _merge(spans[top - 1], spans[top])
                top, carries = top - 1, carries >> 1
            if has_ended:
                break
        if has_ended:  # from inside the new half, this trajectory could not have been built
            break
        stats.tree_depth += 1
        # Favouring the new half over the old moves further, and keeps the distribution.
        if random.random() < acceptance(-log_weight, -new_log_weight):
            copy_rows(candidate, current, 2)
            stats.lp, stats.energy, stats.has_moved = new_lp, new_energy, True
        log_weight = _add_weight(log_weight, new_log_weight)[0]
        has_ended = _merge(spans[0], spans[1])
    stats.reached_max_treedepth = not has_ended
    stats.acceptance_rate = accepted / stats.n_steps


@compiled
def _add_weight(log_total: float, log_weight: float) -> tuple[float, float]:
    """The log of the new total, and the new weight's share of it."""
    ratio = math.exp(-abs(log_total - log_weight))
    if log_weight > log_total:
        return log_weight + math.log(1.0 + ratio), 1.0 / (1.0 + ratio)
    return log_total + math.log(1.0 + ratio), ratio / (1.0 + ratio)


@compiled
def _start_span(span: Array, momentum: Array) -> None:
    for i in range(len(momentum)):
        span[_FIRST, i] = span[_LAST, i] = span[_TOTAL, i] = momentum[i]


@compiled
def _reverse(span: Array) -> None:
    for i in range(span.shape[1]):
        span[_FIRST, i], span[_LAST, i] = span[_LAST, i], span[_FIRST, i]


@compiled
def _merge(earlier: Array, later: Array) -> bool:
    """Extend the earlier span by the later, and say whether the two make a U-turn."""
    has_turned = _has_turned(earlier, later)
    for i in range(earlier.shape[1]):
        earlier[_LAST, i] = later[_LAST, i]
        earlier[_TOTAL, i] += later[_TOTAL, i]
    return has_turned


@compiled_sum
def _has_turned(earlier: Array, later: Array) -> bool:
    """Over the whole, or over either span with the nearest point of the other.

    Those two catch a trajectory that has come full circle, which the whole would miss.
    """
    a = b = c = d = e = f = 0.0
    for i in range(earlier.shape[1]):
        whole = earlier[_TOTAL, i] + later[_TOTAL, i]
        front = earlier[_TOTAL, i] + later[_FIRST, i]
        back = earlier[_LAST, i] + later[_TOTAL, i]
        a, b = a + whole * earlier[_FIRST, i], b + whole * later[_LAST, i]
        c, d = c + front * earlier[_FIRST, i], d + front * later[_FIRST, i]
        e, f = e + back * earlier[_LAST, i], f + back * later[_LAST, i]
    return a <= 0 or b <= 0 or c <= 0 or d <= 0 or e <= 0 or f <= 0
