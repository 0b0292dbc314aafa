"""Take the skew out of single coordinates, which no linear metric can.

The log of a scale that may be near zero has a long tail on one side and a wall on the other. The
wall limits the step and causes divergences, and the tail is slow to cross. So the sampler moves in
w, where the target's coordinate is w + skew·(√(1 + w²) − 1), both in widths from a centre. The
slope stays within 1 ± skew, so the tails keep their kind.

A table of bends has a row for each: the coordinate's index, the centre, the width and the skew.
"""

import math

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.simd import copy
from probad.mcmc.kernels.system import System, call_target, compiled

NO_BENDS = np.zeros((0, 4))

_SKEWS = np.array([0.0, -0.4, 0.4, -0.6, 0.6, -0.8, 0.8])
_WIDTH = 1.5  # in standard deviations
LEAST_GAIN = 0.15  # in the Fisher divergence
_LEAST_SHARE = 0.3  # of that coordinate's own divergence
_FEWEST_DRAWS = 60


@np.errstate(all="ignore")
def find_bends(positions: Array, gradients: Array) -> Array:
    """Those that bring a coordinate clearly nearer to normal."""
    if len(positions) < _FEWEST_DRAWS:
        return NO_BENDS
    (places,) = (_misfits(positions, gradients) > LEAST_GAIN).nonzero()
    if not places.size:
        return NO_BENDS
    x, g = positions[:, places], gradients[:, places]
    centres = x.sum(axis=0) / len(x)
    x -= centres
    widths = _WIDTH * np.sqrt(np.vecdot(x.T, x.T) / len(x))
    misfits = _misfits(*_inverse(x / widths, g * widths, _SKEWS[:, None, None]))
    gains = misfits[0] - misfits.min(axis=0)
    table = np.column_stack([places, centres, widths, _SKEWS[misfits.argmin(axis=0)]])
    return table[gains > np.maximum(LEAST_GAIN, _LEAST_SHARE * misfits[0])]


def straightened(bends: Array, positions: Array, gradients: Array) -> tuple[Array, Array]:
    """The same rows in the sampler's coordinates."""
    indices, centres, widths, skews = bends.T
    places, positions, gradients = indices.astype(np.intp), positions.copy(), gradients.copy()
    w, g = _inverse((positions[:, places] - centres) / widths, gradients[:, places] * widths, skews)
    positions[:, places], gradients[:, places] = centres + widths * w, g / widths
    return positions, gradients


def _inverse(x: Array, g: Array, skews: Array) -> tuple[Array, Array]:
    y, rest = x + skews, 1 - skews * skews
    w = (y - skews * np.sqrt(y * y + rest)) / rest
    root = np.sqrt(1 + w * w)
    rise = root + skews * w
    return w, (g * rise + skews / (root * rise)) / root


def _misfits(x: Array, g: Array) -> Array:
    """The variance of x + g for each column, at its best scale."""
    count = x.shape[-2]
    x, g = (each.mT - (np.ones(count) @ each)[..., None] / count for each in (x, g))
    return 2 / count * (np.sqrt(np.vecdot(x, x) * np.vecdot(g, g)) + np.vecdot(x, g))


@compiled
def place(system: System, position: Array) -> float:
    """Set `system.place` to the target's coordinates of a position. Returns the log-Jacobian."""
    copy(system.place, position)
    bends, log_jacobian = system.bends, 0.0
    for k in range(len(bends)):
        i, width, skew = int(bends[k, 0]), bends[k, 2], bends[k, 3]
        w = (position[i] - bends[k, 1]) / width
        root = math.sqrt(1 + w * w)
        system.place[i] += width * skew * (root - 1)
        log_jacobian += math.log(1 + skew * w / root)
    return log_jacobian


@compiled
def evaluate(system: System, position: Array, gradient: Array, floor: float) -> float:
    """The log-density in the sampler's coordinates. The arguments are as for a `Target`."""
    bends, log_jacobian = system.bends, place(system, position)
    lp = call_target(system.function, system.context, system.place, gradient, floor - log_jacobian)
    for k in range(len(bends)):
        i, width, skew = int(bends[k, 0]), bends[k, 2], bends[k, 3]
        w = (position[i] - bends[k, 1]) / width
        root = math.sqrt(1 + w * w)
        rise = root + skew * w
        gradient[i] = gradient[i] * (rise / root) + skew / (width * root * root * rise)
    return lp + log_jacobian
