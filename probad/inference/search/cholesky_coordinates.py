"""Unconstrained coordinates in which a singular covariance matrix is an ordinary point.

Each block of deviations and correlations is replaced by the Cholesky factor of its covariance, with
entries of either sign, as in lme4. A variance of 0 or a correlation of ±1 is then a zero on the
factor's diagonal, around which a marginal likelihood is smooth. Other coordinates become their u.

The factor is taken in a basis, at first the start's own factor, which suits the design. Its
diagonal is on the scale of asinh, since far from 0 a likelihood is more quadratic in its log.
"""

import math
from collections.abc import Iterator

import numpy as np

from probad._typing import Array, Indices, Mask
from probad.modeling.objective import CovarianceBlock, Objective
from probad.optim.bounds import BoundsTransform

_LINEAR_PART = 0.25  # of a deviation's start
_SMALL_PIVOT, _TINY = 0.2, 1e-3  # relative to a later entry, and to the start
_JITTER = 1e-7  # of a deviation: a further independent part, which a correlation can just resolve


class CholeskyCoordinates:
    """The map from such coordinates w to an objective's x.

    Attributes:
        start: The w of the given start.
        in_factors: The coordinates that are entries of the factors.
        is_transformed: The coordinates that are the log or logit of a bounded one.
        is_logarithmic: Those, and the factors' diagonals.
    """

    def __init__(self, objective: Objective, start: Array) -> None:
        self._objective, self._blocks = objective, objective.covariance_blocks
        self._places = [_places(block) for block in self._blocks]
        lower, upper = objective.lower.copy(), objective.upper.copy()
        self.in_factors = np.zeros(start.size, bool)
        for places in self._places:
            self.in_factors[places[np.tril_indices(len(places))]] = True
        lower[self.in_factors], upper[self.in_factors] = -np.inf, np.inf
        self._bounds = BoundsTransform(lower, upper)
        self._diagonal = np.array([k for each in self._blocks for k in each.deviations], np.intp)
        self.is_transformed, self.is_logarithmic = (
            self._bounds.is_bounded,
            self._bounds.is_bounded.copy(),
        )
        self.is_logarithmic[self._diagonal] = True
        self.start = np.where(self.in_factors, 0.0, self._bounds.unconstrain(start))
        self.start[self._diagonal] = math.asinh(1 / _LINEAR_PART)
        self._bases = [_factor(start, places) for places in self._places]

    def to_x(
        self, w: Array, without: Mask | None = None, *, is_inside: bool = True
    ) -> tuple[Array, Array]:
        """Return x, and its derivatives in w. The deviations marked in `without` become 0.

        `is_inside` keeps a block of over two rows from being singular, since the derivatives in its
        partial correlations would then be infinite.
        """
        x, derivative = self._entries(w)
        jacobian = np.diag(derivative)
        for places, basis in zip(self._places, self._bases, strict=True):
            if len(places) == 1:
                k = places.item()
                jacobian[k, k] *= math.copysign(basis.item(), x[k])
                x[k] = basis.item() * abs(x[k])
                continue
            if without is not None:
                basis = basis * ~without[places.diagonal(), None]
            rows, columns = np.tril_indices(len(places))
            own, changes = places[rows, columns], np.zeros((rows.size, *places.shape))
            changes[np.arange(rows.size), :, columns] = (basis[:, rows] * derivative[own]).T
            root = basis @ np.tril(x[places])
            if is_inside and len(root) > 2:
                root = np.hstack([root, np.diag(_JITTER * np.linalg.norm(root, axis=1))])
            factor, changes = _triangular(root, changes)
            for i, row in enumerate(places):
                x[row[: i + 1]], in_row = _spherical(factor[i, : i + 1])
                jacobian[row[: i + 1, None], own] = in_row @ changes[:, i, : i + 1].T
        return x, jacobian

    def pivot(self, w: Array) -> Array | None:
        """Turn each basis to its block's principal axes, if a small pivot precedes a large entry.

        Such a factor can be rotated with almost no effect, which makes a narrow, curved ridge.
        Returns the w of the same point in the new coordinates, or None if they are the old ones.
        """
        entries, new, has_turned = self._entries(w)[0], w.copy(), False
        for k, places in enumerate(self._places):
            factor = np.tril(entries[places])
            later = np.array([np.abs(factor[j:, j:]).max() for j in range(len(places))])
            if ((np.abs(factor.diagonal()) < _SMALL_PIVOT * later) & (later > _TINY)).any():
                axes, lengths, _ = np.linalg.svd(factor)
                self._bases[k], has_turned = self._bases[k] @ axes, True
                new[places[np.tril_indices(len(places))]] = 0.0
                new[places.diagonal()] = np.arcsinh(lengths / _LINEAR_PART)
        return new if has_turned else None

    def on_boundary(self, is_negligible: Mask) -> Mask | None:
        """Mark the coordinates that are 0 since a matrix is singular, given those that are tiny.

        None if a column is left that could be rotated into another.
        """
        found = np.zeros_like(is_negligible)
        for places in self._places:
            for i in np.flatnonzero(is_negligible[places.diagonal()]):
                found[places[i:, i]] = True
        return found if is_negligible[found].all() else None

    def rows(self, w: Array) -> Iterator[tuple[int, Array, Array]]:
        """Yield each correlated deviation's coordinate, its row of a root, and the derivatives."""
        entries, derivative = self._entries(w)
        for places, basis in zip(self._places, self._bases, strict=True):
            rows, columns = np.tril_indices(len(places))
            own = places[rows, columns]
            for k, weights in zip(places.diagonal(), basis, strict=True) if own.size > 1 else ():
                jacobian = np.zeros((len(places), w.size))
                jacobian[columns, own] = weights[rows] * derivative[own]
                yield k, weights @ np.tril(entries[places]), jacobian

    def _entries(self, w: Array) -> tuple[Array, Array]:
        """Return x with the relative factors in place of the blocks, and its derivative."""
        x, derivative, _ = self._bounds.constrain(w)
        x[self._diagonal] = _LINEAR_PART * np.sinh(w[self._diagonal])
        derivative[self._diagonal] = _LINEAR_PART * np.cosh(w[self._diagonal])
        return x, derivative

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


def _triangular(root: Array, changes: Array) -> tuple[Array, Array]:
    """Return the Cholesky factor of root·rootᵀ, and its change for each of a stack of the root's.

    Those are of its first columns. A row of zeros gets a column of zeros, and so no correlations.
    """
    kept, size = np.flatnonzero(root.any(axis=1)), len(root)
    factor, found = np.zeros((size, size)), np.zeros(changes.shape)
    rotation, upper = np.linalg.qr(root[kept].T)
    signs = np.where(upper.diagonal() < 0, -1.0, 1.0)
    lower, turned = upper.T * signs, changes[:, kept] @ (rotation[:size] * signs)
    # The rotation changes too, by whatever keeps the factor triangular.
    spin = np.zeros(turned.shape)
    for i in np.flatnonzero(lower.diagonal()):
        spin[:, i, i + 1 :] = (turned[:, i] - lower[i] @ spin)[:, i + 1 :] / lower[i, i]
    factor[kept[:, None], kept] = lower
    found[:, kept[:, None], kept] = turned + lower @ (spin.mT - spin)
    return factor, found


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
