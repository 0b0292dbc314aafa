"""The JAX adapter: nodes as one JAX primitive, which calls back to the host."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from probad.autodiff.arguments import leaves, map_leaves
from probad.errors import ProbadError
from probad.interop._call import WrappedCall, shaped_like, widened
from probad.interop._evaluation import run
from probad.interop._node import Node, Tensors
from probad.interop._operations import DensityWithGradient, Operation, Shape, operation_for
from probad.modeling.model import LogDensity

Function = Callable[..., Any]
ShapedArray = jax.core.ShapedArray

_SHAPE_ADVICE = (
    "If the shape depends on an integer, pass that as a Python int, through static_argnums or a "
    "closure. Otherwise give to_jax a result_shape."
)

_primitive = Primitive("probad")
_primitive.multiple_results = True


def wrap(f: Any, result_shape: Function | None) -> Function:
    if not (result_shape is None or callable(result_shape)):
        raise TypeError("result_shape must be a function of f's arguments, like lambda x: x.shape.")
    operation = operation_for(f)
    function = _as_function(operation, result_shape)
    if isinstance(f, LogDensity):
        function = _with_gradient(function, _as_function(DensityWithGradient(f), None))
    return operation.update_wrapper(function)


def _as_function(operation: Operation, result_shape: Function | None) -> Function:
    def function(*args: Any, **kwargs: Any) -> Any:
        args = map_leaves(_as_array, operation.bind(args, kwargs))
        floats = [x for x in leaves(args) if hasattr(x, "dtype") and _is_float(x)]
        dtype = jnp.result_type(float, *floats)
        # What is not traced never passes through JAX, which might round it to 32 bits.
        call = WrappedCall(operation, map_leaves(_on_host, args), _is_traced)
        x = [leaf for leaf in leaves(args) if _is_traced(leaf)]
        ranks = call.result_ranks([t.ndim for t in x], [t.dtype for t in x])
        node = Node.of_value(call, len(list(leaves(ranks))), dtype)
        return shaped_like(ranks, _primitive.bind(*x, node=node, result_shape=result_shape))

    return function


def _with_gradient(value: Function, value_and_gradient: Function) -> Function:
    """Compute the value and the gradient in one callback and one pass over the data."""
    traced = jax.custom_jvp(lambda u: value(u))

    @traced.defjvp
    def _(primals: Tensors, tangents: Tensors) -> tuple[Any, Any]:
        result, gradient = value_and_gradient(*primals)
        return result, jnp.sum(gradient * tangents[0])

    def function(u: Any) -> Any:
        return traced(u) if _is_traced(u) and _is_float(u) else value(u)

    return function


def _is_traced(leaf: Any) -> bool:
    return isinstance(leaf, jax.core.Tracer)


def _is_float(array: Any) -> bool:
    return isinstance(array.dtype, np.dtype) and jnp.issubdtype(array.dtype, jnp.floating)


def _as_array(leaf: Any) -> Any:
    if not isinstance(leaf, jax.Array) and hasattr(leaf, "__jax_array__"):
        leaf = leaf.__jax_array__()
    if isinstance(leaf, jax.Array):
        kinds = jnp.floating, jnp.integer, jnp.bool_
        if not any(jnp.issubdtype(leaf.dtype, kind) for kind in kinds):
            raise TypeError(f"An array must be real, integer or boolean, not {leaf.dtype}.")
    return leaf


def _on_host(leaf: Any) -> Any:
    return widened(leaf) if isinstance(leaf, jax.Array) and not _is_traced(leaf) else leaf


def _apply(node: Node, inputs: Tensors) -> Tensors:
    return _primitive.bind(*inputs, node=node, result_shape=None)


@_primitive.def_impl
def _run_now(*inputs: Any, node: Node, result_shape: Function | None) -> Tensors:
    return [*map(jnp.asarray, run(node, [*map(np.asarray, inputs)], node.dtypes))]


@_primitive.def_abstract_eval
def _outputs(*inputs: Any, node: Node, result_shape: Function | None) -> Tensors:
    if any(map(_varies_by_device, inputs)):
        raise ProbadError(f"Inside shard_map, {node.call} needs check_vma=False.")
    shapes = node.shapes or [node.batch + s for s in _value_shapes(node, inputs, result_shape)]
    return [*map(ShapedArray, shapes, node.dtypes)]


def _varies_by_device(aval: Any) -> bool:
    """Detect shard_map, where JAX would treat the outputs as replicated and sum cotangents."""
    return bool(aval.mat.varying if hasattr(aval, "mat") else getattr(aval, "vma", ()))


def _value_shapes(node: Node, inputs: Tensors, result_shape: Function | None) -> list[Shape]:
    call, axes = node.call, len(node.batch)
    stand_ins = call.stand_ins([x.shape[axes:] for x in inputs], [x.dtype for x in inputs])
    if result_shape is not None:
        shapes: list[Shape] = []
        ranks = call.operation.ranks(stand_ins)
        map_leaves(lambda _, shape: shapes.append(tuple(shape)), ranks, result_shape(*stand_ins))
        return shapes
    try:
        shapes = call.operation.shapes(stand_ins)
        # XLA never runs a call whose result is empty, so a wrong guess would go unnoticed.
        if any(0 in shape for shape in shapes) and all(map(np.size, leaves(stand_ins))):
            raise ValueError(f"{call} gave an empty result, though none of its arguments is empty.")
        return shapes
    except Exception as error:
        if call.operation.takes_tuples:
            error.add_note(
                f"{call} was run on stand-ins for its traced arguments (0.5 and 0), to learn the "
                f"shape of its result. {_SHAPE_ADVICE}"
            )
        raise


def _forward(primals: Tensors, tangents: Tensors, **params: Any) -> tuple[Tensors, Tensors]:
    outputs = _primitive.bind(*primals, **params)
    given = [
        None if isinstance(t, ad.Zero) or not _is_float(jax.typeof(t)) else t for t in tangents
    ]
    terms = params["node"].forward(_apply, primals, given, outputs)
    terms = terms or [[*map(jnp.zeros_like, outputs)]]
    return outputs, [functools.reduce(jnp.add, each) for each in zip(*terms, strict=True)]


def _transposed(cotangents: Tensors, *inputs: Any, node: Node, result_shape: object) -> Tensors:
    wanted = [*map(ad.is_undefined_primal, inputs)]
    in_x, in_vectors = node.split(wanted)
    if any(in_x) or sum(any(vector.values()) for vector in in_vectors) > 1:
        raise TypeError(f"{node.call} is not linear, so it has no transpose. Use jax.vjp.")
    templates = [x.aval if is_wanted else x for x, is_wanted in zip(inputs, wanted, strict=True)]
    given = [None if isinstance(each, ad.Zero) else each for each in cotangents]
    results = node.backward(_apply, templates, given, wanted)
    return [*map(_sharded_like, results, templates)]


def _sharded_like(cotangent: Any, aval: Any) -> Any:
    """On an explicit mesh, sharding is part of the type that a cotangent must have."""
    if cotangent is None or not jax.sharding.get_abstract_mesh().explicit_axes:
        return cotangent
    return jax.sharding.reshard(cotangent, aval.sharding.spec)


def _mapped(
    inputs: Tensors, axes: Sequence[int | None], *, node: Node, result_shape: Function | None
) -> tuple[Tensors, list[int]]:
    pairs = list(zip(inputs, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    moved = [jnp.expand_dims(x, 0) if at is None else jnp.moveaxis(x, at, 0) for x, at in pairs]
    outputs = _primitive.bind(*moved, node=node.mapped(size), result_shape=result_shape)
    return outputs, [0] * len(outputs)


def _lowered(context: Any, *inputs: Any, node: Node, result_shape: object) -> Tensors:
    """Lower to a callback that returns bytes, since JAX rounds float64 without `enable_x64`."""
    avals = context.avals_out
    raw = [ShapedArray((*aval.shape, aval.dtype.itemsize), np.uint8) for aval in avals]

    def callback(*arrays: Any) -> tuple[np.ndarray, ...]:
        outputs = run(node, [*map(np.asarray, arrays)], node.dtypes)
        for output, aval in zip(outputs, avals, strict=True):
            if output.shape != aval.shape:
                raise ValueError(
                    f"{node.call} gave the shape {output.shape}, but it was traced with "
                    f"{aval.shape}. {_SHAPE_ADVICE}"
                )
        return tuple(np.ascontiguousarray(output[..., None]).view(np.uint8) for output in outputs)

    def restored(*parts: Any) -> Tensors:
        return [*map(jax.lax.bitcast_convert_type, parts, node.dtypes)]

    parts, *_ = mlir.emit_python_callback(
        context.replace(avals_out=raw),
        callback,
        None,
        list(inputs),
        context.avals_in,
        raw,
        has_side_effect=False,
    )
    return mlir.lower_fun(restored)(context.replace(avals_in=raw), *parts)


ad.primitive_jvps[_primitive] = _forward
ad.primitive_transposes[_primitive] = _transposed
batching.primitive_batchers[_primitive] = _mapped
mlir.register_lowering(_primitive, _lowered, cacheable=False)
