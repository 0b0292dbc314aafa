"""A monotone transform that removes skew from single coordinates, which no linear metric can do.

The log of a scale that may be near zero has a long tail on one side and a steep drop on the other.
The drop limits the step size and causes divergences, and the tail is slow to cross. So the sampler
moves in w, where the target's coordinate is w + skew·(√(1 + w²) − 1), both centred and divided by
a scale. The derivative stays within 1 ± skew, so the tails are neither lighter nor heavier in kind.

A skew table has a row for each transformed coordinate: its index, centre, scale and skew.
"""

import math

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.simd import copy
from probad.mcmc.kernels.system import System, call_target, compiled


def unskew(table: Array, positions: Array, gradients: Array) -> tuple[Array, Array]:
    """Map rows of positions and gradients from the target's coordinates to the sampler's."""
    indices, centres, scales, skews = table.T
    columns, positions, gradients = indices.astype(np.intp), positions.copy(), gradients.copy()
    x, g = (positions[:, columns] - centres) / scales, gradients[:, columns] * scales
    w, g = inverse(x, g, skews)
    positions[:, columns], gradients[:, columns] = centres + scales * w, g / scales
    return positions, gradients


def inverse(x: Array, g: Array, skews: Array) -> tuple[Array, Array]:
    """Return w and the gradient in w, for a standardised coordinate x with gradient g."""
    y, rest = x + skews, 1 - skews * skews
    w = (y - skews * np.sqrt(y * y + rest)) / rest
    root = np.sqrt(1 + w * w)
    rise = root + skews * w  # dx/dw is rise / root
    return w, (g * rise + skews / (root * rise)) / root


@compiled
def to_target(system: System, position: Array) -> float:
    """Write a position in the target's coordinates to `system.x`, and return the log-Jacobian."""
    copy(system.x, position)
    table, log_jacobian = system.skews, 0.0
    for k in range(len(table)):
        i, scale, skew = int(table[k, 0]), table[k, 2], table[k, 3]
        w = (position[i] - table[k, 1]) / scale
        root = math.sqrt(1 + w * w)
        system.x[i] += scale * skew * (root - 1)
        log_jacobian += math.log(1 + skew * w / root)
    return log_jacobian


@compiled
def log_density(system: System, position: Array, gradient: Array, floor: float) -> float:
    """Evaluate the target in the sampler's coordinates. The arguments are as for a `Target`."""
    table, log_jacobian = system.skews, to_target(system, position)
    lp = call_target(system.function, system.context, system.x, gradient, floor - log_jacobian)
    for k in range(len(table)):
        i, scale, skew = int(table[k, 0]), table[k, 2], table[k, 3]
        w = (position[i] - table[k, 1]) / scale
        root = math.sqrt(1 + w * w)
        rise = root + skew * w
        gradient[i] = gradient[i] * (rise / root) + skew / (scale * root * root * rise)
    return lp + log_jacobian
