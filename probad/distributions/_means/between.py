"""The mean of the values between two limits, and its gradient, by summation or quadrature.

The sum or the integral is differentiated term by term, with Enzyme's derivative of each term.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array, Mask
from probad.distributions._means.members import Members

_ROWS_AT_ONCE, _TERMS_AT_ONCE = 512, 1 << 17
_NEGLIGIBLE = 1e-17
_LEAST_TAIL = 1e-300
_MOST_TERMS = 1e8  # in one row
_TOLERANCE = 1e-11
_MOST_BISECTIONS, _MOST_PANELS = 50, 200  # the latter in a row, at one time
_ORDER = 32
# The first panels in t, at a distance of eᵗ − 1 interquartile ranges from the centre.
_BREAKS = np.array([0.0, 1.0, 2.0, 3.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0, 600.0])


def mean_between(members: Members, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Return the mean given a value from `lower` to `upper`. It is NaN if it cannot be found."""
    keys = np.vstack([members.p, lower, upper])
    _, distinct, copies = np.unique(keys, return_index=True, return_inverse=True, axis=1)
    find = _by_summation if members.family._definition.formulas.is_discrete else _by_quadrature
    blocks = np.array_split(distinct, 1 + len(distinct) // _ROWS_AT_ONCE)
    found = [find(members[rows], lower[rows], upper[rows]) for rows in blocks]
    mean, gradient = (np.hstack(each)[..., copies.ravel()] for each in zip(*found, strict=True))
    return mean, gradient


def _by_summation(members: Members, lower: Array, upper: Array) -> tuple[Array, Array]:
    log_total = members.value("censored", lower, upper)
    tail = _NEGLIGIBLE * np.exp(log_total)
    first = np.maximum(lower, members.value("ppf", tail))
    counts = np.minimum(upper, members.value("isf", tail)) - first + 1
    counts = np.where((tail > _LEAST_TAIL) & (counts < _MOST_TERMS), counts, 0).astype(np.intp)
    ends = np.cumsum(counts)
    # The sums of the masses and of their gradients, and of both times the count past the first.
    plain, weighted = np.zeros((2, 1 + len(members.p), len(members)))
    for start in range(0, ends[-1], _TERMS_AT_ONCE):
        terms = np.arange(start, min(start + _TERMS_AT_ONCE, ends[-1]))
        rows = np.searchsorted(ends, terms, side="right")
        own, steps = members[rows], terms - (ends - counts)[rows]
        masses = np.exp(own.value("logpdf", first[rows] + steps) - log_total[rows])
        changes = np.where(masses > 0, masses * own.gradient("logpdf", first[rows] + steps), 0.0)
        parts = np.vstack([masses, changes])
        plain += _by_row(parts, rows, len(members))
        weighted += _by_row(steps * parts, rows, len(members))
    excess = weighted[0] / plain[0]
    return first + excess, (weighted[1:] - excess * plain[1:]) / plain[0]


def _by_quadrature(members: Members, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Add to a centre the integral of the upper tail, and subtract that of the lower one.

    Tails are monotone, so no peak of the density can hide between the nodes. They vanish at the
    ends of the support, so an end that moves with a parameter adds nothing to the gradient.
    """
    lowest, highest = members.support()
    low, high = np.maximum(lower, lowest), np.minimum(upper, highest)
    first, median, third = (members.value("ppf", q) for q in (0.25, 0.5, 0.75))
    centre, unit = median.clip(low, high), np.where(third > first, third - first, 1.0)
    log_total = members.value("censored", lower, upper)
    total_gradient = members.gradient("censored", lower, upper)
    mean, gradient = np.where(np.isfinite(log_total), centre, math.nan), np.zeros(members.p.shape)
    for side, limit, end in ((-1, lower, low), (1, upper, high)):
        tail = _Tail(members, centre, side * unit, limit, log_total)
        end_moves = (end != limit) & members.gradient("end", side > 0).any(axis=0)
        integral, change = tail.integral(np.log1p(np.abs(end - centre) / unit), end_moves)
        mean += side * unit * integral
        gradient += side * unit * (change - integral * total_gradient)
    return mean, gradient


class _Tail:
    """The mass from centre + step (eᵗ − 1) to a limit, as a share of a total."""

    def __init__(
        self, members: Members, centre: Array, step: Array, limit: Array, log_total: Array
    ) -> None:
        self._members, self._centre, self._step = members, centre, step
        self._limit, self._log_total = limit, log_total

    def integral(self, reach: Array, end_moves: Mask) -> tuple[Array, Array]:
        """Integrate it over eᵗ up to t = `reach`, and also its product with its log's gradient."""
        count, (nodes, weights, coarse) = len(self._members), _clenshaw_curtis()
        breaks = np.minimum(_BREAKS, reach[:, None])
        logs = np.fmin.accumulate(self._logs(np.arange(count), breaks), axis=1)
        matters = np.exp(logs[:, :-1] + breaks[:, 1:]) > _NEGLIGIBLE
        rows, panels = np.nonzero(matters & (np.diff(breaks) > 0))
        starts, widths = breaks[rows, panels], np.diff(breaks)[rows, panels]
        total, change = np.zeros(count), np.zeros(self._members.p.shape)
        for depth in range(_MOST_BISECTIONS + 1):
            if not rows.size:
                break
            t = starts[:, None] + widths[:, None] * nodes
            terms = np.exp(self._logs(rows, t) + t) * widths[:, None]
            sums = terms @ weights
            size = (total + np.bincount(rows, sums, count))[rows]
            is_open = np.abs(sums - terms[:, ::2] @ coarse) > _TOLERANCE * size
            # Where the support ends, the gradient has a jump or a pole that the mass lacks.
            is_open |= end_moves[rows] & (starts + 1.5 * widths > reach[rows])
            # So many panels are needed only where the tail's own rounding error is the limit.
            is_open &= (np.bincount(rows)[rows] < _MOST_PANELS) & (depth < _MOST_BISECTIONS)
            total += np.bincount(rows[~is_open], sums[~is_open], count)
            is_used = ~is_open[:, None] & (terms > _NEGLIGIBLE * (size * widths)[:, None])
            panels, points = np.nonzero(is_used)
            used = rows[panels]
            slopes = self._members[used].gradient("censored", *self._ends(used, t[panels, points]))
            change += _by_row(slopes * terms[panels, points] * weights[points], used, count)
            rows, starts, widths = (each[is_open].repeat(2) for each in (rows, starts, widths / 2))
            starts[1::2] += widths[1::2]
        earlier, last = np.exp(logs + breaks)[:, -2:].T
        is_cut_short = (reach > _BREAKS[-1]) & (last > _TOLERANCE * total)
        beyond = np.where(last > earlier / 2, math.inf, math.nan)
        return np.where(is_cut_short, beyond, total), change

    def _ends(self, rows: NDArray[np.intp], t: Array) -> tuple[Array, Array]:
        step, limit = self._step[rows], self._limit[rows]
        x = self._centre[rows] + step * np.expm1(t)
        return np.minimum(x, limit), np.maximum(x, limit)

    def _logs(self, rows: NDArray[np.intp], t: Array) -> Array:
        """Return its log at a (rows, points) array."""
        rows = rows.repeat(t.shape[1])
        lower, upper = self._ends(rows, t.ravel())
        logs = self._members[rows].value("censored", lower, upper) - self._log_total[rows]
        return np.where(lower == upper, -math.inf, logs).reshape(t.shape)


@functools.cache
def _clenshaw_curtis() -> tuple[Array, Array, Array]:
    """Return nodes on [0, 1], their weights, and those of the rule on every other node."""

    def rule(order: int) -> tuple[Array, Array]:
        degrees = np.arange(order + 1)
        angles, integrals = degrees * math.pi / order, np.zeros(order + 1)
        integrals[::2] = 1 / (1 - degrees[::2] ** 2)
        weights: Any = np.linalg.solve(np.cos(np.outer(degrees, angles)), integrals)
        return (1 - np.cos(angles)) / 2, weights

    return *rule(_ORDER), rule(_ORDER // 2)[1]


def _by_row(values: Array, rows: NDArray[np.intp], count: int) -> Array:
    """Add up the columns of `values` that belong to each row."""
    return np.array([np.bincount(rows, each, count) for each in values])
