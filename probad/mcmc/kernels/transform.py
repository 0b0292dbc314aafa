"""A transform that removes skew and heavy tails, which no linear metric can do.

It is a table of maps, which are applied in order to turn the sampler's coordinates into the
target's. Each is a monotone map of one coordinate w, after centring and scaling, or a shear.

- A *skew* is w + skew·(√(1 + w²) − 1). The log of a scale that may be near zero has a long tail on
  one side, which is slow to cross, and a steep drop on the other, which limits the step size. The
  derivative stays within 1 ± skew, so the tails are neither lighter nor heavier in kind.
- A *stretch* is sinh(rate·w) / rate, with one rate below the centre and another above it. A
  polynomial tail, which a chain visits in rare and long excursions, is then exponential in w.
- A *shear* follows a stretch, and moves another coordinate by a multiple of that displacement. So
  a straight ridge stays straight, and keeps its width.
"""

import math
from typing import Any

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.simd import copy
from probad.mcmc.kernels.system import MAP, System, call_target, compiled


def new_maps(indices: Any, **fields: Any) -> Any:
    """Return a table with a map for each index. The fields that are not given are 0."""
    table = np.zeros(len(indices), MAP)
    for name, values in {"index": indices, **fields}.items():
        table[name] = values
    return table


def has_stretch(table: Any) -> bool:
    return bool(table.size and np.count_nonzero(table["skew"]) < table.size)


def from_target(table: Any, positions: Array, gradients: Array) -> tuple[Array, Array]:
    """Map rows of positions and gradients from the target's coordinates to the sampler's."""
    positions, gradients, shears = positions.copy(), gradients.copy(), []
    for i, centre, scale, skew, lower, upper, slope, *_ in table[::-1].tolist():
        if slope:
            shears.append((i, slope))
            continue
        followed = sum(slope * gradients[:, j] for j, slope in shears)
        x, g = (positions[:, i] - centre) / scale, (gradients[:, i] + followed) * scale
        w, g = unskew(x, g, skew) if skew else unstretch(x, g, np.where(x < 0, lower, upper))
        positions[:, i], gradients[:, i] = centre + scale * w, g / scale - followed
        for j, slope in shears:
            positions[:, j] -= slope * scale * (x - w)
        shears = []
    return positions, gradients


def unskew(x: Array, g: Array, skews: Array) -> tuple[Array, Array]:
    """Return w and the gradient in w, for a standardised coordinate x with gradient g."""
    y, rest = x + skews, 1 - skews * skews
    w = (y - skews * np.sqrt(y * y + rest)) / rest
    root = np.sqrt(1 + w * w)
    rise = root + skews * w  # dx/dw is rise / root
    return w, (g * rise + skews / (root * rise)) / root


def unstretch(x: Array, g: Array, rates: Array) -> tuple[Array, Array]:
    """Do as `unskew` does, for a stretch. `rates` are those on the side of each x."""
    sinh = rates * x
    cosh = np.sqrt(1 + sinh * sinh)
    w = np.where(rates > 0, np.arcsinh(sinh) / np.where(rates > 0, rates, 1.0), x)
    return w, g * cosh + rates * sinh / cosh


@compiled
def to_target(system: System, position: Array) -> float:
    """Write a position in the target's coordinates to `system.x`, and return the log-Jacobian."""
    copy(system.x, position)
    log_jacobian, shift = 0.0, 0.0
    for k in range(len(system.transform)):
        row = system.transform[k]
        if row.slope:
            system.x[row.index] += row.slope * shift
            continue
        w = (system.x[row.index] - row.centre) / row.scale
        rate = row.lower if w < 0 else row.upper
        if rate:
            growth = math.exp(rate * w)
            sinh, cosh = 0.5 * (growth - 1 / growth), 0.5 * (growth + 1 / growth)
            shift = row.scale * (sinh / rate - w)
            row.derivative, row.jacobian_gradient = cosh, rate * sinh / (row.scale * cosh)
        else:
            root = math.sqrt(1 + w * w)
            rise = root + row.skew * w
            shift = row.scale * row.skew * (root - 1)
            row.derivative = rise / root
            row.jacobian_gradient = row.skew / (row.scale * root * root * rise)
        system.x[row.index] += shift
        log_jacobian += math.log(row.derivative)
    return log_jacobian


@compiled
def log_density(system: System, position: Array, gradient: Array, floor: float) -> float:
    """Evaluate the target in the sampler's coordinates. The arguments are as for a `Target`."""
    log_jacobian, followed = to_target(system, position), 0.0
    if not log_jacobian < math.inf:  # a stretch has overflowed, which the target must not see
        return -math.inf
    lp = call_target(system.function, system.context, system.x, gradient, floor - log_jacobian)
    for k in range(len(system.transform) - 1, -1, -1):
        row = system.transform[k]
        own = gradient[row.index]
        if row.slope:
            followed += row.slope * own
        else:
            rest = followed * (row.derivative - 1) + row.jacobian_gradient
            gradient[row.index], followed = own * row.derivative + rest, 0.0
    return lp + log_jacobian
