"""The initial point of each chain. Chains start apart, so that R-hat can reveal several modes."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from probad._typing import Array
from probad.inference.optimum import find_optimum
from probad.inference.search.feasible_start import repaired_start
from probad.inference.search.refusals import unless_refused
from probad.mcmc.adaptation.initial_ascent import ascend
from probad.modeling.native.density import NativeDensity
from probad.modeling.transforms.unconstrained import Unconstrained
from probad.optim.result import all_finite

_RADIUS = 2.0  # how far a point may lie from the start, in each unconstrained coordinate
_SHRINKAGE = (*[1.0] * 20, *(0.8**k for k in range(1, 30)), 0.0)  # of that, for each attempt
_STRATA = 4
# The most that the log-density may fall from a start, as one parameter moves by its radius. A
# model's own start is near its best mode, whose relabelled copies in a mixture are of no interest.
_MAX_FALL, _MAX_FALL_FROM_OWN = 1e6, 10.0

Point = tuple[Array, Array]  # with its gradient


class InitialPoints:
    """Draws feasible points around the start, as a Latin hypercube for every four chains.

    Of each four, the first keeps any starting values that were given.
    """

    def __init__(
        self,
        objective: Unconstrained,
        target: NativeDensity,
        given: Collection[str],
        has_own_start: bool,
        random: np.random.Generator,
    ) -> None:
        self._objective, self._target, self._random = objective, target, random
        self._centre = objective.start
        self._first: Point | None = None
        self._spans = objective.layout.coordinate_spans()
        self._is_given = np.abs(objective.start) > 1e-12
        for name, span in self._spans.items():
            self._is_given[span] |= has_own_start or name in given
        layout = objective.layout
        single = [
            i for key in given if key not in layout.parameters for i in layout.indices_of(key)
        ]
        self._is_given |= np.isin(layout.entries_of_coordinates(), single)
        self._max_fall = _MAX_FALL_FROM_OWN if has_own_start else _MAX_FALL
        if objective.other_starts and self._is_usable(objective.inner.start):
            # The family is known to have several modes, and its own start may lead to a poor one.
            optimum = find_optimum(objective.inner, progress=False)
            if optimum.converged and optimum.is_trusted.all():
                self._centre = objective.coordinates(optimum.theta)
        self._radii, self._strata = self._radii_at_centre(), self._latin_hypercubes()

    def draw(self, random: np.random.Generator) -> Point:
        """Return a chain's first point. Only the first chain may repair an infeasible start."""
        stratum = next(self._strata)
        point = self._near(stratum, random)
        if self._first is None:
            if point is None:
                x = repaired_start(self._objective.inner, self._is_usable, "Sampling")
                self._centre = self._objective.from_inner(x)
                self._radii = self._radii_at_centre()
                point = self._near(stratum, random)
            position = self._centre if point is None else point[0]
            self._first = position, self._objective.gradient(position)[1]
        return ascend(self._target.value_and_grad, (point or self._first)[0])

    def _latin_hypercubes(self) -> Iterator[Array]:
        """Yield each chain's stratum of every coordinate, which is NaN to keep the start."""
        (given,) = self._is_given.nonzero()
        while True:
            ordered = np.broadcast_to(np.arange(_STRATA)[:, None], (_STRATA, self._centre.size))
            strata = self._random.permuted(ordered, axis=0).astype(float)
            inner = np.abs(strata[:, given] - (_STRATA - 1) / 2).argmin(axis=0)
            strata[inner, given], strata[0, given] = strata[0, given], math.nan
            yield from strata

    def _radii_at_centre(self) -> Array:
        """Scale the radius to each given start, since that may be in any units."""
        radii = np.full(self._centre.size, _RADIUS)
        if not self._is_given.any():
            return radii
        is_real = self._is_given & ~self._objective.inner.transform.is_bounded
        sizes = np.where(is_real & (self._centre != 0), _RADIUS * np.abs(self._centre), math.inf)
        radii = np.where(sizes < math.inf, np.maximum(sizes, radii), radii)
        lowest = self._value(self._centre) - self._max_fall
        if not math.isfinite(lowest):
            return radii * ~self._is_given
        for span in self._spans.values():
            step = np.zeros(radii.size)
            step[span] = radii[span] * self._is_given[span]
            step[span[1::2]] *= -1  # a common shift of effects may cancel
            while step.any() and not all(
                self._value(self._centre + each) >= lowest for each in (step, -step)
            ):
                step = (step / 4).clip(-sizes, sizes)
            radii[span] = np.where(self._is_given[span], np.abs(step[span]), radii[span])
        return radii

    def _near(self, stratum: Array, random: np.random.Generator) -> Point | None:
        """Draw from the stratum, and then from ever smaller boxes, until a point is feasible."""
        offsets = 2 * (stratum + random.random(stratum.size)) / _STRATA - 1
        radii = self._radii * ~np.isnan(stratum)
        for factor in _SHRINKAGE if radii.any() else (0.0,):
            u = self._centre + factor * radii * np.nan_to_num(offsets)
            # A start may have been given to keep away from where the model raises.
            if not (radii * self._is_given).any() or math.isfinite(self._value(u)):
                value, gradient = self._target.value_and_grad(u)
                if all_finite(value, gradient):
                    return u, gradient
            offsets = random.uniform(-1, 1, stratum.size)
        return None

    def _value(self, u: Array) -> float:
        """Return the log-density, or NaN where the model raises."""
        with unless_refused():
            return self._objective.gradient(u)[0]
        return math.nan

    def _is_usable(self, x: Array) -> bool:
        return all_finite(*self._objective.gradient(self._objective.from_inner(x)))
