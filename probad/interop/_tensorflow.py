"""The TensorFlow adapter: nodes as operations with custom gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from probad.autodiff.arguments import leaves
from probad.interop._call import WrappedCall, shaped_like
from probad.interop._evaluation import run
from probad.interop._node import Node, Tensors, order_error
from probad.interop._operations import operation_for

_RULE_LOST = (
    "TensorFlow loses the derivative of a probad function in two places. Around vectorized_map or "
    "tape.jacobian, use map_fn or experimental_use_pfor=False. For a ForwardAccumulator, open it "
    "outside tf.function"
)


def wrap(f: Any) -> Callable[..., Any]:
    operation = operation_for(f)

    @tf.autograph.experimental.do_not_convert
    def function(*args: Any, **kwargs: Any) -> Any:
        args = operation.bind(args, kwargs)
        call = WrappedCall(operation, args, _is_tensor)
        x = [_as_tensor(leaf) for leaf in leaves(args) if _is_tensor(leaf)]
        ranks = call.result_ranks([t.shape.rank for t in x], [t.dtype.as_numpy_dtype for t in x])
        floats = [t.dtype for t in x if t.dtype.is_floating]
        dtype = max(floats, key=lambda each: each.size, default=tf.float64)
        shapes = [[None] * rank for rank in leaves(ranks)]
        return shaped_like(ranks, _apply(Node.of_value(call, len(shapes), dtype), x, shapes))

    return operation.update_wrapper(function)


def _is_tensor(leaf: Any) -> bool:
    return tf.is_tensor(leaf) or hasattr(leaf, "__tf_tensor__")  # as a Keras variable has


def _as_tensor(leaf: Any) -> Any:
    tensor = tf.convert_to_tensor(leaf)
    if not (tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool):
        raise TypeError(f"A tensor must be real, integer or boolean, not {tensor.dtype.name}.")
    if tensor.shape.rank is None:
        raise TypeError("A tensor's number of axes must be known. Give it with tf.ensure_shape.")
    return tensor


def _apply(node: Node, inputs: Tensors, shapes: Any = None) -> Tensors:
    if node.is_highest_order:
        count = len(node.call.places)
        inputs = [*(_guarded(node.call, x) for x in inputs[:count]), *inputs[count:]]
    shapes = shapes or node.shapes

    @tf.custom_gradient
    def differentiable(*inputs: Any) -> tuple[Tensors, Callable[..., Tensors]]:
        def backward(*cotangents: Any) -> Tensors:
            pairs = zip(cotangents, shapes, strict=True)
            dense = [None if each is None else _with_shape(each, shape) for each, shape in pairs]
            return node.backward(_apply, inputs, dense, [t.dtype.is_floating for t in inputs])

        return _outputs(node, inputs, shapes), backward

    # In the graph of a gradient, `backward` must close over that graph's own tensors.
    return differentiable(*map(tf.identity, inputs)) if inputs else _outputs(node, inputs, shapes)


def _outputs(node: Node, inputs: Tensors, shapes: Any) -> Tensors:
    dtypes = [dtype.as_numpy_dtype for dtype in node.dtypes]

    def on_host(*arrays: Any) -> Tensors:
        return run(node, [*map(np.asarray, arrays)], dtypes)

    if tf.executing_eagerly():  # so that an exception keeps its type
        return [*map(tf.constant, on_host(*inputs))]
    outputs = tf.numpy_function(
        on_host, _prevent_gradient(inputs), list(node.dtypes), stateful=False
    )
    return [*map(_with_shape, _prevent_gradient(outputs), shapes)]


def _prevent_gradient(tensors: Tensors) -> Tensors:
    """Make differentiation raise where TensorFlow drops a custom gradient and would give zeros."""
    return [tf.raw_ops.PreventGradient(input=each, message=_RULE_LOST) for each in tensors]


def _with_shape(value: Any, shape: Any) -> Any:
    tensor = tf.convert_to_tensor(value)
    tensor.set_shape(shape)  # ensure_shape has no forward mode in a graph
    return tensor


def _guarded(call: WrappedCall, tensor: Any) -> Any:
    """Return the same tensor, through an operation that raises if it is differentiated."""

    def backward(_: Any) -> None:
        raise order_error(call)

    guard = tf.custom_gradient(lambda x: (tf.identity(x), backward))
    return guard(tensor) if tensor.dtype.is_floating else tensor
