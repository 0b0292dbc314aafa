"""The sparse Hessian of any term, from its products with a few vectors."""

import copy
import math
from typing import Any, Self

import numpy as np

from probad._typing import Array, Indices
from probad.engine.runtime.exceptions import is_from_compiled_code
from probad.modeling.latent.term_derivatives import LatentTerm, taking_third_derivatives
from probad.modeling.layout import Layout
from probad.modeling.terms import Term
from probad.optim.bounds import BoundsTransform
from probad.optim.result import all_finite
from probad.sparse.colouring import Colouring
from probad.sparse.detection import detect_pattern
from probad.sparse.pattern import Pattern

_MOVES = (0.1, 1e-3, 1e-6, 1e-12)  # of a random point from the start; the first finite one is taken
_ROUNDING = 1e-10  # in a product, relative to the sum of its terms' sizes


class ProbedTerm(LatentTerm):
    """A term whose pattern is detected at a random point, and checked wherever it is used.

    A start such as `phi = 0` would hide entries, and a branch can hide them at any one point.
    """

    def __init__(self, term: Term, numbers: Indices, layout: Layout) -> None:
        super().__init__(term, numbers)
        self._own = np.flatnonzero(self.numbers >= 0)
        firsts = [span.start for span in layout.positions.values()]
        arrays = np.searchsorted(firsts, term.entries[self._own], side="right")
        self._lengths = np.diff(np.flatnonzero(np.diff(arrays, prepend=-1, append=-1)))
        random, size = np.random.default_rng(0), self._own.size
        self._weights = random.uniform(1.0, 2.0, size) * random.choice([-1.0, 1.0], size)
        self._tolerance = _ROUNDING
        point = next(filter(self._is_smooth, random_points(layout, random)), None)
        nothing = np.zeros(0, np.intp)
        self._set_pattern(Pattern(size, nothing, nothing) if point is None else self._detect(point))

    def pairs(self) -> tuple[Indices, Indices]:
        numbers = self.numbers[self._own]
        return numbers[self._pattern.rows], numbers[self._pattern.columns]

    def positions_in(self, pattern: Pattern) -> Indices:
        return pattern.find(*self.pairs())

    def add_second_order(
        self, prepared: Any, positions: Indices, point: Array, gradient: Array, half: Array
    ) -> Array:
        theta, own = point.take(self.term.entries), np.zeros(self._pattern.count)
        for direction, given, rows, _ in self._colours:
            first, product = self.row_sum.second_product(theta, direction)
            own[given] = product.take(rows)
        own[self._pattern.diagonal] *= 0.5
        np.add.at(half, positions, own)
        np.add.at(gradient, self.numbers, first)
        return own

    def trace_gradient(
        self, positions: Indices, point: Array, covariance: Array, evidence: Array
    ) -> Array:
        theta, total = point[self.term.entries], np.zeros(self.numbers.size)
        for direction, given, rows, shares in self._colours:
            other = np.zeros(theta.size)
            other[rows] = shares * covariance[positions[given]]
            with taking_third_derivatives(self.term):
                total += self.row_sum.third_product(theta, direction, other)
        return total

    def widened(self, point: Array, evidence: Array) -> Self:
        pattern = self._pattern
        hessian = evidence + evidence[pattern.transposed]
        scales = np.sqrt(np.abs(hessian[pattern.diagonal]))
        vector = self._weights / np.where(scales > 0, scales, 1.0)
        errors = np.abs(self._product(point, vector) - pattern.product(hessian, vector))
        sizes = pattern.product(np.abs(hessian), np.abs(vector))
        if not (errors > self._tolerance * sizes).any():
            return self
        found = self._detect(point)
        if (pattern.find(found.rows, found.columns) >= 0).all():  # so it was rounding error
            self._tolerance = min(100 * self._tolerance, 1e-6)
            return self
        wider = copy.copy(self)
        rows, columns = (
            np.append(pattern.rows, found.rows),
            np.append(pattern.columns, found.columns),
        )
        wider._set_pattern(Pattern(pattern.size, rows, columns))
        return wider

    def _set_pattern(self, pattern: Pattern) -> None:
        colouring, self._pattern = Colouring(pattern), pattern
        self._colours = []
        for colour, given in enumerate(colouring.entries):
            rows, direction = pattern.rows[given], np.zeros(self.numbers.size)
            direction[self._own] = colouring.colours == colour
            shares = np.where(rows == pattern.columns[given], 0.5, 1.0)
            self._colours.append((direction, given, self._own[rows], shares))

    def _detect(self, point: Array) -> Pattern:
        random = np.random.default_rng(1)
        return detect_pattern(lambda vector: self._product(point, vector), self._lengths, random)

    def _product(self, point: Array, vector: Array) -> Array:
        direction = np.zeros(self.numbers.size)
        direction[self._own] = vector
        return self.row_sum.second_product(point[self.term.entries], direction)[1][self._own]

    def _is_smooth(self, point: Array) -> bool:
        try:
            is_possible = math.isfinite(self.term.value(point))
            return is_possible and all_finite(0.0, self._product(point, self._weights))
        except Exception as error:  # the function may refuse a point that no search would visit
            if not is_from_compiled_code(error):
                raise
            return False


def random_points(layout: Layout, random: np.random.Generator) -> list[Array]:
    """Return points ever nearer to the start, within the bounds. Constrained entries stay."""
    moved = layout.entries_of_coordinates()
    moved = moved[moved >= 0]
    transform, points = BoundsTransform(layout.lower[moved], layout.upper[moved]), []
    u, noise = transform.unconstrain(layout.start[moved]), random.standard_normal(moved.size)
    for size in _MOVES:
        points.append(layout.start.copy())
        points[-1][moved] = transform.constrain(u + size * noise).value
    return points
