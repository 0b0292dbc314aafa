"""The evaluation of a node on NumPy arrays."""

import contextlib
import ctypes
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from probad._typing import Args
from probad.interop._call import widened
from probad.interop._node import Node, Vector
from probad.interop._operations import Leaves, Shape, unbroadcast

Arrays = Sequence[np.ndarray]

_SMALLEST = math.ulp(0.0)
_Environment = ctypes.c_uint64 * 32  # larger than any platform's fenv_t
_libm = ctypes.CDLL(None)  # Python itself is linked to the math library
_default = _Environment()  # the floating-point settings when the first adapter was made
_libm.fegetenv(_default)


def run(node: Node, inputs: Arrays, dtypes: Sequence[Any]) -> list[np.ndarray]:
    """Compute a node's outputs in float64, and round them once to these NumPy dtypes."""
    with _with_subnormals(), np.errstate(all="ignore"):
        outputs = _over_batch(node, inputs) if node.batch else _at_point(node, inputs)
        return [np.array(output, dtype) for output, dtype in zip(outputs, dtypes, strict=True)]


def _at_point(node: Node, inputs: Arrays) -> Leaves:
    call, operation = node.call, node.call.operation
    x, (weights, *directions) = node.split(inputs)
    args = call.arguments(x)
    if not node.order:
        return operation.value(args)
    varied = sorted({position for slot in node.slots[1:] for position in slot})
    active = tuple(call.places[position] for position in varied)
    shapes = {position: x[position].shape for position in varied}
    along = [_zero_filled(direction, shapes) for direction in directions if direction]
    if node.free == 0:
        results = operation.push_forward(args, active, along)
        return [results[position] for position in node.slots[0]]
    gradient = operation.pull_back(args, active, _all_weights(node, args, weights), along)
    return [gradient[varied.index(position)] for position in node.slots[node.free]]


def _zero_filled(vector: Vector, shapes: dict[int, Shape]) -> Leaves:
    return [widened(vector[at] if at in vector else np.zeros(shapes[at])) for at in shapes]


def _all_weights(node: Node, args: Args, weights: Vector) -> Leaves:
    """Return a weight for each result, which is zero for a result that nothing used."""
    if len(weights) == node.result_count:
        return [*map(widened, weights.values())]
    return _zero_filled(weights, dict(enumerate(node.call.operation.shapes(args))))


def _over_batch(node: Node, inputs: Arrays) -> Leaves:
    axes = len(node.batch)
    inputs = [np.broadcast_to(array, node.batch + array.shape[axes:]) for array in inputs]
    if node.call.operation.broadcasts:
        outputs = _in_one_call(node, inputs)
    elif 0 in node.batch:
        outputs = [np.zeros(node.batch + shape) for shape in _shapes_at_a_point(node, inputs)]
    else:
        points = [_at_point(node, [a[(*at, ...)] for a in inputs]) for at in np.ndindex(node.batch)]
        outputs = [_stacked(node, each) for each in zip(*points, strict=True)]
    if node.shapes is None:
        return outputs
    pairs = zip(outputs, node.shapes, strict=True)
    return [unbroadcast(output, shape[:axes] + output.shape[axes:]) for output, shape in pairs]


def _in_one_call(node: Node, inputs: Arrays) -> Leaves:
    """Evaluate a batch by broadcasting, with each input padded to the rank of the result."""
    axes = len(node.batch)
    x = node.split(inputs)[0]
    rank = node.call.result_ranks([array.ndim - axes for array in x], [array.dtype for array in x])
    padded = [np.expand_dims(a, tuple(range(axes, 2 * axes + rank - a.ndim))) for a in inputs]
    outputs = _at_point(node, padded)
    if node.free == 0:
        return outputs
    pairs = zip(outputs, node.slots[node.free], strict=True)
    return [output.reshape(x[position].shape) for output, position in pairs]


def _stacked(node: Node, points: Sequence[Any]) -> np.ndarray:
    shapes = sorted(set(map(np.shape, points)))
    if len(shapes) > 1:
        raise ValueError(
            f"Under vmap, {node.call.operation.name} must return one shape throughout, "
            f"but it gave {shapes[0]} and {shapes[-1]}."
        )
    return np.reshape(points, node.batch + shapes[0])


def _shapes_at_a_point(node: Node, inputs: Arrays) -> list[Shape]:
    """Return the outputs' shapes without the batch axes, for an empty batch."""
    axes = len(node.batch)
    if node.shapes is not None:
        return [shape[axes:] for shape in node.shapes]
    stand_ins = node.call.stand_ins([a.shape[axes:] for a in inputs], [a.dtype for a in inputs])
    return node.call.operation.shapes(stand_ins)


@contextlib.contextmanager
def _with_subnormals() -> Iterator[None]:
    """Restore subnormal numbers, which XLA and TensorFlow flush to zero even in a callback.

    That would change results, and any thread that probad started meanwhile would keep the setting.
    """
    if _SMALLEST + _SMALLEST > 0:
        yield
        return
    previous = _Environment()
    _libm.fegetenv(previous)
    _libm.fesetenv(_default)
    try:
        yield
    finally:
        _libm.fesetenv(previous)
