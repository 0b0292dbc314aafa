"""The beta-binomial log-cdf, in a time that grows with the logarithm of the counts.

It has no closed form, so the masses are summed. Where they change slowly, a block of 2ʲ of them is
summed by the Gauss rule of the discrete uniform measure. Derivatives are moments of the scores.
"""

import math

import numpy as np
from numpy.typing import NDArray

from probad.distributions._betabinom_density import betabinom_score, log_betabinom_mass
from probad.distributions._shared.complement import complement
from probad.special._core import jitable
from probad.special._core.joint import Derivatives, ThirdDerivatives, joint_primitive
from probad.special._elementary import LOG_2, exp, log, log1mexp
from probad.special._gamma_differences import tetragamma_diff, trigamma_diff
from probad.special._jets import Jet, constant, log_complement, log_of, plus, plus_exp, swapped
from probad.special._tail_quadrature import CUTOFF, THIRD_ORDER_CUTOFF, gaussian_width

_POINTS = 16
_LEVELS = 50
_MAX_BLOCKS = 1000
_INVALID: Derivatives = (math.nan,) * 6


def _gauss_rules() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each level's nodes and weights for a sum over 0, 1, ..., _POINTS × 2ˡᵉᵛᵉˡ − 1."""
    lengths, i = _POINTS * 2.0 ** np.arange(_LEVELS)[:, None], np.arange(1, _POINTS)
    jacobi = np.zeros((_LEVELS, _POINTS, _POINTS))
    jacobi[:, i, i - 1] = i / 2 * np.sqrt((1 - (i / lengths) ** 2) / (4 * i**2 - 1))
    roots, vectors = np.linalg.eigh(jacobi)
    nodes, weights = (lengths - 1) / 2 + lengths * roots, lengths * vectors[:, 0] ** 2
    nodes[0], weights[0] = np.arange(_POINTS), 1.0  # the exact values
    return nodes, weights


_NODES, _WEIGHTS = _gauss_rules()


@jitable
def _is_valid(k: float, m: float, a: float, b: float) -> bool:
    return k >= 0.0 and m >= 1.0 and a > 0.0 and b > 0.0


@jitable
def _next_block(k: float, m: float, a: float, b: float) -> tuple[int, float, bool]:
    """Return the level and length of the block below k, and whether the masses keep decreasing."""
    log_step = log(k / (k - 1.0 + a) * ((m + b) / (m + 1.0)))
    log_step_change = abs(1.0 / (k + a) - 1.0 / (k + 1.0)) + abs(1.0 / (m + b) - 1.0 / (m + 1.0))
    longest = min(0.5 * k, m, gaussian_width(abs(log_step), log_step_change, 0.0))
    level, length = 0, float(_POINTS)
    while 2.0 * length <= longest and level < _LEVELS - 1:
        level, length = level + 1, 2.0 * length
    return level, length, log_step < 0.0 and a + b > 2.0  # smaller shapes may be bimodal


@jitable
def _summed(k: float, m: float, a: float, b: float) -> Derivatives:
    """Return the log-cdf and its derivatives in (a, b). Terms are relative to the largest."""
    peak = peak_a = peak_b = 0.0
    total = sum_a = sum_b = sum_aa = sum_ab = sum_bb = 0.0
    common = trigamma_diff(a + b, k + m)
    for _ in range(_MAX_BLOCKS):
        level, length, is_decreasing = _next_block(k, m, a, b)
        term = 0.0
        for i in range(int(min(_POINTS, k + 1.0))):
            successes, failures = k - _NODES[level, i], m + _NODES[level, i]
            term = log_betabinom_mass(successes, failures, a, b)
            score_a = betabinom_score(successes, failures, a, b)
            score_b = betabinom_score(failures, successes, b, a)
            if total == 0.0 or term > peak:
                shift_a, shift_b = peak_a - score_a, peak_b - score_b
                factor = exp(peak - term) if total > 0.0 else 0.0
                sum_aa = factor * (sum_aa + shift_a * (2.0 * sum_a + shift_a * total))
                sum_bb = factor * (sum_bb + shift_b * (2.0 * sum_b + shift_b * total))
                sum_ab = factor * (sum_ab + shift_a * sum_b + shift_b * (sum_a + shift_a * total))
                sum_a = factor * (sum_a + shift_a * total)
                sum_b = factor * (sum_b + shift_b * total)
                peak, peak_a, peak_b, total = term, score_a, score_b, factor * total
            weight = _WEIGHTS[level, i] * exp(term - peak)
            score_a, score_b = score_a - peak_a, score_b - peak_b
            total, sum_a, sum_b = total + weight, sum_a + weight * score_a, sum_b + weight * score_b
            sum_aa += weight * (score_a * score_a + (trigamma_diff(a, successes) - common))
            sum_ab += weight * score_a * score_b
            sum_bb += weight * (score_b * score_b + (trigamma_diff(b, failures) - common))
        k, m = k - length, m + length
        if k < 0.0 or (is_decreasing and term - peak + log((k + 1.0) / total) < -CUTOFF):
            sum_a, sum_b = sum_a / total, sum_b / total
            return (
                *(peak + log(total), peak_a + sum_a, peak_b + sum_b),
                sum_aa / total - sum_a * sum_a,
                sum_ab / total - sum_a * sum_b - common,
                sum_bb / total - sum_b * sum_b,
            )
    return _INVALID


@jitable
def _smaller_tail(k: float, m: float, a: float, b: float) -> tuple[bool, Derivatives]:
    """Return whether the upper tail is the smaller, and `_summed` for the one that is."""
    is_upper, is_last = (k + 0.5) * b > (m - 0.5) * a, False  # usually the one without the mean
    while True:
        at = (m - 1.0, k + 1.0, b, a) if is_upper else (k, m, a, b)
        summed = _summed(*at)
        if is_last or not summed[0] > -LOG_2:
            return is_upper, summed
        is_upper, is_last = not is_upper, True


@jitable
def _summed_jet(k: float, m: float, a: float, b: float, known: Derivatives) -> Jet:
    """Return the log-cdf to third order in (a, b). Terms are relative to what `_summed` gave."""
    second, third = -trigamma_diff(a + b, k + m), -tetragamma_diff(a + b, k + m)
    common = Jet(known[0], known[1], known[2], second, second, second, third, third, third, third)
    sums = constant(0.0)
    for _ in range(_MAX_BLOCKS):
        level, length, is_decreasing = _next_block(k, m, a, b)
        term = 0.0
        for i in range(int(min(_POINTS, k + 1.0))):
            successes, failures = k - _NODES[level, i], m + _NODES[level, i]
            term = log_betabinom_mass(successes, failures, a, b) - common.value
            changes = Jet(
                0.0,
                betabinom_score(successes, failures, a, b) - common.x,
                betabinom_score(failures, successes, b, a) - common.y,
                *(trigamma_diff(a, successes), 0.0, trigamma_diff(b, failures)),
                *(tetragamma_diff(a, successes), 0.0, 0.0, tetragamma_diff(b, failures)),
            )
            sums = plus_exp(sums, _WEIGHTS[level, i] * exp(term), changes)
        k, m = k - length, m + length
        if not k >= 0.0 or (is_decreasing and term + log(k + 1.0) < -THIRD_ORDER_CUTOFF):
            return plus(common, 1.0, log_of(sums))
    return plus(common, math.nan, common)


@jitable
def _third_derivatives(k: float, m: float, a: float, b: float) -> ThirdDerivatives:
    if not _is_valid(k, m, a, b):
        return _INVALID[:4]
    is_upper, summed = _smaller_tail(k, m, a, b)
    at = (m - 1.0, k + 1.0, b, a) if is_upper else (k, m, a, b)
    f = _summed_jet(*at, summed)
    f = swapped(log_complement(f)) if is_upper else f
    return f.xxx, f.xxy, f.xyy, f.yyy


@joint_primitive("betabinom_tail", counts=2, third=_third_derivatives)
def log_betabinom_cdf(k: float, m: float, a: float, b: float) -> Derivatives:
    """Return the log-probability of at most k successes in k + m trials, for m ≥ 1."""
    if not _is_valid(k, m, a, b):
        return _INVALID
    is_upper, summed = _smaller_tail(k, m, a, b)
    if not is_upper:
        return summed
    log_upper, d_b, d_a, d_bb, d_ab, d_aa = summed
    value = log1mexp(log_upper)
    return complement((log_upper, d_a, d_b, d_aa, d_ab, d_bb), value, exp(log_upper - value))
