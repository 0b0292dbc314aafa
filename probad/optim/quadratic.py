"""The quadratic model of a function around a point, and the trust-region subproblem."""

import math
from typing import NamedTuple

import numpy as np

from probad._typing import Array
from probad.optim.result import Evaluation

# An eigenvalue of the scaled Hessian this far below the largest is mostly rounding error.
SINGULAR = 1e-13
_MAX_SHIFTS = 100
# Beside a diagonal that underflows, scaling can overflow, which would make `eigh` raise.
_LARGEST = 1e150


class Step(NamedTuple):
    """A solution of the trust-region subproblem."""

    offset: Array
    length: float  # in scaled coordinates
    gain: float  # the decrease that the model predicts
    is_newton: bool  # whether it reaches the model's own strict minimum


class Quadratic:
    """The model g·s + s·H·s/2, in the eigenvectors of H in the scaled coordinates `scale * s`."""

    def __init__(self, at: Evaluation, scale: Array) -> None:
        self._hessian = at.hessian
        scaled = (at.hessian / scale / scale[:, None]).clip(-_LARGEST, _LARGEST)
        curvatures, axes = np.linalg.eigh(scaled)
        self._axes = axes / scale[:, None]
        self._gradient = at.gradient @ self._axes
        lowest, highest = float(curvatures[0]), float(curvatures[-1])
        self._rounding = SINGULAR * (max(highest, -lowest) or 1.0)
        self.is_convex = lowest > self._rounding
        if not self.is_convex:
            # Rounding error must not pass for negative curvature and send a step along a ridge.
            curvatures[np.abs(curvatures) <= self._rounding] = self._rounding
        self._curvatures = curvatures
        self._newton = -self._gradient / np.abs(curvatures)
        self.newton_length = math.sqrt(self._newton @ self._newton)
        # The Newton decrement √(g·H⁻¹·g): for a log-likelihood, a distance in standard errors.
        self.distance = math.sqrt(-(self._newton @ self._gradient))

    def step(self, radius: float) -> Step:
        """Return the step that minimises the model among those no longer than `radius`."""
        if self._curvatures[0] > 0 and self.newton_length <= radius:
            gain = 0.5 * self.distance * self.distance
            return Step(self._axes @ self._newton, self.newton_length, gain, self.is_convex)
        along = self._boundary_step(radius)
        gain = -float(along @ (self._gradient + 0.5 * self._curvatures * along))
        return Step(self._axes @ along, math.sqrt(along @ along), gain, False)

    def curvature_change(self, hessian: Array) -> float:
        """Bound the relative change, along any direction, from a convex model's Hessian."""
        whiten = self._axes / np.sqrt(self._curvatures)
        change = (whiten.T @ (hessian - self._hessian) @ whiten).ravel()
        return math.sqrt(change @ change)

    def _boundary_step(self, radius: float) -> Array:
        """Solve |(H + shift·I)⁻¹ g| = radius for the shift (Moré and Sorensen, 1983)."""
        lowest = self._curvatures[0]
        shifted = self._curvatures
        if lowest < 0:
            shifted = shifted - lowest + self._rounding
        along = -self._gradient / shifted
        length = math.sqrt(along @ along)
        if length < radius:
            # The hard case: no gradient along the most negative curvature, so either way is down.
            rest = radius * radius - length * length + along[0] ** 2
            along[0] = math.copysign(math.sqrt(rest), along[0])
            return along
        # 1/length is concave and nearly linear in the shift, so Newton's method rises to the root.
        for _ in range(_MAX_SHIFTS):
            if not length > 1.01 * radius:
                break
            unit = along / length
            shifted = shifted + (length / radius - 1) / (unit @ (unit / shifted))
            along = -self._gradient / shifted
            length = math.sqrt(along @ along)
        return along
