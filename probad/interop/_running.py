"""Running a step on NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from probad.interop._call import widened
from probad.interop._operation import Args, Leaves, Shape, summed_to
from probad.interop._step import Step, Vector
from probad.interop._subnormals import with_subnormals

Arrays = Sequence[np.ndarray]


def run(step: Step, inputs: Arrays, dtypes: Sequence[Any]) -> list[np.ndarray]:
    """The outputs, computed in float64 and then rounded once to these NumPy dtypes."""
    with with_subnormals(), np.errstate(all="ignore"):
        outputs = _over_batch(step, inputs) if step.batch else _at_point(step, inputs)
        return [np.array(output, dtype) for output, dtype in zip(outputs, dtypes, strict=True)]


def _at_point(step: Step, inputs: Arrays) -> Leaves:
    call, operation = step.call, step.call.operation
    x, (weights, *directions) = step.split(inputs)
    args = call.arguments(x)
    if not step.order:
        return operation.value(args)
    moved = sorted({position for slot in step.slots[1:] for position in slot})
    active = tuple(call.places[position] for position in moved)
    shapes = {position: x[position].shape for position in moved}
    along = [_completed(direction, shapes) for direction in directions if direction]
    if step.open == 0:
        results = operation.push(args, active, along)
        return [results[position] for position in step.slots[0]]
    gradient = operation.pull(args, active, _all_weights(step, args, weights), along)
    return [gradient[moved.index(position)] for position in step.slots[step.open]]


def _completed(vector: Vector, shapes: dict[int, Shape]) -> Leaves:
    return [widened(vector[at] if at in vector else np.zeros(shapes[at])) for at in shapes]


def _all_weights(step: Step, args: Args, weights: Vector) -> Leaves:
    """A result that nothing used has no weights yet."""
    if len(weights) == step.result_count:
        return [*map(widened, weights.values())]
    return _completed(weights, dict(enumerate(step.call.operation.shapes(args))))


def _over_batch(step: Step, inputs: Arrays) -> Leaves:
    axes = len(step.batch)
    inputs = [np.broadcast_to(array, step.batch + array.shape[axes:]) for array in inputs]
    if step.call.operation.broadcasts:
        outputs = _in_one_call(step, inputs)
    elif 0 in step.batch:
        outputs = [np.zeros(step.batch + shape) for shape in _shapes_at_a_point(step, inputs)]
    else:
        points = [_at_point(step, [a[(*at, ...)] for a in inputs]) for at in np.ndindex(step.batch)]
        outputs = [_stacked(step, each) for each in zip(*points, strict=True)]
    if step.shapes is None:
        return outputs
    pairs = zip(outputs, step.shapes, strict=True)
    return [summed_to(output, shape[:axes] + output.shape[axes:]) for output, shape in pairs]


def _in_one_call(step: Step, inputs: Arrays) -> Leaves:
    """Give each input as many axes of its own as the result has, and the batch broadcasts too."""
    axes = len(step.batch)
    x = step.split(inputs)[0]
    rank = step.call.result_ranks([array.ndim - axes for array in x], [array.dtype for array in x])
    padded = [np.expand_dims(a, tuple(range(axes, 2 * axes + rank - a.ndim))) for a in inputs]
    outputs = _at_point(step, padded)
    if step.open == 0:
        return outputs
    pairs = zip(outputs, step.slots[step.open], strict=True)
    return [output.reshape(x[position].shape) for output, position in pairs]


def _stacked(step: Step, points: Sequence[Any]) -> np.ndarray:
    shapes = sorted(set(map(np.shape, points)))
    if len(shapes) > 1:
        raise ValueError(
            f"Under vmap, {step.call.operation.name} must return one shape throughout, "
            f"but it gave {shapes[0]} and {shapes[-1]}."
        )
    return np.reshape(points, step.batch + shapes[0])


def _shapes_at_a_point(step: Step, inputs: Arrays) -> list[Shape]:
    """Those of the outputs, less the batch, for a batch that has no point to learn them from."""
    axes = len(step.batch)
    if step.shapes is not None:
        return [shape[axes:] for shape in step.shapes]
    stand_ins = step.call.stand_ins([a.shape[axes:] for a in inputs], [a.dtype for a in inputs])
    return step.call.operation.shapes(stand_ins)
