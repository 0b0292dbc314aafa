"""Unconstrained coordinates in which a singular covariance matrix is an ordinary point.

Each block of deviations and correlations is replaced by the Cholesky factor of its covariance, with
entries of either sign, as in lme4. A variance of 0 or a correlation of ±1 is then a zero on the
factor's diagonal, around which a marginal likelihood is smooth. Other coordinates become their u.

The factor is taken relative to that at the start, which suits the design. Its diagonal is on the
scale of an inverse hyperbolic sine, since far from 0 a likelihood is more quadratic in its log.
"""

import math

import numpy as np

from probad._typing import Array, Indices, Mask
from probad.modeling.objective import CovarianceBlock, Objective
from probad.optim.bounds import BoundsTransform

_LINEAR_PART = 0.25  # of a deviation's start


class CholeskyCoordinates:
    """The map from such coordinates w to an objective's x.

    Attributes:
        start: The w of the given start.
        is_transformed: The coordinates that are the log or logit of a bounded one.
        is_logarithmic: Those, and the factors' diagonals.
    """

    def __init__(self, objective: Objective, start: Array) -> None:
        self._objective, self._blocks = objective, objective.covariance_blocks
        self._places = [_places(block) for block in self._blocks]
        lower, upper = objective.lower.copy(), objective.upper.copy()
        self._in_factors = np.zeros(start.size, bool)
        for places in self._places:
            self._in_factors[places[np.tril_indices(len(places))]] = True
        lower[self._in_factors], upper[self._in_factors] = -np.inf, np.inf
        self._bounds = BoundsTransform(lower, upper)
        self._diagonal = np.array([k for each in self._blocks for k in each.deviations], np.intp)
        self.is_transformed, self.is_logarithmic = (
            self._bounds.is_bounded,
            self._bounds.is_bounded.copy(),
        )
        self.is_logarithmic[self._diagonal] = True
        self.start = np.where(self._in_factors, 0.0, self._bounds.unconstrain(start))
        self.start[self._diagonal] = math.asinh(1 / _LINEAR_PART)
        self._from_relative = np.eye(start.size)  # multiplies each factor by that at the start
        for places in self._places:
            first = _factor(start, places)
            for j in range(len(places)):
                self._from_relative[places[j:, j, None], places[j:, j]] = first[j:, j:]

    def to_x(self, w: Array) -> tuple[Array, Array]:
        """Return x, and its derivatives in w."""
        x, derivative, _ = self._bounds.constrain(w)
        x[self._diagonal] = _LINEAR_PART * np.sinh(w[self._diagonal])
        derivative[self._diagonal] = _LINEAR_PART * np.cosh(w[self._diagonal])
        for places in self._places:  # a column changes sign with its diagonal entry
            for j in range(len(places)):
                if w[places[j, j]] < 0:
                    x[places[j:, j]] *= -1
                    derivative[places[j:, j]] *= -1
        own, jacobian = self._in_factors, self._from_relative * derivative
        x[own] = self._from_relative[own][:, own] @ x[own]
        for row in (places[i, : i + 1] for places in self._places for i in range(1, len(places))):
            x[row], in_row = _spherical(x[row])
            jacobian[row] = in_row @ jacobian[row]
        return x, jacobian

    def on_boundary(self, is_negligible: Mask) -> Mask | None:
        """Mark the coordinates that are 0 since a matrix is singular, given those that are tiny.

        None if a column is left that could be rotated into another.
        """
        found = np.zeros_like(is_negligible)
        for places in self._places:
            for i, row in enumerate(places):
                if is_negligible[row[i]]:
                    found[places[i:, i]] = True
                    is_alone = np.count_nonzero(self._from_relative[row[0]]) == 1
                    found[row[:i]] |= is_alone and is_negligible[row[:i]].all()
        return found if is_negligible[found].all() else None

    def entries_at_bound(self, x: Array) -> Mask:
        """Mark the entries of theta that make a matrix singular, or that it leaves undetermined."""
        theta = self._objective.theta(x)
        found = np.zeros(theta.size, bool)
        for deviations, correlations, entries in self._blocks:
            is_zero, is_off = x[deviations] == 0, ~np.eye(deviations.size, dtype=bool)
            is_named = is_off & ((np.abs(theta[entries]) > 1 - 1e-14) | is_zero | is_zero[:, None])
            if (np.abs(x[correlations]) == 1).any() and not is_named.any():
                is_named = is_off
            found[entries[is_named | np.diag(is_zero)]] = True
        return found


def _factor(x: Array, places: Indices) -> Array:
    """Return the Cholesky factor of a block's covariance at x."""
    factor = np.zeros(places.shape)
    for i, row in enumerate(places):
        partial = np.append(x[row[:i]], 1.0)
        factor[i, : i + 1] = partial * np.cumprod(
            np.append(x[row[i]], np.sqrt(1 - partial[:-1] ** 2))
        )
    return factor


def _spherical(row: Array) -> tuple[Array, Array]:
    """Return the partial correlations and the length of a factor's row, and their derivatives."""
    rests = np.sqrt(np.cumsum(row[::-1] ** 2))[::-1]  # the length from each entry on
    lengths = np.where(rests > 0, rests, np.inf)[:, None]
    units = np.triu(row / lengths)
    found = units.diagonal().clip(-1, 1)
    derivatives = (np.eye(row.size) - units * found[:, None]) / lengths
    found[-1], derivatives[-1] = rests[0], units[0]
    return found, derivatives


def _places(block: CovarianceBlock) -> Indices:
    """Return the coordinate of each entry of a block's factor, in a matrix's lower triangle."""
    places = np.diag(block.deviations)
    if block.correlations.size:
        places[np.tril_indices(len(places), -1)] = block.correlations
    return places
