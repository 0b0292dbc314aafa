"""The map from an unconstrained vector onto parameters with limits, and its chain rule."""

import math

import numpy as np

from probad._typing import Array


class BoundsTransform:
    """Entry by entry: the identity, limit ± exp(u) beside one limit, a logistic between two."""

    def __init__(self, lower: Array, upper: Array) -> None:
        has_lower, has_upper = lower > -math.inf, upper < math.inf
        (self._one_sided,) = (has_lower ^ has_upper).nonzero()
        self._limit = np.where(has_lower, lower, upper)[self._one_sided]
        self._side = np.where(has_lower, 1.0, -1.0)[self._one_sided]
        (self._two_sided,) = (has_lower & has_upper).nonzero()
        self._lower, self._upper = lower[self._two_sided], upper[self._two_sided]
        self._middle = 0.5 * self._lower + 0.5 * self._upper
        self._half_width = 0.5 * self._upper - 0.5 * self._lower

    def unconstrain(self, theta: Array) -> Array:
        """The inverse of `constrain`, for values strictly within their limits."""
        u = theta.copy()
        u[self._one_sided] = np.log(self._side * (theta[self._one_sided] - self._limit))
        if self._two_sided.size:
            inner = theta[self._two_sided]
            offset = (inner - self._middle) / self._half_width
            near_middle = 2 * np.arctanh(offset.clip(-0.5, 0.5))
            near_limit = np.log(inner - self._lower) - np.log(self._upper - inner)
            u[self._two_sided] = np.where(np.abs(offset) < 0.5, near_middle, near_limit)
        return u

    def constrain(self, u: Array) -> "Constrained":
        """The parameters on the declared scale."""
        theta, slope, bend = u.copy(), np.ones(u.size), np.zeros(u.size)
        if self._one_sided.size:
            gap = self._side * np.exp(u[self._one_sided])
            theta[self._one_sided] = self._limit + gap
            slope[self._one_sided] = bend[self._one_sided] = gap
        if self._two_sided.size:
            inner = u[self._two_sided]
            offset = np.tanh(0.5 * inner)
            odds = np.exp(-np.abs(inner))
            gap = self._half_width * (2 * odds / (1 + odds))
            # Measuring from the nearest of the limits and the middle keeps the digits of a small
            # value, both beside a limit of 0 and inside generous limits such as ±1e10.
            near_limit = np.where(inner < 0, self._lower + gap, self._upper - gap)
            near_middle = self._middle + self._half_width * offset
            theta[self._two_sided] = np.where(np.abs(offset) < 0.5, near_middle, near_limit)
            slope[self._two_sided] = steepness = gap / (1 + odds)
            bend[self._two_sided] = -offset * steepness
        return Constrained(theta, slope, bend)

    def log_jacobian(self, u: Array) -> tuple[float, Array, Array]:
        """log |d theta / du|, with its gradient and the diagonal of its Hessian."""
        gradient, curvature = np.zeros(u.size), np.zeros(u.size)
        value = u[self._one_sided].sum()
        gradient[self._one_sided] = 1.0
        if self._two_sided.size:
            inner = u[self._two_sided]
            log_spread = -np.abs(inner) - 2 * np.log1p(np.exp(-np.abs(inner)))  # log p(1 − p)
            value += (log_spread + np.log(self._half_width) + math.log(2)).sum()
            gradient[self._two_sided] = -np.tanh(0.5 * inner)
            curvature[self._two_sided] = -2 * np.exp(log_spread)
        return float(value), gradient, curvature


class Constrained:
    """Parameters `theta` on the declared scale, with their derivatives in the unconstrained u."""

    def __init__(self, theta: Array, slope: Array, bend: Array) -> None:
        self.theta = theta
        self._slope = slope
        self._bend = bend

    def scale(self, vector: Array) -> Array:
        """The Jacobian, which is diagonal, times a vector."""
        return self._slope * vector

    def bend(self, gradient: Array) -> Array:
        """What the map's bend adds to the diagonal of a Hessian, given the gradient in theta."""
        return gradient * self._bend

    def pull_back(self, gradient: Array, hessian: Array) -> tuple[Array, Array]:
        """Turn a function's derivatives in theta into its derivatives in u."""
        pulled = hessian * self._slope * self._slope[:, None]
        pulled.flat[:: gradient.size + 1] += self.bend(gradient)
        return self.scale(gradient), pulled
