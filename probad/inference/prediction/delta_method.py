"""The standard error of a quantity in each row, by the delta method, in blocks of rows."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from probad._caching import cached_property
from probad._typing import Array, Indices, Mask
from probad.inference.intervals.ridges import is_constant_on_ridge, moved_points
from probad.inference.marginal.joint_estimate import JointEstimate
from probad.inference.prediction.quantities import Quantity
from probad.inference.prediction.rows import ModelRows
from probad.inference.search.hessian_free import MOST_DENSE
from probad.modeling.regression.specification import coefficients_of

_MOST_ROWS, _MOST_ENTRIES = 1 << 14, 1 << 20  # held at once
_MOST_WAITING = 1 << 22  # derivatives in latents
# Gathering an entry of the covariance takes as long as so many products with its factor.
_GATHER_COST = 10
_MOST_CANCELLATION = 1e6


class DeltaMethod:
    """A quantity's errors. They are NaN where it rests on an entry of theta that has none."""

    def __init__(self, joint: JointEstimate, quantity: Quantity, rows: ModelRows) -> None:
        self._joint, self._quantity, self._rows = joint, quantity, rows
        self._layout = joint.layout
        self._varying = self._layout.varying()
        self._untrusted = ~joint.is_trusted & ~joint.on_ridge
        spans = [self._layout.positions.get(name, range(0)) for name in quantity.variables(rows)]
        self._n_entries = sum(map(len, spans))  # that it takes, and of those that are not latent
        self._n_others = sum(int((joint.numbers[s.start : s.stop] < 0).sum()) for s in spans)

    @np.errstate(all="ignore")
    def values_and_errors(self) -> tuple[Array, Array]:
        from scipy import sparse

        joint, count = self._joint, len(self._rows)
        values, sizes, variances = np.empty((3, count))
        is_sound, on_ridge = np.empty((2, count), bool)
        waiting, first = [], 0
        for own, values[own], sizes[own], jacobian in self._blocks():
            variances[own] = self._variances(jacobian)
            is_sound[own], on_ridge[own] = self._soundness(own, jacobian)
            if joint.latents:  # many blocks are taken together, since they need the same solves
                waiting.append(joint.in_latents(jacobian))
                if own.stop >= count or sum(each.nnz for each in waiting) > _MOST_WAITING:
                    together = sparse.vstack(waiting, format="csr")
                    variances[first : own.stop] += joint.conditional_variances(together)
                    waiting, first = [], own.stop
        errors = sizes * np.sqrt(variances)
        is_sound &= np.isfinite(values) & np.isfinite(errors)
        doubted, step = np.flatnonzero(on_ridge & is_sound), _rows_at_once(self._n_others)
        for rows in (doubted[start : start + step] for start in range(0, doubted.size, step)):
            arbitrary = rows[~self._is_constant_on_ridge(rows, values[rows], errors[rows])]
            values[arbitrary], is_sound[arbitrary] = math.nan, False
        return values, np.where(is_sound, errors, math.nan)

    def _blocks(self) -> Iterator[tuple[slice, Array, Array, Any]]:
        """Yield consecutive rows with their `_jacobian`. Latents count by how many a row uses."""
        rows, width, start = self._rows, self._n_entries, 0
        while start < len(rows):
            own = slice(start, start + _rows_at_once(width))
            values, sizes, jacobian = self._jacobian(rows[own], self._joint.theta)
            yield own, values, sizes, jacobian
            width = min(width, self._n_others + int(np.diff(jacobian.indptr).max()))
            start = own.stop

    def _soundness(self, own: slice, jacobian: Any) -> tuple[Any, Any]:
        """Mark the rows that rest on no untrusted entry, and those that rest on a ridge."""
        theta, on_ridge = self._joint.theta, self._joint.on_ridge
        if not (moved := moved_points(self._layout, theta, self._untrusted | on_ridge)):
            return True, False
        jacobians = [jacobian, *(self._jacobian(self._rows[own], point)[2] for point in moved)]
        return ~_depends(jacobians, self._untrusted), _depends(jacobians, on_ridge)

    def _is_constant_on_ridge(self, positions: Indices, values: Array, errors: Array) -> Mask:
        rows, quantity = self._rows[positions], self._quantity
        return is_constant_on_ridge(
            lambda point: quantity.evaluate(rows, self._layout.values(point))[0],
            self._ridge_points,
            values,
            errors,
        )

    @cached_property
    def _ridge_points(self) -> list[tuple[float, Array]]:
        return self._joint.ridge_points("A prediction from terms that are not identified")

    def _jacobian(self, rows: ModelRows, theta: Array) -> tuple[Array, Array, Any]:
        """Return the values, and their gradients in theta as a size times a sparse row.

        The sizes keep the squares of a tiny probability's derivatives from underflowing.
        """
        from scipy import sparse

        model, params, positions = rows.model, self._layout.values(theta), self._layout.positions
        values, partials = self._quantity.evaluate(rows, params)
        sizes, parts = np.zeros(len(rows)), []
        for name, partial in partials.items():
            if link := model.links.get(name):
                slopes = partial[:, 0] * link.derivative(model.linear(name, params))
                sizes = np.fmax(sizes, np.abs(slopes))
                parts.append((coefficients_of(name), model.design(name), slopes))
                parts += [(n, model.effect_design(name, n), slopes) for n in model.effects[name]]
            else:
                part = sparse.csr_array(partial)
                part.data[~self._varying[part.indices + positions[name].start]] = 0.0
                owners = np.repeat(np.arange(len(rows)), np.diff(part.indptr))
                np.maximum.at(sizes, owners, np.abs(part.data))
                parts.append((name, part, None))
        sizes[~(sizes > 0)] = 1.0
        jacobian = sparse.csr_array((len(rows), theta.size))
        for name, part, slopes in parts:
            counts = np.diff(part.indptr)
            if slopes is None:
                entries = part.data / np.repeat(sizes, counts)
            else:
                entries = part.data * np.repeat(slopes / sizes, counts)
            placed = entries, part.indices + positions[name].start, part.indptr
            jacobian = jacobian + sparse.csr_array(placed, shape=jacobian.shape)
        return values, sizes, jacobian

    def _variances(self, jacobian: Any) -> Array:
        """Return each row's variance, but for the latents' conditional part."""
        factor, counts = self._joint.cov_factor, np.diff(jacobian.indptr)
        variances, left = np.empty(len(counts)), np.arange(len(counts))
        is_small = self._joint.latents is None or len(factor) <= MOST_DENSE
        if is_small and 0 < _GATHER_COST * counts.max() < factor.shape[1] < len(self._rows):
            variances, bounds = _quadratic_forms(jacobian, self._covariance)
            left = np.flatnonzero(~(_MOST_CANCELLATION * variances >= bounds))
        step = max(1, _MOST_ENTRIES // (1 + factor.shape[1]))
        for start in range(0, len(left), step):
            along = jacobian[left[start : start + step]] @ factor
            variances[left[start : start + step]] = np.einsum("ij,ij->i", along, along)
        if self._joint.new_factor is not None:
            variances += (jacobian @ self._joint.new_factor).power(2).sum(axis=1)
        return variances

    @cached_property
    def _covariance(self) -> Array:
        return self._joint.cov_factor @ self._joint.cov_factor.T


def _rows_at_once(width: int) -> int:
    return min(_MOST_ROWS, max(1, _MOST_ENTRIES // (1 + width)))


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
