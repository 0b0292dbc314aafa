"""The linear map under which the posterior should look like a standard normal."""

from typing import NamedTuple

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.simd import add_product, dot, padded, set_product
from probad.mcmc.kernels.skew_transform import NO_BENDS
from probad.mcmc.kernels.system import System, Target, compiled


class Metric(NamedTuple):
    """The map is diag(scale)·(I + Uᵀ·diag(stretches)·U), with orthonormal `directions` U as rows.

    Times its transpose, it is the inverse of the mass matrix. A diagonal metric has no
    directions, and a dense one has them all.
    """

    scale: Array
    directions: Array
    stretches: Array

    @classmethod
    def diagonal(cls, scale: Array) -> "Metric":
        return cls(scale, np.zeros((0, scale.size)), np.zeros(0))

    def whitened(self, positions: Array, gradients: Array) -> tuple[Array, Array]:
        scale, directions, stretches = self
        x, g = positions / scale, gradients * scale
        if stretches.size:
            x -= (x @ directions.T * (stretches / (1 + stretches))) @ directions
            g += (g @ directions.T * stretches) @ directions
        return x, g

    def log_volume_bounds(self, positions: Array, gradients: Array) -> tuple[float, float]:
        """The least and most that the entropy of some draws' mode can be, up to one constant.

        In any coordinates, the gradients' sizes bound it from below and the variances from above.
        They meet for a Gaussian that this metric whitens.
        """
        x, g = self.whitened(positions - positions.mean(axis=0), gradients)
        own = np.log(self.scale).sum() + np.log1p(self.stretches).sum()
        # Draws that have not mixed understate a width, and a flat direction has no gradient.
        narrowing, widening = (np.log(np.square(v).mean(axis=0).clip(min=1)).sum() for v in (g, x))
        return own - narrowing / 2, own + widening / 2

    def with_target(
        self, target: Target, curvature: float = 0.0, bends: Array = NO_BENDS
    ) -> System:
        rows = padded(np.concatenate([(self.scale, self.scale), self.directions]))
        own = rows[0], rows[2:], self.stretches, curvature, bends, rows[1]
        return System(target.function, target.context, target.halt, self.scale.size, *own)


@compiled
def _stretch(system: System, vector: Array) -> None:
    for k in range(len(system.stretches)):
        direction = system.directions[k]
        add_product(vector, direction, system.stretches[k] * dot(direction, vector)[0])


@compiled
def whiten_gradient(system: System, gradient: Array, force: Array) -> None:
    set_product(force, system.scale, gradient)
    _stretch(system, force)


@compiled
def displace(system: System, position: Array, change: Array) -> None:
    """Add a change that is given in whitened coordinates, and is overwritten."""
    _stretch(system, change)
    add_product(position, system.scale, change)
