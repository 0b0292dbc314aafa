"""The parameters that set the spread of an array's distribution, found by exact identities.

The identities hold for a distribution of random effects, and fail wherever the data enter, as they
do between fixed effects and a residual deviation.
"""

import itertools
import math

import numpy as np

from probad._typing import Array, Mask
from probad.inference.search.hessian_free import MOST_DENSE
from probad.inference.search.refusals import unless_refused
from probad.modeling.density import Density
from probad.modeling.layout import Layout
from probad.modeling.resolution import move_inside
from probad.modeling.terms import Term, TermRole
from probad.optim.bounds import BoundsTransform

_EXACT = 1e-8  # the relative error that an identity may have from rounding
_POWERS = (1, 2, -2)  # of a deviation, in a deviation, a variance and a precision
_SHRINK = 0.37  # not a power of 2, by which even rounding error would scale exactly


def scales_by_terms(density: Density, theta: Array, name: str) -> list[str]:
    """Return the scales of an array whose distribution is a prior or a `once` term."""
    layout, random = density.layout, np.random.default_rng(0)
    own = np.zeros(theta.size, dtype=bool)
    own[layout.positions[name]] = True
    terms = density.terms_with(TermRole.PRIOR, TermRole.ONCE)
    if not (terms := [term for term in terms if own[term.entries].any()]):
        return []
    # Two points in general position, since derivatives may vanish at a mode or at a start.
    u, constrain = density.transform.unconstrain(theta), density.transform.constrain
    first, second = (
        np.where(
            own & layout.varying(), constrain(u + random.uniform(0.05, 0.2, u.size)).value, theta
        )
        for _ in range(2)
    )
    # The score of a scale is not linear in the effects, as that of their mean is.
    shared = [term for term in terms if not own[term.entries].all()]
    scores = np.array([_score(shared, at) for at in (first, 0.5 * (first + second), second)])
    is_coupled = np.abs(np.diff(scores, 2, axis=0)[0]) > 1e-9 * np.abs(scores).sum(axis=0)
    score = _score((density.subsample() or density).terms_with(TermRole.ROWS), first)
    is_centred = is_coupled & (score == 0)
    return [
        other
        for other, span in _fitted_entries(layout).items()
        if other != name and (is_centred[span].any() or _multiplies(score, first, own, span))
    ]


def _fitted_entries(layout: Layout) -> dict[str, list[int]]:
    """Return each parameter's varying positions in theta. A scale that is fixed does no harm."""
    varying = layout.varying().tolist()
    return {name: [i for i in span if varying[i]] for name, span in layout.positions.items()}


def _score(terms: list[Term], theta: Array) -> Array:
    """Return the gradient of some terms, by the code that the search has already compiled."""
    score = np.zeros(theta.size)
    for term in terms:
        derivatives = term.row_sum.gradient if theta.size > MOST_DENSE else term.row_sum.hessian
        score[term.entries] += derivatives(theta[term.entries])[1]
    return score


def _multiplies(score: Array, theta: Array, effects: Mask, scale: list[int]) -> bool:
    """Tell whether the rows use the effects only times a scale, given as a power or a log."""
    stretch = score[effects] @ theta[effects]
    changes = np.outer([score[scale] @ theta[scale], score[scale].sum()], _POWERS)
    return bool((np.abs(stretch - changes) < 1e-9 * abs(stretch)).any())


def scales_by_curvature(
    density: Density, theta: Array, name: str, candidates: list[str]
) -> list[str]:
    """Return the candidates that are scales of an array, whichever term has its distribution."""
    if not candidates:
        return []
    effects = _Effects(density, theta, name, candidates)
    for test in (effects.normal_scales, effects.population_scales, effects.multipliers):
        with unless_refused():
            if scales := test():
                return scales
    return []


def can_be_zero(density: Density, theta: Array, name: str) -> bool:
    """Tell whether the value is finite with a parameter at 0, as it is not for a deviation."""
    moved = theta.copy()
    moved[density.layout.positions[name]] = 0.0
    with unless_refused():
        return math.isfinite(density.value(moved))
    return False


class _Effects:
    """An array, and the mixed second derivatives in it and in each entry of some candidates."""

    def __init__(self, density: Density, theta: Array, name: str, candidates: list[str]) -> None:
        self._density, self._theta, self._name = density, theta, name
        self._positions = _fitted_entries(density.layout)
        self._own, self._candidates = density.layout.positions[name], candidates
        self._owners = [other for other in candidates for _ in self._positions[other]]
        entries = [index for other in candidates for index in self._positions[other]]
        self._units = np.equal.outer(entries, np.arange(theta.size)).astype(float)

    def normal_scales(self) -> list[str]:
        """Find the scales of normal effects, which may be correlated or have a regression as mean.

        With every location at 0, the mixed derivative is proportional to the effects. That of a
        residual deviation has a constant part, which comes from the data.
        """
        density, base = self._density, self._theta.copy()
        for other, span in density.layout.positions.items():
            constraint = density.layout.parameters[other].constraint
            is_real = not (constraint or density.transform.is_bounded[span].any())
            if is_real and other != self._name and can_be_zero(density, base, other):
                base[span] = 0.0
        own = self._own
        bounds = BoundsTransform(density.lower[own], density.upper[own])
        u = bounds.unconstrain(base[own])  # so that lognormal effects count
        points = bounds.constrain(u), bounds.constrain(_SHRINK * u)
        far, near = (self._mixed(base, at.value) * at.derivative for at in points)
        return self._named(_is_negligible(near - _SHRINK * far, near))

    def population_scales(self) -> list[str]:
        """Find the scales of independent effects from any one distribution.

        The mixed derivative in each effect is the same function of that effect alone, up to a
        weight. A scale's changes sign. So does a combination of two shapes', as of a beta.
        """
        theta, values = self._theta, self._theta[self._own]
        is_odd = np.arange(values.size) % 2 == 1
        low, high = (self._mixed(theta, value) for value in (values.min(), values.max()))
        ratios = (low * high).sum(axis=1) / (low * low).sum(axis=1)
        is_common = _is_negligible(high - ratios[:, None] * low, high)
        if not is_common.any():
            return []
        alternating = self._mixed(theta, np.where(is_odd, values.max(), values.min()))
        is_common &= _is_negligible(alternating - np.where(is_odd, high, low), alternating)
        if (is_scale := is_common & (ratios < 0)).any():
            return self._named(is_scale)
        parameters = self._density.layout.parameters
        is_shape = is_common & [np.all(parameters[other].lower == 0) for other in self._owners]
        has_two = is_shape.any() and np.ptp(np.log(ratios[is_shape])) > math.sqrt(_EXACT)
        return (
            self._named(is_shape) if has_two and np.all(parameters[self._name].lower == 0) else []
        )

    def multipliers(self) -> list[str]:
        """Find the scales that multiply standardised effects, given as powers or logarithms.

        Stretching the effects and shrinking such a scale changes only the effects' own density.
        So the change is not 0, and its gradient in the effects does not depend on the scale.
        """
        return [other for other in self._candidates if self._is_multiplier(other)]

    def _is_multiplier(self, other: str) -> bool:
        theta, span = self._theta, self._positions[other]
        p, moved = self._density.layout.parameters[other], theta.copy()
        if p.constraint:
            return False
        moved[span] = [
            move_inside(0.9 * theta[i], self._density.lower[i], self._density.upper[i])
            for i in span
        ]
        (gradient, second, shrinks), (other_gradient, other_second, other_shrinks) = (
            self._stretched(point, span) for point in (theta, moved)
        )
        here, there = gradient + second - shrinks, other_gradient + other_second - other_shrinks
        changes = other_shrinks - shrinks
        is_invariant = _is_negligible(there - here, changes) & ~_is_negligible(here, shrinks)
        # A mean multiplies the effects too, but only in a term that is linear in them.
        return bool((is_invariant & ~_is_negligible(other_second - second, changes)).any())

    def _stretched(self, point: Array, span: list[int]) -> tuple[Array, Array, Array]:
        """Return the effects' gradient, its change as they stretch, and those as a scale does."""
        directions = np.zeros((3, point.size))
        directions[0, self._own] = point[self._own]
        directions[1, span], directions[2, span] = point[span], 1.0
        gradient, products = self._products(point, directions)
        return gradient, products[0], np.vstack([power * products[1:] for power in _POWERS])

    def _mixed(self, base: Array, effects: Array | float) -> Array:
        """Return a row of mixed derivatives for each candidate entry, at other effects."""
        point = base.copy()
        point[self._own] = effects
        return self._products(point, self._units)[1]

    def _products(self, point: Array, directions: Array) -> tuple[Array, Array]:
        """Return the effects' part of the gradient, and of the Hessian times each direction."""
        if point.size > MOST_DENSE:
            pairs = np.array([self._density.hvp(point, each) for each in directions])
            return pairs[0, 0, self._own], pairs[:, 1, self._own]
        _, gradient, hessian = self._density.hessian(point)
        return gradient[self._own], directions @ hessian[:, self._own]

    def _named(self, entries: Mask) -> list[str]:
        return list(dict.fromkeys(itertools.compress(self._owners, entries)))


def _is_negligible(errors: Array, sizes: Array) -> Mask:
    """Mark the rows of `errors` that are only rounding error in `sizes`, which must not be 0."""
    return np.abs(errors).max(axis=-1) < _EXACT * np.abs(sizes).max(axis=1)
