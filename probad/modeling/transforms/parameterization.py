"""An objective in other coordinates, which move independently, each between its own bounds.

The coordinates of an ordinary parameter are its entries, so its standard errors involve no
transform. Those of a constrained parameter, such as a simplex, are unconstrained reals, or else
partial correlations between -1 and 1.
"""

import abc
import copy
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np

from probad._typing import Array, Mask
from probad.engine.selfcheck import WrongDerivativeError
from probad.modeling.objective import Objective
from probad.modeling.transforms.blocks import Block

# An entry is on its constraint's boundary if its slack is this small beside the parameter's size.
_SMALL_SLACK = 1e-4


def parameterize(objective: Objective, *, jacobian: bool) -> Objective:
    """Return an objective in coordinates that only bounds restrict, which may be its own.

    `jacobian` adds the log-Jacobian of the constraints to its value.
    """
    layout = objective.layout
    has_constraint = any(layout.parameters[name].constraint for name in layout.positions)
    if (has_constraint or layout.fixed_entries) and not isinstance(objective, Parameterization):
        return ConstraintParameterization(objective, jacobian)
    return objective


class Parameterization(Objective):
    """The objective `inner` after a change of coordinates.

    A subclass gives the map, and the value and derivatives by the chain rule. All else that
    `inner` offers is passed through the map here.
    """

    def __init__(self, inner: Objective) -> None:
        super().__init__(inner.name, inner.layout)
        self.start, self.lower, self.upper = inner.start, inner.lower, inner.upper
        self._wrap(inner)

    def _wrap(self, inner: Objective) -> None:
        self.inner, self.family_parameters = inner, inner.family_parameters
        self.has_given_start, self.other_starts = inner.has_given_start, inner.other_starts
        self.is_small, self.sampled_fraction = inner.is_small, inner.sampled_fraction
        self.has_many_peaks, self.n_rows = inner.has_many_peaks, inner.n_rows
        self.declared_noise, self.has_costly_hessian = (
            inner.declared_noise,
            inner.has_costly_hessian,
        )

    @abc.abstractmethod
    def to_inner(self, x: Array) -> Array:
        """Map a point to the coordinates of `inner`."""

    @abc.abstractmethod
    def from_inner(self, point: Array) -> Array:
        """Map a point from the coordinates of `inner`."""

    @abc.abstractmethod
    def push_forward(self, x: Array, directions: Array) -> Array:
        """Map columns of directions at x to the coordinates of `inner`."""

    def theta(self, x: Array) -> Array:
        return self.inner.theta(self.to_inner(x))

    def coordinates(self, theta: Array) -> Array:
        return self.from_inner(self.inner.coordinates(theta))

    def tangents(self, x: Array, directions: Array) -> Array:
        return self.inner.tangents(self.to_inner(x), self.push_forward(x, directions))

    def at_constraint_boundary(self, x: Array, direction: Array) -> Mask:
        return self.inner.at_constraint_boundary(self.to_inner(x), self.push_forward(x, direction))

    def evaluate_batch(
        self, points: Iterable[Array], find_nonfinite: bool = False
    ) -> Iterator[float]:
        points, again = itertools.tee(points)
        self.inner.evaluate_batch(map(self.to_inner, again), find_nonfinite)
        return map(self.value, points)

    def subsample(self) -> Self | None:
        if (part := self.inner.subsample()) is None:
            return None
        other = copy.copy(self)
        other._wrap(part)
        return other

    def cancellation_error(self, x: Array) -> float:
        return self.inner.cancellation_error(self.to_inner(x))

    def nonfinite_rows(self, x: Array) -> tuple[int, int]:
        return self.inner.nonfinite_rows(self.to_inner(x))

    def distance_by_rows(self, first: Array, second: Array) -> float | None:
        return self.inner.distance_by_rows(self.to_inner(first), self.to_inner(second))

    def why_not_finite(self, x: Array) -> str:
        return self.inner.why_not_finite(self.to_inner(x))

    def expected_information(self, x: Array) -> Array | None:
        if (information := self.inner.expected_information(self.to_inner(x))) is None:
            return None
        jacobian = self.push_forward(x, np.eye(x.size))
        moves = jacobian.any(axis=1)  # the score of a fixed entry may be NaN
        return jacobian[moves].T @ information[np.ix_(moves, moves)] @ jacobian[moves]

    def require_unchanged(self) -> None:
        self.inner.require_unchanged()

    def self_check(self, x: Array, held: Mask | None = None) -> WrongDerivativeError | None:
        return self.inner.self_check(self.to_inner(x), held)


class ConstraintParameterization(Parameterization):
    """An objective of theta, with each constrained parameter mapped from its coordinates.

    Entries that are fixed have no coordinate.
    """

    def __init__(self, inner: Objective, jacobian: bool) -> None:
        super().__init__(inner)
        layout, entries = self.layout, self.layout.entries_of_coordinates()
        self._is_plain, self._plain_entries = entries >= 0, entries[entries >= 0]
        self.blocks = [
            Block(p.constraint, p.value.shape, span.start, layout.positions[name].start, jacobian)
            for name, span in layout.coordinate_spans().items()
            if (p := layout.parameters[name]).constraint
        ]
        self.start = self.from_inner(layout.start)
        self.lower = self._plain_to_coordinates(layout.lower, elsewhere=-math.inf)
        self.upper = self._plain_to_coordinates(layout.upper, elsewhere=math.inf)
        for block in self.blocks:
            self.lower[block.free], self.upper[block.free] = block.constraint.coordinate_bounds

    def to_inner(self, x: Array) -> Array:
        return self._constrain(x)[0]

    def from_inner(self, point: Array) -> Array:
        x = self._plain_to_coordinates(point)
        for block in self.blocks:
            x[block.free] = block.unconstrain(point[block.entries])
        return x

    def push_forward(self, x: Array, directions: Array) -> Array:
        changes = self._plain_to_entries(directions)
        for block in self.blocks:
            jacobians, _ = block.matrices(x[block.free], np.zeros(block.shape).ravel())
            changes[block.entries] = _block_product(jacobians, directions[block.free])
        return changes

    def value(self, x: Array) -> float:
        theta, log_jacobian = self._constrain(x)
        return self.inner.value(theta) + log_jacobian

    def gradient(self, x: Array) -> tuple[float, Array]:
        theta, log_jacobian = self._constrain(x)
        value, gradient = self.inner.gradient(theta)
        return value + log_jacobian, self.pull_back(x, gradient)

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        theta, log_jacobian = self._constrain(x)
        value, gradient, hessian = self.inner.dense_hessian(theta)
        matrices = [block.matrices(x[block.free], gradient[block.entries]) for block in self.blocks]
        for _ in range(2):  # Jᵀ·H·J, one side at a time
            pulled = self._plain_to_coordinates(hessian)
            for block, (jacobians, _) in zip(self.blocks, matrices, strict=True):
                pulled[block.free] = _block_product(jacobians.mT, hessian[block.entries])
            hessian = pulled.T
        for block, (_, second_order) in zip(self.blocks, matrices, strict=True):
            places = np.arange(block.free.start, block.free.stop).reshape(second_order.shape[:2])
            hessian[places[:, :, None], places[:, None, :]] += second_order
        return value + log_jacobian, self.pull_back(x, gradient), 0.5 * (hessian + hessian.T)

    def hvp(self, x: Array, direction: Array) -> tuple[Array, Array]:
        tangent = self._plain_to_entries(direction)
        for block in self.blocks:
            tangent[block.entries] = block.tangent(x[block.free], direction[block.free])
        gradient, inner = self.inner.hvp(self.to_inner(x), tangent)
        product = self._plain_to_coordinates(inner)
        for block in self.blocks:
            free, entries = block.free, block.entries
            product[free] = block.hvp(x[free], gradient[entries], direction[free], inner[entries])
        return self.pull_back(x, gradient), product

    def at_constraint_boundary(self, x: Array, direction: Array) -> Mask:
        theta, start = self.to_inner(x), self.layout.start
        found = np.zeros(theta.size, dtype=bool)
        for block in self.blocks:
            if math.isfinite(block.constraint.coordinate_bounds[0]):
                continue  # its boundary is at the bounds
            own = block.entries
            size = np.abs([theta[own], start[own]]).max(initial=0)
            # Slacks are linear in the entries, and their change shows even if they round to zero.
            is_narrowing = block.slacks(block.tangent(x[block.free], direction[block.free])) < 0
            found[own] = is_narrowing & (block.slacks(theta[own]) < _SMALL_SLACK * size)
        return found

    def _constrain(self, x: Array) -> tuple[Array, float]:
        theta, total = self.layout.start.copy(), 0.0
        theta[self._plain_entries] = x[self._is_plain]
        for block in self.blocks:
            theta[block.entries], log_jacobian = block.constrain(x[block.free])
            total += log_jacobian
        return theta, total

    def pull_back(self, x: Array, inner: Array) -> Array:
        """Return the gradient in x, given that of `inner`."""
        gradient = self._plain_to_coordinates(inner)
        for block in self.blocks:
            gradient[block.free] = block.gradient(x[block.free], inner[block.entries])
        return gradient

    def _plain_to_coordinates(self, rows: Array, elsewhere: float = 0.0) -> Array:
        """Move the rows of ordinary parameters from their places in theta to those in x."""
        moved = np.full((self._is_plain.size, *rows.shape[1:]), elsewhere)
        moved[self._is_plain] = rows[self._plain_entries]
        return moved

    def _plain_to_entries(self, rows: Array) -> Array:
        """Move the rows of ordinary parameters from their places in x to those in theta."""
        moved = np.zeros((self.layout.start.size, *rows.shape[1:]))
        moved[self._plain_entries] = rows[self._is_plain]
        return moved


def _block_product(blocks: Array, matrix: Array) -> Array:
    """Multiply a block-diagonal matrix, given as a stack of its blocks, by a dense one.

    A zero in that cancels an infinite derivative, as in a coordinate that is held on its bound.
    """
    count, height, width = blocks.shape
    parts, is_finite = matrix.reshape(count, width, matrix.shape[1]), np.isfinite(blocks)
    with np.errstate(invalid="ignore"):
        product = np.where(is_finite, blocks, 0.0) @ parts
    if not is_finite.all():
        product[~is_finite @ (parts != 0)] = math.nan
    return product.reshape(count * height, matrix.shape[1])
