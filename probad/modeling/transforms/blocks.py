"""One constrained parameter as a function of its free numbers, with that function's derivatives."""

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
def _pairing(fill: Callable[[Array, Array], float]) -> Callable[[Array, Array, float], float]:
    """slopes · entries(u) + share × log-Jacobian(u), with a row of u for each item.

    Its gradient in `slopes` is the entries, and its gradient in u is the chain rule. So this one
    function, compiled once for all models, gives every derivative of the map.
    """

    def pairing(u: Array, slopes: Array, share: float) -> float:
        total = 0.0
        entries = np.zeros(slopes.shape[1])
        for item in range(slopes.shape[0]):
            total += share * fill(u[item], entries)
            for k in range(len(entries)):
                total += slopes[item, k] * entries[k]
        return total

    return pairing


class Block:
    """`free` is its place among a chart's coordinates, and `entries` its place in theta.

    The methods take and give these parts of the two vectors. `slopes` is the gradient of a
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
        self._no_slopes = np.zeros(math.prod(shape))
        self.free = slice(first_free, first_free + self.free_size)
        self.entries = slice(first_entry, first_entry + self._no_slopes.size)
        variables = Variable(self._free_shape), Variable(self._entry_shape)
        self.pairing = CpuRowSum(_pairing(constraint.fill), [*variables, Constant(float(jacobian))])

    def __reduce__(self) -> tuple[Any, ...]:
        firsts = self.free.start, self.entries.start
        return Block, (self.constraint, self.shape, *firsts, self._jacobian)

    def unconstrain(self, entries: Array) -> Array:
        return self.constraint.unconstrain(entries.reshape(self.shape)).ravel()

    def gaps(self, entries: Array) -> Array:
        return self.constraint.gaps(entries.reshape(self.shape)).ravel()

    def constrain(self, u: Array) -> tuple[Array, float]:
        """The entries, and what the Jacobian adds to the log-density."""
        added, gradient = self.pairing.gradient(np.concatenate([u, self._no_slopes]))
        return gradient[self.free_size :], added

    def gradient(self, u: Array, slopes: Array) -> Array:
        return self.pairing.gradient(np.concatenate([u, slopes]))[1][: self.free_size]

    def tangent(self, u: Array, direction: Array) -> Array:
        """How the entries change along a direction in u."""
        return self._along(u, self._no_slopes, direction, self._no_slopes)[1]

    def hvp(self, u: Array, slopes: Array, direction: Array, slope_changes: Array) -> Array:
        """How `gradient` changes along a direction, given how the slopes do."""
        return self._along(u, slopes, direction, slope_changes)[0]

    def matrices(self, u: Array, slopes: Array) -> tuple[Array, Array]:
        """Item by item: the Jacobian, and the part of a Hessian that the map's bend adds."""
        items, width = self._free_shape
        jacobians, bends = np.empty((*self._entry_shape, width)), np.empty((items, width, width))
        for column in range(width):  # items do not affect each other, so one sweep serves them all
            direction = np.zeros(self._free_shape)
            direction[:, column] = 1.0
            bend, tangent = self._along(u, slopes, direction.ravel(), self._no_slopes)
            bends[:, :, column] = bend.reshape(self._free_shape)
            jacobians[:, :, column] = tangent.reshape(self._entry_shape)
        return jacobians, bends

    def _along(
        self, u: Array, slopes: Array, direction: Array, slope_changes: Array
    ) -> tuple[Array, Array]:
        point, step = np.concatenate([u, slopes]), np.concatenate([direction, slope_changes])
        product = self.pairing.hvp(point, step)[2]
        return product[: self.free_size], product[self.free_size :]
