"""The leapfrog integrator, with momenta in whitened coordinates and so of unit mass.

On a Gaussian of curvature c, leapfrog keeps p² + (1 − c·step²/4)·c·x² and not the energy. Those
errors add up over the dimensions, and force small steps. Dividing the drift by 1 + c·step²/4 makes
it keep the energy itself. Whatever the target, the map stays reversible and keeps volume, so the
draws stay exact.
"""

import math

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.metric import displace, whiten_gradient
from probad.mcmc.kernels.simd import add_product, dot, set_product
from probad.mcmc.kernels.skew_transform import evaluate
from probad.mcmc.kernels.system import FORCE, GRADIENT, MOMENTUM, POSITION, System, compiled

DIVERGENCE = 1000.0  # the error in the energy at which a trajectory is given up


@compiled
def kick_off(system: System, point: Array, lp: float, random: np.random.Generator) -> float:
    """Give a point a fresh momentum, and return its energy."""
    momentum = point[MOMENTUM]
    for i in range(system.dim):
        momentum[i] = random.standard_normal()
    whiten_gradient(system, point[GRADIENT], point[FORCE])
    return 0.5 * dot(momentum, momentum)[0] - lp


@compiled
def leapfrog(system: System, point: Array, step: float, first_energy: float) -> tuple[float, float]:
    """Move a point. Returns its log-density and energy, which is inf after a divergence."""
    position, gradient = point[POSITION], point[GRADIENT]
    momentum, force = point[MOMENTUM], point[FORCE]
    add_product(momentum, force, 0.5 * step)
    set_product(force, momentum, step / (1 + 0.25 * system.curvature * step * step))
    displace(system, position, force)
    most_energy = first_energy + DIVERGENCE
    lp = evaluate(system, position, gradient, -most_energy)
    whiten_gradient(system, gradient, force)
    add_product(momentum, force, 0.5 * step)
    energy = 0.5 * dot(momentum, momentum)[0] - lp
    is_sound = -math.inf < energy <= most_energy and system.halt[0] == 0
    return lp, energy if is_sound else math.inf
