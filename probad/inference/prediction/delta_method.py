"""The standard error of a quantity in each row, by the delta method, in blocks of rows."""

import math
from typing import Any

import numpy as np

from probad._caching import cached_property
from probad._typing import Array, Mask
from probad.inference.intervals.derived import is_constant_on_ridge, moved_points, ridge_points
from probad.inference.optimum import PointEstimate
from probad.inference.prediction.quantities import Quantity
from probad.inference.prediction.rows import ModelRows
from probad.modeling.regression.specification import coefficients_of
from probad.optim.status import Status

_MOST_ROWS, _MOST_ENTRIES = 1 << 14, 1 << 20  # held at once
# Gathering an entry of the covariance takes as long as so many products with its factor.
_GATHER_COST = 10
_MOST_CANCELLATION = 1e6


class DeltaMethod:
    """A quantity's errors. They are NaN where it rests on an entry of theta that has none."""

    def __init__(self, estimate: PointEstimate, quantity: Quantity, rows: ModelRows) -> None:
        self._estimate, self._quantity, self._rows = estimate, quantity, rows
        self._layout = estimate.layout
        self._varying = self._layout.varying()
        has_errors = estimate.theta_cov_factor.size > 0
        self._on_ridge = estimate.entries_with(Status.NOT_IDENTIFIED) & has_errors
        self._untrusted = ~estimate.is_trusted & ~self._on_ridge

    @np.errstate(all="ignore")
    def values_and_errors(self) -> tuple[Array, Array]:
        rows, positions = self._rows, self._layout.positions
        width = sum(len(positions.get(name, ())) for name in self._quantity.variables(rows))
        step = min(_MOST_ROWS, max(1, _MOST_ENTRIES // (1 + width)))
        table = np.empty((2, len(rows)))
        for start in range(0, len(rows), step):
            table[:, start : start + step] = self._in_block(rows[start : start + step])
        return table[0], table[1]

    def _in_block(self, rows: ModelRows) -> tuple[Array, Array]:
        theta, doubted = self._estimate.theta, self._untrusted | self._on_ridge
        values, sizes, jacobian = self._jacobian(rows, theta)
        errors = sizes * self._lengths(jacobian)
        is_sound = np.isfinite(values) & np.isfinite(errors)
        if doubted.any():
            moved = moved_points(self._layout, theta, doubted)
            jacobians = [jacobian, *(self._jacobian(rows, point)[2] for point in moved)]
            is_sound &= ~_depends(jacobians, self._untrusted)
            if (on_ridge := is_sound & _depends(jacobians, self._on_ridge)).any():
                is_arbitrary = on_ridge & ~is_constant_on_ridge(
                    lambda point: self._quantity.evaluate(rows, self._layout.values(point))[0],
                    self._ridge_points,
                    values,
                    errors,
                )
                values = np.where(is_arbitrary, math.nan, values)
                is_sound &= ~is_arbitrary
        return values, np.where(is_sound, errors, math.nan)

    @cached_property
    def _ridge_points(self) -> list[tuple[float, Array]]:
        optimum = self._estimate.with_objective("A prediction from terms that are not identified")
        return ridge_points(optimum, self._on_ridge)

    def _jacobian(self, rows: ModelRows, theta: Array) -> tuple[Array, Array, Any]:
        """Return the values, and their gradients in theta as a size times a sparse row.

        The sizes keep the squares of a tiny probability's derivatives from underflowing.
        """
        from scipy import sparse

        model, params, positions = rows.model, self._layout.values(theta), self._layout.positions
        values, partials = self._quantity.evaluate(rows, params)
        sizes = np.zeros(len(rows))
        for name, partial in partials.items():
            if link := model.links.get(name):
                partials[name] = partial * link.derivative(model.linear(name, params))[:, None]
            else:
                partials[name] = np.where(self._varying[positions[name]], partial, 0.0)
            sizes = np.fmax(sizes, np.abs(partials[name]).max(axis=1, initial=0.0))
        sizes[sizes == 0] = 1.0
        jacobian = sparse.csr_array((len(rows), theta.size))
        for name, partial in partials.items():
            if name in model.links:
                part, span = model.design(name), positions[coefficients_of(name)]
                part.data *= np.repeat(partial[:, 0] / sizes, np.diff(part.indptr))
            else:
                part, span = sparse.csr_array(partial / sizes[:, None]), positions[name]
            placed = part.data, part.indices + span.start, part.indptr
            jacobian = jacobian + sparse.csr_array(placed, shape=jacobian.shape)
        return values, sizes, jacobian

    def _lengths(self, jacobian: Any) -> Array:
        """Return the length of each row's product with the covariance's factor."""
        factor, counts = self._estimate.theta_cov_factor, np.diff(jacobian.indptr)
        variances, left = np.empty(len(counts)), np.arange(len(counts))
        if 0 < _GATHER_COST * counts.max() < factor.shape[1] < len(self._rows):
            variances, bounds = _quadratic_forms(jacobian, self._covariance)
            left = np.flatnonzero(~(_MOST_CANCELLATION * variances >= bounds))
        step = max(1, _MOST_ENTRIES // (1 + factor.shape[1]))
        for start in range(0, len(left), step):
            along = jacobian[left[start : start + step]] @ factor
            variances[left[start : start + step]] = np.einsum("ij,ij->i", along, along)
        return np.sqrt(variances)

    @cached_property
    def _covariance(self) -> Array:
        return self._estimate.theta_cov_factor @ self._estimate.theta_cov_factor.T


def _quadratic_forms(jacobian: Any, covariance: Array) -> tuple[Array, Array]:
    """Return each sparse row's variance, and what it would be if nothing in it cancelled."""
    counts = np.diff(jacobian.indptr)
    is_used = np.arange(counts.max()) < counts[:, None]
    entries, values = np.zeros(is_used.shape, np.intp), np.zeros(is_used.shape)
    entries[is_used], values[is_used] = jacobian.indices, jacobian.data
    variances = np.zeros(len(counts))
    for entry, value in zip(entries.T, values.T, strict=True):
        variances += value * (covariance[entry[:, None], entries] * values).sum(axis=1)
    return variances, (abs(jacobian) @ np.sqrt(covariance.diagonal())) ** 2


def _depends(jacobians: list[Any], entries: Mask) -> Mask:
    """Mark the rows that have a derivative in some entries, at any of several points."""
    return np.logical_or.reduce([abs(each) @ (1.0 * entries) > 0 for each in jacobians])
