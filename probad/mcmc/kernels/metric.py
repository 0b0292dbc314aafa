"""The metric (mass matrix), as a linear map from a standard normal to roughly the posterior."""

import math
from typing import Any, NamedTuple

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.simd import add_product, dot, padded, set_product
from probad.mcmc.kernels.system import IDENTITY, System, Target, compiled


class Metric(NamedTuple):
    """A factor L of the inverse mass matrix L·Lᵀ, in diagonal plus low-rank form.

    L = diag(scale)·(I + Uᵀ·diag(eigenvalues)·U), where the rows of U are the orthonormal
    `eigenvectors`. A diagonal metric has none, and a dense one has a full set.
    """

    scale: Array
    eigenvectors: Array
    eigenvalues: Array

    @classmethod
    def diagonal(cls, scale: Array) -> "Metric":
        return cls(scale, np.zeros((0, scale.size)), np.zeros(0))

    def whiten(self, positions: Array, gradients: Array) -> tuple[Array, Array]:
        """Map rows of positions by L⁻¹, and rows of gradients by Lᵀ."""
        scale, vectors, values = self
        x, g = positions / scale, gradients * scale
        if values.size:
            x -= (x @ vectors.T * (values / (1 + values))) @ vectors
            g += (g @ vectors.T * values) @ vectors
        return x, g

    def system(
        self,
        target: Target,
        curvature: float = 0.0,
        tolerance: float = math.inf,
        transform: Any = IDENTITY,
    ) -> System:
        """Pack this metric with a target, for compiled code."""
        rows = padded(np.concatenate([(self.scale, self.scale), self.eigenvectors]))
        own = rows[0], rows[2:], self.eigenvalues, curvature, tolerance, transform, rows[1]
        return System(target.function, target.context, target.halt, self.scale.size, *own)


@compiled
def _apply_low_rank(system: System, vector: Array) -> None:
    for k in range(len(system.eigenvalues)):
        eigenvector = system.eigenvectors[k]
        add_product(vector, eigenvector, system.eigenvalues[k] * dot(eigenvector, vector)[0])


@compiled
def whiten_gradient(system: System, gradient: Array, force: Array) -> None:
    """Set `force` to Lᵀ·gradient."""
    set_product(force, system.scale, gradient)
    _apply_low_rank(system, force)


@compiled
def displace(system: System, position: Array, change: Array) -> None:
    """Add L·change to a position. `change` is overwritten."""
    _apply_low_rank(system, change)
    add_product(position, system.scale, change)
