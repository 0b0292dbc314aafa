"""A density in coordinates that move independently, each between its own limits.

The coordinates `x` of an ordinary parameter are its entries, so its errors owe nothing to a
transform. Those of a constrained one are its free numbers, which have no limits.
"""

import copy
import math
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.modeling.density import Density
from probad.modeling.transforms.blocks import Block

# An entry is at an edge if its gap is this small beside the parameter's size.
_SMALL_GAP = 1e-4


def chart_of(density: Density, *, jacobian: bool) -> "Chart":
    """`jacobian` adds the log-Jacobian of the constraints to the density."""
    parameters = density.layout.parameters
    if any(parameters[name].constraint for name in density.layout.positions):
        return ConstrainedChart(density, jacobian)
    return Chart(density)


class Chart:
    """Without constraints, x is theta."""

    def __init__(self, density: Density) -> None:
        self.density = density
        layout = density.layout
        self.start, self.lower, self.upper = layout.start, layout.lower, layout.upper
        self.blocks: list[Block] = []

    def over(self, density: Density) -> Self:
        """The same coordinates for another density of the same parameters."""
        other = copy.copy(self)
        other.density = density
        return other

    def theta(self, x: Array) -> Array:
        return x

    def coordinates(self, theta: Array) -> Array:
        return theta

    def tangents(self, x: Array, directions: Array) -> Array:
        """How theta changes along each column of `directions`."""
        return directions

    def value(self, x: Array) -> float:
        return self.density.value(x)

    def foresee(self, points: Iterable[Array], find_impossible: bool = False) -> None:
        """A hint that the values at these points are next."""
        self.density.evaluate_batch(map(self.theta, points), find_impossible)

    def gradient(self, x: Array) -> tuple[float, Array]:
        return self.density.gradient(x)

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        return self.density.hessian(x)

    def hvp(self, x: Array, direction: Array) -> tuple[Array, Array]:
        """The gradient, and the Hessian's product with a direction."""
        return self.density.hvp(x, direction)

    def at_edge(self, x: Array, direction: Array) -> NDArray[np.bool_]:
        """Entries of theta that are all but at a constraint's edge, to which `direction` leads."""
        return np.zeros(x.size, dtype=bool)


class ConstrainedChart(Chart):
    def __init__(self, density: Density, jacobian: bool) -> None:
        super().__init__(density)
        layout = density.layout
        plain_free: list[int] = []
        plain_entries: list[int] = []
        self._dim, self._size = 0, layout.start.size
        for name, span in layout.positions.items():
            parameter = layout.parameters[name]
            if parameter.constraint is None:
                plain_free += range(self._dim, self._dim + len(span))
                plain_entries += span
                self._dim += len(span)
            else:
                block = Block(
                    parameter.constraint, parameter.value.shape, self._dim, span.start, jacobian
                )
                self.blocks.append(block)
                self._dim = block.free.stop
        self._plain_free = np.array(plain_free, dtype=np.intp)
        self._plain_entries = np.array(plain_entries, dtype=np.intp)
        self.start = self.coordinates(layout.start)
        self.lower = self._plain_to_free(layout.lower, elsewhere=-math.inf)
        self.upper = self._plain_to_free(layout.upper, elsewhere=math.inf)

    def theta(self, x: Array) -> Array:
        return self._constrain(x)[0]

    def coordinates(self, theta: Array) -> Array:
        x = self._plain_to_free(theta)
        for block in self.blocks:
            x[block.free] = block.unconstrain(theta[block.entries])
        return x

    def tangents(self, x: Array, directions: Array) -> Array:
        changes = self._plain_to_entries(directions)
        for block in self.blocks:
            jacobians, _ = block.matrices(x[block.free], np.zeros(block.shape).ravel())
            changes[block.entries] = _block_product(jacobians, directions[block.free])
        return changes

    def value(self, x: Array) -> float:
        theta, added = self._constrain(x)
        return self.density.value(theta) + added

    def gradient(self, x: Array) -> tuple[float, Array]:
        theta, added = self._constrain(x)
        value, slopes = self.density.gradient(theta)
        return value + added, self._pull_back(x, slopes)

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        theta, added = self._constrain(x)
        value, slopes, hessian = self.density.hessian(theta)
        matrices = [block.matrices(x[block.free], slopes[block.entries]) for block in self.blocks]
        for _ in range(2):  # Jᵀ·H·J, one side at a time
            pulled = self._plain_to_free(hessian)
            for block, (jacobians, _) in zip(self.blocks, matrices, strict=True):
                pulled[block.free] = _block_product(jacobians.mT, hessian[block.entries])
            hessian = pulled.T
        for block, (_, bends) in zip(self.blocks, matrices, strict=True):
            places = np.arange(block.free.start, block.free.stop).reshape(bends.shape[:2])
            hessian[places[:, :, None], places[:, None, :]] += bends
        return value + added, self._pull_back(x, slopes), 0.5 * (hessian + hessian.T)

    def hvp(self, x: Array, direction: Array) -> tuple[Array, Array]:
        tangent = self._plain_to_entries(direction)
        for block in self.blocks:
            tangent[block.entries] = block.tangent(x[block.free], direction[block.free])
        slopes, changes = self.density.hvp(self.theta(x), tangent)
        product = self._plain_to_free(changes)
        for block in self.blocks:
            free, entries = block.free, block.entries
            product[free] = block.hvp(x[free], slopes[entries], direction[free], changes[entries])
        return self._pull_back(x, slopes), product

    def at_edge(self, x: Array, direction: Array) -> NDArray[np.bool_]:
        pinned = np.zeros(self._size, dtype=bool)
        theta, start = self.theta(x), self.density.layout.start
        for block in self.blocks:
            own = block.entries
            size = np.abs([theta[own], start[own]]).max(initial=0)
            # Gaps are linear in the entries, and their change shows even if they round to zero.
            is_narrowing = block.gaps(block.tangent(x[block.free], direction[block.free])) < 0
            pinned[own] = is_narrowing & (block.gaps(theta[own]) < _SMALL_GAP * size)
        return pinned

    def _constrain(self, x: Array) -> tuple[Array, float]:
        theta, log_jacobian = self._plain_to_entries(x), 0.0
        for block in self.blocks:
            theta[block.entries], added = block.constrain(x[block.free])
            log_jacobian += added
        return theta, log_jacobian

    def _pull_back(self, x: Array, slopes: Array) -> Array:
        gradient = self._plain_to_free(slopes)
        for block in self.blocks:
            gradient[block.free] = block.gradient(x[block.free], slopes[block.entries])
        return gradient

    def _plain_to_free(self, rows: Array, elsewhere: float = 0.0) -> Array:
        """Move the rows of ordinary parameters from their places in theta to those in x."""
        moved = np.full((self._dim, *rows.shape[1:]), elsewhere)
        moved[self._plain_free] = rows[self._plain_entries]
        return moved

    def _plain_to_entries(self, rows: Array) -> Array:
        moved = np.zeros((self._size, *rows.shape[1:]))
        moved[self._plain_entries] = rows[self._plain_free]
        return moved


def _block_product(blocks: Array, matrix: Array) -> Array:
    """A block-diagonal matrix, given as a stack of its blocks, times a dense one."""
    count, height, width = blocks.shape
    columns = matrix.shape[1]
    return (blocks @ matrix.reshape(count, width, columns)).reshape(count * height, columns)
