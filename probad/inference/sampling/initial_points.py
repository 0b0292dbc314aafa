"""Where each chain begins."""

import math
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.inference.optimum import find_optimum
from probad.inference.search.feasible_start import repaired_start
from probad.modeling.native.density import NativeDensity
from probad.modeling.transforms.unconstrained import UnconstrainedChart

_RADIUS = 2.0  # how far a try may lie from the start, in each unconstrained coordinate
_SHARES = (*[1.0] * 20, *(0.8**k for k in range(1, 30)), 0.0)  # of that, for each try

Point = tuple[Array, Array]  # with its gradient


class InitialPoints:
    """The parameters in `given` keep their start."""

    def __init__(
        self, chart: UnconstrainedChart, target: NativeDensity, given: Collection[str]
    ) -> None:
        self._chart, self._target = chart, target
        self._centre, self._radii = chart.start, _RADIUS * _lacks_start(chart, given)
        self._first: Point | None = None
        if chart.density.other_starts and self._near(np.random.default_rng(0)):
            # The family is known to have several modes, and its own start may lead to a poor one.
            optimum = find_optimum(chart.limited, progress=False)
            self._centre = chart.start if optimum.problems else chart.coordinates(optimum.theta)

    def draw(self, random: np.random.Generator) -> Point:
        point = self._near(random)
        if self._first is None:
            if point is None:
                x = repaired_start(self._chart.limited, self._is_usable, "Sampling")
                self._centre = self._from_limited(x)
                point = self._near(random)
            position = self._centre if point is None else point[0]
            self._first = position, self._chart.gradient(position)[1]  # with the self-check
        return point or self._first

    def _near(self, random: np.random.Generator) -> Point | None:
        for share in _SHARES if self._radii.any() else (0.0,):
            u = self._centre + share * self._radii * random.uniform(-1, 1, self._centre.size)
            value, gradient = self._target.value_and_grad(u)
            if math.isfinite(value) and np.isfinite(gradient).all():
                return u, gradient
        return None

    def _from_limited(self, x: Array) -> Array:
        return self._chart.from_limited(x, np.zeros((x.size, 0)))[0]

    def _is_usable(self, x: Array) -> bool:
        return all(np.isfinite(part).all() for part in self._chart.gradient(self._from_limited(x)))


def _lacks_start(chart: UnconstrainedChart, given: Collection[str]) -> NDArray[np.bool_]:
    """Coordinates that are at their default. The others are somewhere for a reason."""
    layout, lacks = chart.density.layout, list[bool]()
    for name, span in layout.positions.items():
        blocks = (b for b in chart.limited.blocks if b.entries == slice(span.start, span.stop))
        size = next((b.free_size for b in blocks), len(span))
        lacks += [name not in given and chart.density.family is None] * size
    return np.array(lacks) & (np.abs(chart.start) < 1e-12)
