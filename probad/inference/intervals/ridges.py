"""The tests of whether a quantity rests on parameters that the data does not determine."""

from collections.abc import Callable

import numpy as np

from probad._typing import Array, Mask
from probad.inference.diagnosis.active_set import NEGLIGIBLE
from probad.inference.optimum import Optimum
from probad.inference.search.maximizer import PROFILE_EVALUATIONS, Maximizer
from probad.modeling.layout import Layout

# In standard errors: a quantity that changes less along a ridge is constant on it.
_CONSTANT = 1e-4


def moved_points(layout: Layout, theta: Array, entries: Mask) -> list[Array]:
    """Return other points at which to look for a dependence on some entries.

    At theta itself, a derivative can vanish at a bound or far out on a plateau.
    """
    fractions = (0.382, 1.0) if entries.any() else ()
    return [np.where(entries, theta + each * (layout.start - theta), theta) for each in fractions]


def ridge_points(optimum: Optimum, on_ridge: Mask) -> list[tuple[float, Array]]:
    """Return two other thetas on the ridge, each after the relative size of its step, or none."""
    objective, transform, x = optimum.objective, optimum.objective.transform, optimum.x
    fixed = np.count_nonzero(optimum.cov_factor, axis=1) == 0
    along = fixed & objective.tangents(x, np.eye(x.size))[on_ridge].any(axis=0)
    alone = np.nan_to_num(np.abs(objective.dense_hessian(x)[2].diagonal()) ** -0.5, posinf=1.0)
    lengths = np.where(transform.is_bounded, 0.3, np.maximum(0.1 * np.abs(x), alone))
    random, points = np.random.default_rng(0), []
    for fraction in (1.0, -1.0, 0.1, -0.1):
        offset = fraction * lengths * random.uniform(0.5, 1.0, x.size)
        start = np.where(along, transform.constrain(transform.unconstrain(x) + offset).value, x)
        other = Maximizer(objective).maximize(start, fixed, PROFILE_EVALUATIONS)
        is_level = abs(other.value - optimum.logp) < NEGLIGIBLE + 1e-14 * abs(optimum.logp)
        if other.cov_factor is not None and is_level and (start != x).any():
            points.append((abs(fraction), objective.theta(other.x)))
            if len(points) == 2:
                return points
    return []


def is_constant_on_ridge(
    evaluate: Callable[[Array], Array],
    points: list[tuple[float, Array]],
    values: Array,
    errors: Array,
) -> Mask:
    """Mark the values that are the same at the `ridge_points`, and so can be estimated.

    A zero derivative along it would not do: a·b has that at a = b, on a ridge where a + b is known.
    """
    is_constant = (errors > 0) & bool(points)
    for size, theta in points:
        is_constant &= np.abs(evaluate(theta) - values) < _CONSTANT * size * errors
    return is_constant
