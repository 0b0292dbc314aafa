"""The initial point of each chain."""

from collections.abc import Collection

import numpy as np

from probad._typing import Array
from probad.inference.optimum import find_optimum
from probad.inference.search.feasible_start import repaired_start
from probad.modeling.native.density import NativeDensity
from probad.modeling.transforms.unconstrained import Unconstrained
from probad.optim.result import all_finite

_RADIUS = 2.0  # how far an attempt may lie from the start, in each unconstrained coordinate
_SHRINKAGE = (*[1.0] * 20, *(0.8**k for k in range(1, 30)), 0.0)  # of that, for each attempt

Point = tuple[Array, Array]  # with its gradient


class InitialPoints:
    """Draws feasible points around the start. What `given` names keeps its start."""

    def __init__(
        self, objective: Unconstrained, target: NativeDensity, given: Collection[str]
    ) -> None:
        self._objective, self._target = objective, target
        # Only the coordinates that are at their default start are randomised.
        self._centre, self._radii = objective.start, _RADIUS * (np.abs(objective.start) < 1e-12)
        layout = objective.layout
        for name, span in layout.coordinate_spans().items():
            self._radii[span] *= name not in given
        single = [
            i for key in given if key not in layout.parameters for i in layout.indices_of(key)
        ]
        self._radii[np.isin(layout.entries_of_coordinates(), single)] = 0.0
        self._first: Point | None = None
        if objective.other_starts and self._near(np.random.default_rng(0)):
            # The family is known to have several modes, and its own start may lead to a poor one.
            optimum = find_optimum(objective.inner, progress=False)
            if optimum.converged and optimum.is_trusted.all():
                self._centre = objective.coordinates(optimum.theta)

    def draw(self, random: np.random.Generator) -> Point:
        """Return a chain's first point. Only the first chain may repair an infeasible start."""
        point = self._near(random)
        if self._first is None:
            if point is None:
                x = repaired_start(self._objective.inner, self._is_usable, "Sampling")
                self._centre = self._objective.from_inner(x)
                point = self._near(random)
            position = self._centre if point is None else point[0]
            self._first = position, self._objective.gradient(position)[1]
        return point or self._first

    def _near(self, random: np.random.Generator) -> Point | None:
        """Draw from ever smaller boxes around the centre, until a point is feasible."""
        for factor in _SHRINKAGE if self._radii.any() else (0.0,):
            u = self._centre + factor * self._radii * random.uniform(-1, 1, self._centre.size)
            value, gradient = self._target.value_and_grad(u)
            if all_finite(value, gradient):
                return u, gradient
        return None

    def _is_usable(self, x: Array) -> bool:
        return all_finite(*self._objective.gradient(self._objective.from_inner(x)))
