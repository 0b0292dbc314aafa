"""Where each chain begins."""

import math
import warnings
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from probad.errors import DataError, ProbadWarning
from probad.inference.explanations import describe_point
from probad.inference.starting import repaired, why_not_at
from probad.modeling.native_density import NativeDensity
from probad.modeling.unconstrained import UnconstrainedChart
from probad.optim.objective import Array

# How far each try may lie from the start, in each unconstrained coordinate.
_RADII = (*[2.0] * 20, *(2.0 * 0.8**k for k in range(1, 30)), 0.0)


def initial_points(
    chart: UnconstrainedChart,
    target: NativeDensity,
    given: Collection[str],
    generators: Sequence[np.random.Generator],
) -> list[tuple[Array, Array]]:
    """A point for each chain, with its gradient. The parameters in `given` keep their start."""
    is_scattered = _lacks_start(chart, given)

    def usable(u: Array) -> tuple[Array, Array] | None:
        value, gradient = target.value_and_grad(u)
        return (u, gradient) if math.isfinite(value) and np.isfinite(gradient).all() else None

    def near(centre: Array, random: np.random.Generator) -> tuple[Array, Array] | None:
        radii = _RADII if is_scattered.any() else (0.0,)
        moves = (is_scattered * random.uniform(-r, r, centre.size) for r in radii)
        return next(filter(None, (usable(centre + move) for move in moves)), None)

    points: list[tuple[Array, Array]] = []
    centre = chart.start
    for random in generators:
        point = near(centre, random)
        if point is None and not points:
            centre = _repaired_start(chart)
            point = near(centre, random) or (centre, chart.gradient(centre)[1])
        points.append(point or points[0])
    return points


def _lacks_start(chart: UnconstrainedChart, given: Collection[str]) -> NDArray[np.bool_]:
    """Coordinates that are at their default. The others are somewhere for a reason."""
    layout, lacks = chart.density.layout, list[bool]()
    for name, span in layout.positions.items():
        blocks = (b for b in chart.limited.blocks if span and b.entries.start == span.start)
        size = next((b.free.stop - b.free.start for b in blocks), len(span))
        lacks += [name not in given and chart.density.family is None] * size
    return np.array(lacks) & (np.abs(chart.start) < 1e-12)


def _repaired_start(chart: UnconstrainedChart) -> Array:
    limited = chart.limited

    def as_u(x: Array) -> Array:
        return chart.from_limited(x, np.zeros((x.size, 0)))[0]

    def is_usable(x: Array) -> bool:
        return all(np.isfinite(part).all() for part in chart.gradient(as_u(x)))

    reason, x = why_not_at(limited, limited.start), repaired(limited, limited.start, is_usable)
    if x is None:
        raise DataError(
            f"Sampling cannot start from {reason}. No point nearby is better. Check the data, or "
            "give start or fixed values at which every row is possible and the density is smooth."
        )
    if chart.density.has_given_start:
        moved = describe_point(chart.density.layout, limited.theta(x))
        message = f"Sampling cannot start from {reason}. It starts from {moved} instead."
        warnings.warn(message, ProbadWarning, stacklevel=4)
    return as_u(x)
