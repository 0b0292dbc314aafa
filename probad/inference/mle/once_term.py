"""What a `once` term stands for, and how much it adds to the variance of the score.

A constraint is a measurement, and varies by as much as it informs. An expected count does not
vary, but makes the number of rows random. A normalisation does not vary, and the number is fixed.
The user does not say which parts `once` has, so each is identified by an exact property. What
cannot be identified is refused, unless it is too small to matter.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array, Mask
from probad.errors import ProbadError
from probad.modeling.layout import Layout
from probad.modeling.terms import Term

_EXACT = 1e-7  # the relative error that an identity may have from rounding
_NEGLIGIBLE = 0.02  # of the variance along any direction, which is 1% of a standard error
_STEP = 0.01  # in standard errors, to the second point at which the Hessian is taken
_MAX_PULL = 5.0  # in a constraint's own standard deviations
_MOST_HELD = 20  # entries that are not free, beyond which the whole Hessian is a waste


class OnceTerm:
    """The parts of a `once` term at the estimates. All is unscaled, and in its free entries."""

    def __init__(self, once: Term, rows: Term, theta: Array, basis: Array) -> None:
        self._scale = rows.factor
        is_free = basis[once.entries].any(axis=1)
        self._entries = entries = once.entries[is_free]
        self._basis, self._errors = basis[entries], np.linalg.norm(basis[entries], axis=1)

        _, gradient, hessian = once.row_sum.hessian(theta[once.entries])
        moved = theta + _STEP * basis @ np.cos(np.arange(basis.shape[1]))
        elsewhere = once.row_sum.hessian(moved[once.entries])[2]
        self._gradient, own = gradient[is_free], np.ix_(is_free, is_free)
        self._information, self._elsewhere = -hessian[own], -elsewhere[own]
        self._rows = _RowMoments.of(rows, theta, basis, entries)

    @property
    def has_count(self) -> bool:
        """Whether the parameters can scale the rows' density, which only a count can balance."""
        return self._rows.scaling is not None

    def is_constraint(self) -> bool:
        """Tell whether it is all constraints, so that the rows are normalised without it."""
        rows = self._rows  # the scores of a normalised density have mean 0
        is_centred = rows.total**2 <= _MAX_PULL**2 * rows.products.diagonal()
        if self.has_count or not is_centred.all():
            return False
        return all(self._measured(block) is not None for block in self._blocks())

    def variance(self, others: Array, layout: Layout) -> Array:
        """Return the variance of its gradient along the basis, given that of the other terms."""
        measured, is_unknown = np.zeros_like(self._information), np.zeros(self._entries.size, bool)
        for block in self._blocks():
            part = self._measured(block)
            if part is None or not _is_semidefinite(part):
                is_unknown |= block
            else:
                measured[np.ix_(block, block)] = part
        # Sampling weights scale `once`. Its information has that factor once, its variance twice.
        basis = self._scale * self._basis
        variance = basis.T @ measured @ basis
        if is_unknown.any():
            self._require_negligible(is_unknown, basis[is_unknown], others + variance, layout)
        return variance

    def _blocks(self) -> list[Mask]:
        """Split the entries into blocks that the Hessian does not link."""
        from scipy.sparse.csgraph import connected_components

        count, labels = connected_components((self._information != 0) | (self._elsewhere != 0))
        return [labels == label for label in range(count)]

    def _measured(self, block: Mask) -> Array | None:
        """Return the information of the constraints in a block of entries, or None if unknown."""
        rows, own = self._rows, np.ix_(block, block)
        information = self._information[own]
        if not (rows.products[own].any() or rows.hessian[own].any()):
            return information  # the rows do not depend on these entries
        if rows.scaling is not None:
            sizes = np.abs(rows.scaling / self._errors)
            if (sizes[block] > _EXACT * rows.scaling_size).any():
                return self._measured_beside_count(block, rows.scaling[block])
        return information if self._is_gaussian(block) else None

    def _is_gaussian(self, block: Mask) -> bool:
        """Tell whether a block is a normal constraint: quadratic, and not a normalisation."""
        rows, own = self._rows, np.ix_(block, block)
        information, curvatures = self._information[own], self._information.diagonal()[block]
        scales = np.sqrt(np.abs(np.outer(curvatures, curvatures)))
        if not (
            (curvatures > 0).all() and _agree(information, self._elsewhere[own], 1e-4 * scales)
        ):
            return False
        # The normalisation of a normal's natural parameter is quadratic, and its rows are linear.
        is_linear = (rows.hessian.diagonal() == 0) & (rows.products.diagonal() > 0)
        is_pulled = self._gradient[block] ** 2 > _MAX_PULL**2 * curvatures
        is_integral = rows.of_integral.diagonal()[block] > curvatures / 2
        return not (is_linear[block] | (is_pulled & is_integral)).any()

    def _measured_beside_count(self, block: Mask, scaling: Array) -> Array | None:
        """Return `_measured` for a block with the expected count, which is the integral of f."""
        rows, own = self._rows, np.ix_(block, block)
        information, products = self._information[own], rows.products[own]
        scales = np.sqrt(np.outer(products.diagonal(), products.diagonal()))
        is_linear = np.abs(rows.of_integral[own]) <= _EXACT * scales
        if is_linear.diagonal().all():  # where f has no curvature, its integral has none
            return np.where(is_linear, information, 0.0)
        # Along the scaling the count grows in proportion to itself, and so does its gradient.
        total, gradient, bend = rows.total[block], self._gradient[block], rows.bend[block]
        has_bend = np.abs(bend) > _EXACT * np.sqrt(products.diagonal() * rows.weight)
        change = gradient * (1 + np.divide(bend, total, out=np.zeros_like(bend), where=has_bend))
        along = information @ scaling
        is_count = _agree(along, -change, np.sqrt(products.diagonal() * rows.weight))
        # A constraint that alone determines an entry has no gradient by which to be seen.
        is_determined = scales.all() and np.linalg.eigvalsh(products / scales)[0] > _EXACT**1.5
        return np.zeros_like(information) if is_count and is_determined else None

    def _require_negligible(self, part: Mask, basis: Array, total: Array, layout: Layout) -> None:
        """Raise unless the sandwich is much the same, whatever some entries' part of `once` is."""
        values, axes = np.linalg.eigh(basis.T @ self._information[np.ix_(part, part)] @ basis)
        gradient = self._gradient[part] @ basis
        doubt = (axes * np.abs(values)) @ axes.T + np.outer(gradient, gradient) / self._rows.weight
        if not _is_semidefinite(_NEGLIGIBLE * total - doubt):
            names = layout.listed(self._entries[part])
            raise ProbadError(
                f"The sandwich cannot tell what the once term stands for in {names}, and "
                "the errors depend on it. Put a density's normalising constant in the row "
                "function, and pass a constraint as prior: the estimates will be the same. An "
                "expected count needs a free parameter that scales it."
            )


class _RowMoments(NamedTuple):
    """Weighted sums over the rows of the derivatives of log f, in the entries of `once`."""

    weight: float
    total: Array  # of the scores
    products: Array  # of their outer products
    hessian: Array
    scaling: Array | None  # the direction along which every row's score is 1, if there is one
    scaling_size: float  # its length in standard errors
    bend: Array  # the Hessian times that direction

    @classmethod
    def of(cls, rows: Term, theta: Array, basis: Array, entries: NDArray[np.intp]) -> "_RowMoments":
        point, count = theta[rows.entries], float(rows.nobs or 0)
        is_free = basis[rows.entries].any(axis=1)
        along = basis[rows.entries][is_free]
        select = np.equal.outer(rows.entries[is_free], entries).astype(float)
        gradient, hessian = _free_derivatives(rows, point, np.asarray(is_free))
        both = np.zeros((point.size, basis.shape[1] + entries.size))
        both[is_free] = np.hstack([along, select])
        products, size = rows.row_sum.score_products(point, both), basis.shape[1]
        # Regress 1 on the scores. A perfect fit explains all of the count.
        total = gradient @ along
        direction = np.linalg.lstsq(products[:size, :size], total, rcond=1e-11)[0]
        is_perfect = total @ direction > (1 - _EXACT) * count
        # Scaling leaves the density's shape alone, so it does not bend where the count is constant.
        bend, outside = hessian @ (along @ direction), ~select.any(axis=1)
        excess = np.minimum(np.abs(bend), np.abs(bend + gradient))
        allowed = _EXACT**0.5 * np.sqrt(count * np.abs(hessian.diagonal())) + np.abs(gradient)
        is_perfect = is_perfect and (excess <= allowed)[outside].all()
        return cls(
            count,
            gradient @ select,
            products[size:, size:],
            select.T @ hessian @ select,
            basis[entries] @ direction if is_perfect else None,
            float(np.linalg.norm(direction)),
            select.T @ bend,
        )

    @property
    def of_integral(self) -> Array:
        """The sum of f″/f, which estimates the Hessian of the integral of f."""
        return self.products + self.hessian


def _free_derivatives(rows: Term, point: Array, is_free: Mask) -> tuple[Array, Array]:
    """Return the gradient and the Hessian in some entries. The rest may be a million latents."""
    if np.count_nonzero(~is_free) <= _MOST_HELD:
        _, gradient, hessian = rows.row_sum.hessian(point)
        return gradient[is_free], hessian[np.ix_(is_free, is_free)]
    units = (np.eye(1, point.size, k)[0] for k in np.flatnonzero(is_free).tolist())
    products = np.array([rows.row_sum.hvp(point, unit)[2][is_free] for unit in units])
    return rows.row_sum.gradient(point)[1][is_free], products.reshape(2 * [len(products)])


def _agree(first: Array, second: Array, scales: Array) -> bool:
    return bool((np.abs(first - second) <= _EXACT * scales).all())


def _is_semidefinite(matrix: Array) -> bool:
    if not np.isfinite(matrix).all():
        return False
    values = np.linalg.eigvalsh(matrix)
    return bool(values[0] >= -1e-12 * np.abs(values).max())
