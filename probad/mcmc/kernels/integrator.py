"""A modified leapfrog integrator. Momenta are in whitened coordinates, and so have unit mass.

On a Gaussian of curvature c, leapfrog conserves p² + (1 − c·step²/4)·c·x² and not the energy. The
errors add up over the dimensions, and force small steps. Dividing the position update by
1 + c·step²/4 makes it conserve the energy itself. For any target the map is still reversible and
volume-preserving, so the stationary distribution is unchanged.
"""

import math

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.metric import displace, whiten_gradient
from probad.mcmc.kernels.simd import add_product, dot, set_product
from probad.mcmc.kernels.system import FORCE, GRADIENT, MOMENTUM, POSITION, System, compiled
from probad.mcmc.kernels.transform import log_density

MAX_ENERGY_ERROR = 1000.0  # above which a transition is divergent


@compiled
def draw_momentum(system: System, point: Array, lp: float, random: np.random.Generator) -> float:
    """Draw a new momentum for a point, and return its energy."""
    momentum = point[MOMENTUM]
    for i in range(system.dim):
        momentum[i] = random.standard_normal()
    whiten_gradient(system, point[GRADIENT], point[FORCE])
    return 0.5 * dot(momentum, momentum)[0] - lp


@compiled
def leapfrog(system: System, point: Array, step: float, energy0: float) -> tuple[float, float]:
    """Advance a point by one step. Returns its log-density and energy (inf if it diverged)."""
    if system.halt[0]:  # the target must keep the point at which it failed
        return -math.inf, math.inf
    position, gradient = point[POSITION], point[GRADIENT]
    momentum, force = point[MOMENTUM], point[FORCE]
    add_product(momentum, force, 0.5 * step)
    set_product(force, momentum, step / (1 + 0.25 * system.curvature * step * step))
    displace(system, position, force)
    max_energy = energy0 + MAX_ENERGY_ERROR
    lp = log_density(system, position, gradient, -max_energy)
    whiten_gradient(system, gradient, force)
    add_product(momentum, force, 0.5 * step)
    energy = 0.5 * dot(momentum, momentum)[0] - lp
    is_valid = -math.inf < energy <= max_energy and system.halt[0] == 0
    return lp, energy if is_valid else math.inf
