"""The self-check of each kind of transform, reduced to one directional derivative."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from probad._typing import Args, Array
from probad.autodiff.arguments import leaves, map_leaves
from probad.engine import selfcheck
from probad.engine.selfcheck import LineFunction


class Subject(NamedTuple):
    """The function that was differentiated, with calls of it as machine code and in Python."""

    function: Any
    evaluate: Callable[[Args], Any]
    replay: Callable[[Args], object]


def jacobian(subject: Subject, args: Args, active: Sequence[int], blocks: Any) -> bool:
    """Check the derivative of a random weighted sum of the result's finite entries."""
    point, matrices = _flat(tuple(args[at] for at in active)), list(leaves(blocks))
    values = _flat(subject.evaluate(args))

    def along(direction: Array) -> LineFunction:
        directions = _like(direction, args, active)
        steps = [np.asarray(step) for at in active for step in leaves(directions[at])]
        rows = [matrices[at : at + len(steps)] for at in range(0, len(matrices), len(steps))]
        products = [
            sum(np.tensordot(part, step, step.ndim) for part, step in zip(row, steps, strict=True))
            for row in rows
        ]
        derivatives = _flat(tuple(products))
        weights = selfcheck.pattern(values.size, offset=500) * np.isfinite(derivatives + values)
        return _section(subject, args, directions, weights, _weighted(weights, derivatives))

    return selfcheck.check(subject.function, point, along)


def tangent(subject: Subject, args: Args, tangents: Args, product: Any) -> bool:
    """Check a Jacobian-vector product. Its direction is given, so only the weights can vary."""
    derivatives = _flat(product)
    usable = np.isfinite(derivatives + _flat(subject.evaluate(args)))

    def along(weights: Array) -> LineFunction:
        weights = weights * usable
        return _section(subject, args, tangents, weights, _weighted(weights, derivatives))

    return selfcheck.check(subject.function, np.ones(usable.size), along)


def cotangent(subject: Subject, args: Args, count: int, weights: Any, product: Any) -> bool:
    """Check a vector-Jacobian product in the first `count` arguments."""

    def along(direction: Array) -> LineFunction:
        directions = _like(direction, args, range(count))
        return _section(subject, args, directions, _flat(weights), _flat(product) @ direction)

    return selfcheck.check(subject.function, _flat(args[:count]), along)


def _section(
    subject: Subject, args: Args, directions: Args, weights: Array, derivative: Any
) -> LineFunction:
    def value_at(step: float) -> float:
        return _weighted(weights, _flat(subject.evaluate(_perturbed(args, directions, step))))

    def replay(step: float) -> None:
        subject.replay(copy.deepcopy(_perturbed(args, directions, step)))

    return LineFunction(value_at, float(derivative), replay=replay)


def _weighted(weights: Array, values: Array) -> float:
    """Return a sum without the values of weight 0, or NaN if the result has changed its size."""
    used = weights != 0
    return float(weights[used] @ values[used]) if values.size == weights.size else np.nan


def _like(vector: Array, args: Args, active: Sequence[int]) -> Args:
    """Split a vector into trees like the active arguments, with None for the others."""
    used = 0

    def take(leaf: Any) -> Any:
        nonlocal used
        used += np.size(leaf)
        return vector[used - np.size(leaf) : used].reshape(np.shape(leaf))[()]

    trees = {at: map_leaves(take, args[at]) for at in active}
    return tuple(trees.get(at) for at in range(len(args)))


def _perturbed(args: Args, directions: Args, step: float) -> Args:
    return tuple(
        arg if direction is None else map_leaves(lambda x, dx: x + step * dx, arg, direction)
        for arg, direction in zip(args, directions, strict=True)
    )


def _flat(tree: Any) -> Array:
    return np.concatenate([np.ravel(leaf) for leaf in leaves(tree)] or [np.zeros(0)])
