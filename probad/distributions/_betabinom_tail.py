"""The lower tail of the beta-binomial, in a time that grows with the logarithm of the counts.

It has no closed form, so the masses are summed. Where they change slowly, a block of 2ʲ of them
is summed by Gauss's rule for that many equally spaced points. Derivatives are moments of scores.
"""

import math

import numpy as np
from numpy.typing import NDArray

from probad.distributions._betabinom_density import betabinom_score, log_betabinom_mass
from probad.distributions._shared.complement import complement
from probad.special._core.elementwise import jitable
from probad.special._core.joint_derivatives import Jet, differentiate_by_jet, entry_of, position
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import LOG_2, exp, log
from probad.special._elementary.logistic import log1mexp
from probad.special._gamma_differences import trigamma_step
from probad.special._tail_quadrature import DEPTH, gaussian_width

_POINTS = 16
_LEVELS = 50
_MOST_BLOCKS = 1000
_INVALID: Jet = (math.nan,) * 6


def _gauss_rules() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each level, the nodes and weights of a sum over 0, 1, ..., _POINTS × 2ˡᵉᵛᵉˡ − 1."""
    lengths, i = _POINTS * 2.0 ** np.arange(_LEVELS)[:, None], np.arange(1, _POINTS)
    jacobi = np.zeros((_LEVELS, _POINTS, _POINTS))
    jacobi[:, i, i - 1] = i / 2 * np.sqrt((1 - (i / lengths) ** 2) / (4 * i**2 - 1))
    roots, vectors = np.linalg.eigh(jacobi)
    nodes, weights = (lengths - 1) / 2 + lengths * roots, lengths * vectors[:, 0] ** 2
    nodes[0], weights[0] = np.arange(_POINTS), 1.0  # as they are but for rounding
    return nodes, weights


_NODES, _WEIGHTS = _gauss_rules()


@jitable
def _next_block(k: float, m: float, a: float, b: float) -> tuple[int, float, bool]:
    """The level and length of the block that goes down from k, and whether all after it falls."""
    slope = log(k / (k - 1.0 + a) * ((m + b) / (m + 1.0)))
    curvature = abs(1.0 / (k + a) - 1.0 / (k + 1.0)) + abs(1.0 / (m + b) - 1.0 / (m + 1.0))
    longest = min(0.5 * k, m, gaussian_width(abs(slope), curvature, 0.0))
    level, length = 0, float(_POINTS)
    while 2.0 * length <= longest and level < _LEVELS - 1:
        level, length = level + 1, 2.0 * length
    return level, length, slope < 0.0 and a + b > 2.0  # with smaller shapes it may rise again


@jitable
def _summed(k: float, m: float, a: float, b: float) -> Jet:
    """The jet in (a, b) of the log of the masses from 0 to k. Terms are relative to the largest."""
    top = top_a = top_b = 0.0
    total = in_a = in_b = in_aa = in_ab = in_bb = 0.0
    common = trigamma_step(a + b, k + m)
    for _ in range(_MOST_BLOCKS):
        level, length, is_falling = _next_block(k, m, a, b)
        term = 0.0
        for i in range(int(min(_POINTS, k + 1.0))):
            successes, failures = k - _NODES[level, i], m + _NODES[level, i]
            term = log_betabinom_mass(successes, failures, a, b)
            score_a = betabinom_score(successes, failures, a, b)
            score_b = betabinom_score(failures, successes, b, a)
            if total == 0.0 or term > top:
                move_a, move_b = top_a - score_a, top_b - score_b
                shrink = exp(top - term) if total > 0.0 else 0.0
                in_aa = shrink * (in_aa + move_a * (2.0 * in_a + move_a * total))
                in_bb = shrink * (in_bb + move_b * (2.0 * in_b + move_b * total))
                in_ab = shrink * (in_ab + move_a * in_b + move_b * (in_a + move_a * total))
                in_a, in_b = shrink * (in_a + move_a * total), shrink * (in_b + move_b * total)
                top, top_a, top_b, total = term, score_a, score_b, shrink * total
            weight = _WEIGHTS[level, i] * exp(term - top)
            score_a, score_b = score_a - top_a, score_b - top_b
            total, in_a, in_b = total + weight, in_a + weight * score_a, in_b + weight * score_b
            in_aa += weight * (score_a * score_a + (trigamma_step(a, successes) - common))
            in_ab += weight * score_a * score_b
            in_bb += weight * (score_b * score_b + (trigamma_step(b, failures) - common))
        k, m = k - length, m + length
        if k < 0.0 or (is_falling and term - top + log((k + 1.0) / total) < -DEPTH):
            in_a, in_b = in_a / total, in_b / total
            return (
                *(top + log(total), top_a + in_a, top_b + in_b),
                in_aa / total - in_a * in_a,
                in_ab / total - in_a * in_b - common,
                in_bb / total - in_b * in_b,
            )
    return _INVALID


@jitable
def _jet(k: float, m: float, a: float, b: float) -> Jet:
    """The smaller tail is summed. That is usually the one on the far side of k from the mean."""
    if not (k >= 0.0 and m >= 1.0 and a > 0.0 and b > 0.0):
        return _INVALID
    is_upper, is_last = (k + 0.5) * b > (m - 0.5) * a, False
    while True:
        at = (m - 1.0, k + 1.0, b, a) if is_upper else (k, m, a, b)
        own = _summed(*at)
        if is_last or not own[0] > -LOG_2:
            break
        is_upper, is_last = not is_upper, True
    if not is_upper:
        return own
    log_upper, in_b, in_a, in_bb, in_ab, in_aa = own
    value = log1mexp(log_upper)
    return complement((log_upper, in_a, in_b, in_aa, in_ab, in_bb), value, exp(log_upper - value))


@Primitive
def log_betabinom_cdf(k: float, m: float, a: float, b: float) -> float:
    """The log-probability of at most k successes in k + m trials, for m ≥ 1."""
    return _betabinom_tail_curvature(-1.0, -1.0, k, m, a, b)


@Primitive
def _betabinom_tail_slope(row: float, k: float, m: float, a: float, b: float) -> float:
    return _betabinom_tail_curvature(row, -1.0, k, m, a, b)


@Primitive
def _betabinom_tail_curvature(
    row: float, column: float, k: float, m: float, a: float, b: float
) -> float:
    return entry_of(_jet, position(row, column, 2.0), (k, m, a, b))


differentiate_by_jet(log_betabinom_cdf, _betabinom_tail_slope, _betabinom_tail_curvature, counts=2)
