"""The self-check for each kind of transform, as one slope along one line."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.autodiff.arguments import leaves, map_leaves
from probad.autodiff.executable import Args
from probad.engine import selfcheck

Evaluate = Callable[[Args], Any]


def jacobian(
    function: Any, evaluate: Evaluate, args: Args, active: Sequence[int], blocks: Any
) -> None:
    directions = _directions(args, active)
    steps = [np.asarray(step) for at in active for step in leaves(directions[at])]
    matrices = list(leaves(blocks))
    rows = [matrices[start : start + len(steps)] for start in range(0, len(matrices), len(steps))]
    slopes = [
        sum(np.tensordot(block, step, step.ndim) for block, step in zip(row, steps, strict=True))
        for row in rows
    ]
    tangent(function, evaluate, args, directions, tuple(slopes))


def tangent(function: Any, evaluate: Evaluate, args: Args, tangents: Args, product: Any) -> None:
    """Check the slope of a random weighted sum of the result's finite entries."""
    slopes = _flat(product)
    usable = np.isfinite(slopes) & np.isfinite(_flat(evaluate(args)))
    weights = selfcheck.direction(np.ones(usable.sum()), offset=500)

    def value_at(step: float) -> float:
        return float(weights @ _flat(evaluate(_moved(args, tangents, step)))[usable])

    selfcheck.check(function, value_at, float(weights @ slopes[usable]))


def cotangent(function: Any, evaluate: Evaluate, args: Args, weights: Any, product: Any) -> None:
    directions, vector = _directions(args, range(len(args))), _flat(weights)

    def value_at(step: float) -> float:
        return float(vector @ _flat(evaluate(_moved(args, directions, step))))

    selfcheck.check(function, value_at, float(_flat(product) @ _flat(directions)))


def _directions(args: Args, active: Sequence[int]) -> Args:
    used = 0

    def direction(leaf: Any) -> Any:
        nonlocal used
        used += np.size(leaf)
        return selfcheck.direction(np.asarray(leaf), offset=used)

    return tuple(
        map_leaves(direction, arg) if at in active else None for at, arg in enumerate(args)
    )


def _moved(args: Args, directions: Args, step: float) -> Args:
    return tuple(
        arg if direction is None else map_leaves(lambda x, dx: x + step * dx, arg, direction)
        for arg, direction in zip(args, directions, strict=True)
    )


def _flat(tree: Any) -> NDArray[np.float64]:
    return np.concatenate([np.ravel(leaf) for leaf in leaves(tree)] or [np.zeros(0)])
