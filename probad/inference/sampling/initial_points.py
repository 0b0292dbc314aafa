"""The initial point of each chain. Chains start apart, so that R-hat can reveal several modes."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from probad._typing import Array
from probad.inference.diagnosis.multimodality import is_same_by_rows
from probad.inference.optimum import find_optimum
from probad.inference.search.feasible_start import repaired_start
from probad.inference.search.refusals import unless_refused
from probad.mcmc.adaptation.initial_ascent import ascend
from probad.modeling.density import Density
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
        density: Density,
        random: np.random.Generator,
    ) -> None:
        self._objective, self._target, self._random = objective, target, random
        has_own_start = bool(density.family or density.regression)
        is_circular = bool(density.family and density.family._definition.is_circular)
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
        loc = layout.parameters["loc"] if is_circular else None
        is_cut = loc is not None and np.isfinite(loc.upper - loc.lower)  # maybe through the mode
        self._max_fall = _MAX_FALL_FROM_OWN if has_own_start and not is_cut else _MAX_FALL
        self._rivals: list[Array] = []
        may_have_modes = objective.other_starts or (has_own_start and objective.has_many_peaks)
        if may_have_modes and self._is_usable(objective.inner.start):
            self._find_modes(is_circular)
        self._radii, self._strata = self._radii_at_centre(), self._latin_hypercubes()

    def draw(self, random: np.random.Generator) -> Point:
        """Return a chain's first point. Only the first chain may repair an infeasible start."""
        if self._first is not None and self._rivals:
            return ascend(self._target.value_and_grad, self._rivals.pop(0))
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

    def _find_modes(self, is_circular: bool) -> None:
        """Centre the chains on the best mode that `fit` would find, but put one on any rival."""
        inner = self._objective.inner
        optimum = find_optimum(inner, progress=False, is_posterior=True)
        if optimum.converged and optimum.is_trusted.all():
            self._centre = self._objective.from_inner(optimum.x)
            # A mixture's relabelled mode is of no interest, but an angle's next turn is.
            self._rivals = [
                self._objective.from_inner(x)
                for x in optimum.rivals
                if is_circular or not is_same_by_rows(inner, optimum.x, x)
            ][:1]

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
        inner = self._objective.inner
        is_linear = self._is_given & (np.isinf(inner.lower) == np.isinf(inner.upper))  # not a log
        sizes = np.where(is_linear & (self._centre != 0), _RADIUS * np.abs(self._centre), math.inf)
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
