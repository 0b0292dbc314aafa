"""The linear map under which the posterior should look like a standard normal."""

from typing import NamedTuple

import numpy as np

from probad.mcmc.system import Array, System, compiled, dot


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


@compiled
def _stretch(system: System, vector: Array) -> None:
    for k in range(len(system.stretches)):
        direction = system.directions[k]
        change = system.stretches[k] * dot(direction, vector)
        for i in range(len(vector)):
            vector[i] += change * direction[i]


@compiled
def whiten_gradient(system: System, gradient: Array, force: Array) -> None:
    for i in range(len(force)):
        force[i] = system.scale[i] * gradient[i]
    _stretch(system, force)


@compiled
def displace(system: System, position: Array, change: Array) -> None:
    """Add a change that is given in whitened coordinates, and is overwritten."""
    _stretch(system, change)
    for i in range(len(position)):
        position[i] += system.scale[i] * change[i]
