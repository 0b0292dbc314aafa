"""The self-check of each kind of transform, reduced to one directional derivative."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from probad._typing import Args, Array
from probad.autodiff.arguments import leaves, map_leaves
from probad.engine import selfcheck

Evaluate = Callable[[Args], Any]


def jacobian(
    function: Any, evaluate: Evaluate, args: Args, active: Sequence[int], blocks: Any
) -> None:
    directions = _directions(args, active)
    steps = [np.asarray(step) for at in active for step in leaves(directions[at])]
    matrices = list(leaves(blocks))
    rows = [matrices[start : start + len(steps)] for start in range(0, len(matrices), len(steps))]
    derivatives = [
        sum(np.tensordot(block, step, step.ndim) for block, step in zip(row, steps, strict=True))
        for row in rows
    ]
    tangent(function, evaluate, args, directions, tuple(derivatives))


def tangent(function: Any, evaluate: Evaluate, args: Args, tangents: Args, product: Any) -> None:
    """Check the derivative of a random weighted sum of the result's finite entries."""
    derivatives = _flat(product)
    usable = np.isfinite(derivatives) & np.isfinite(_flat(evaluate(args)))
    weights = selfcheck.direction(np.ones(usable.sum()), offset=500)

    def value_at(step: float) -> float:
        return float(weights @ _flat(evaluate(_perturbed(args, tangents, step)))[usable])

    selfcheck.check(function, value_at, float(weights @ derivatives[usable]))


def cotangent(
    function: Any, evaluate: Evaluate, args: Args, count: int, weights: Any, product: Any
) -> None:
    """Check a vector-Jacobian product in the first `count` arguments."""
    directions, vector = _directions(args, range(count)), _flat(weights)

    def value_at(step: float) -> float:
        return float(vector @ _flat(evaluate(_perturbed(args, directions, step))))

    selfcheck.check(function, value_at, float(_flat(product) @ _flat(directions[:count])))


def _directions(args: Args, active: Sequence[int]) -> Args:
    used = 0

    def direction(leaf: Any) -> Any:
        nonlocal used
        used += np.size(leaf)
        return selfcheck.direction(np.asarray(leaf), offset=used)

    return tuple(
        map_leaves(direction, arg) if at in active else None for at, arg in enumerate(args)
    )


def _perturbed(args: Args, directions: Args, step: float) -> Args:
    return tuple(
        arg if direction is None else map_leaves(lambda x, dx: x + step * dx, arg, direction)
        for arg, direction in zip(args, directions, strict=True)
    )


def _flat(tree: Any) -> Array:
    return np.concatenate([np.ravel(leaf) for leaf in leaves(tree)] or [np.zeros(0)])
