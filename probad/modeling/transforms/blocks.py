"""The map from its coordinates to one constrained parameter, and its derivatives."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from probad._typing import Array
from probad.backends.arguments import Constant, Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.modeling.transforms.constraints import Constraint


@functools.cache
def _pairing(fill: Callable[..., float]) -> Callable[..., float]:
    """Return the function cotangent · entries(u) + weight × log-Jacobian(u), summed over items.

    Its gradient in `cotangent` is the entries, and its gradient in u is the vector-Jacobian
    product. So one function, compiled once for all models, gives every derivative of the map.
    """

    def pairing(u: Array, cotangent: Array, weight: float, *settings: Any) -> float:
        total = 0.0
        entries = np.zeros(cotangent.shape[1])
        for item in range(cotangent.shape[0]):
            log_jacobian = fill(u[item], entries, *settings)
            if weight != 0.0:  # on a coordinate's bound it may be infinite
                total += weight * log_jacobian
            for k in range(len(entries)):
                total += cotangent[item, k] * entries[k]
        return total

    return pairing


class Block:
    """A constrained parameter, at the slice `free` of the coordinates and `entries` of theta.

    The methods take and return these parts of the two vectors. `cotangent` is the gradient of a
    log-density in the entries, to which the log-Jacobian is added if `jacobian` is true.
    """

    def __init__(
        self,
        constraint: Constraint,
        shape: tuple[int, ...],
        first_free: int,
        first_entry: int,
        jacobian: bool,
    ) -> None:
        self.constraint, self.shape, self._jacobian = constraint, shape, jacobian
        items, width = math.prod(shape[: -constraint.item_axes]), constraint.free_size(shape[-1])
        self._free_shape = items, width
        self._entry_shape = items, math.prod(shape[-constraint.item_axes :])
        self.free_size = items * width
        self._zeros = np.zeros(math.prod(shape))
        self.free = slice(first_free, first_free + self.free_size)
        self.entries = slice(first_entry, first_entry + self._zeros.size)
        variables = Variable(self._free_shape), Variable(self._entry_shape)
        constants = map(Constant, (float(jacobian), *constraint.settings))
        self.pairing = CpuRowSum(_pairing(constraint.fill), [*variables, *constants])

    def __reduce__(self) -> tuple[Any, ...]:
        firsts = self.free.start, self.entries.start
        return Block, (self.constraint, self.shape, *firsts, self._jacobian)

    def unconstrain(self, entries: Array) -> Array:
        return self.constraint.unconstrain(entries.reshape(self.shape)).ravel()

    def slacks(self, entries: Array) -> Array:
        return self.constraint.slacks(entries.reshape(self.shape)).ravel()

    def constrain(self, u: Array) -> tuple[Array, float]:
        """Return the entries, and the log-Jacobian's part of the log-density."""
        added, gradient = self.pairing.gradient(np.concatenate([u, self._zeros]))
        return gradient[self.free_size :], added

    def gradient(self, u: Array, cotangent: Array) -> Array:
        """Return the gradient in u of the log-density whose gradient is `cotangent`."""
        return self.pairing.gradient(np.concatenate([u, cotangent]))[1][: self.free_size]

    def tangent(self, u: Array, direction: Array) -> Array:
        """Return the derivative of the entries along a direction in u."""
        return self._along(u, self._zeros, direction, self._zeros)[1]

    def hvp(self, u: Array, cotangent: Array, direction: Array, change: Array) -> Array:
        """Return the derivative of `gradient` along a direction, given the cotangent's `change`."""
        return self._along(u, cotangent, direction, change)[0]

    def matrices(self, u: Array, cotangent: Array) -> tuple[Array, Array]:
        """Return for each item the Jacobian, and the Hessian's term from the map's curvature."""
        items, width = self._free_shape
        jacobians, hessians = np.empty((*self._entry_shape, width)), np.empty((items, width, width))
        for column in range(width):  # items are independent, so one sweep serves them all
            direction = np.zeros(self._free_shape)
            direction[:, column] = 1.0
            product, tangent = self._along(u, cotangent, direction.ravel(), self._zeros)
            hessians[:, :, column] = product.reshape(self._free_shape)
            jacobians[:, :, column] = tangent.reshape(self._entry_shape)
        return jacobians, hessians

    def _along(
        self, u: Array, cotangent: Array, direction: Array, change: Array
    ) -> tuple[Array, Array]:
        point, step = np.concatenate([u, cotangent]), np.concatenate([direction, change])
        product = self.pairing.hvp(point, step)[2]
        return product[: self.free_size], product[self.free_size :]
