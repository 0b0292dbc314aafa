"""The PyTorch adapter: nodes as one `torch.autograd.Function`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from probad.autodiff.arguments import leaves
from probad.errors import ProbadError
from probad.interop._call import WrappedCall, shaped_like
from probad.interop._evaluation import run
from probad.interop._node import Node, Tensors, order_error
from probad.interop._operations import operation_for


def wrap(f: Any) -> Callable[..., Any]:
    operation = operation_for(f)

    @torch.compiler.disable  # or torch.compile would try to trace probad itself
    def function(*args: Any, **kwargs: Any) -> Any:
        args = operation.bind(args, kwargs)
        call = WrappedCall(operation, args, torch.is_tensor)
        x = [*filter(torch.is_tensor, leaves(args))]
        ranks = call.result_ranks([t.ndim for t in x], map(_numpy_dtype, x))
        floats = [t.dtype for t in x if t.is_floating_point()] or [torch.float64]
        dtype = functools.reduce(torch.promote_types, floats)
        return shaped_like(ranks, _apply(Node.of_value(call, len([*leaves(ranks)]), dtype), x))

    return operation.update_wrapper(function)


def _numpy_dtype(tensor: Any) -> Any:
    if tensor.is_complex():
        raise TypeError(f"A tensor must be real, integer or boolean, not {tensor.dtype}.")
    if tensor.is_floating_point():
        return np.float64
    return np.dtype(str(tensor.dtype).removeprefix("torch."))


def _apply(node: Node, inputs: Tensors) -> Tensors:
    if node.is_highest_order:
        count = len(node.call.places)
        x = [_Guard.apply(node.call, t) if t.is_floating_point() else t for t in inputs[:count]]
        inputs = [*x, *inputs[count:]]
    return _NodeFunction.apply(node, *inputs)


class _NodeFunction(torch.autograd.Function):
    @staticmethod
    def forward(node: Node, *inputs: Any) -> tuple[Any, ...]:
        if get_proxy_mode() is not None:
            raise ProbadError(
                f"make_fx would record the results of {node.call} as constants. "
                "In place of torch.func.linearize, which uses it, call torch.func.jvp."
            )
        on_host = [tensor.detach().cpu() for tensor in inputs]
        arrays = [(t.double() if t.is_floating_point() else t).numpy(force=True) for t in on_host]
        outputs = run(node, arrays, [np.float64] * len(node.dtypes))
        device = next((t.device for t in inputs if t.device.type != "cpu"), "cpu")
        pairs = zip(outputs, node.dtypes, strict=True)
        return tuple(torch.from_numpy(array).to(dtype).to(device) for array, dtype in pairs)

    @staticmethod
    def setup_context(context: Any, inputs: Tensors, outputs: Tensors) -> None:
        context.node, *tensors = inputs
        context.templates = [torch.empty(t.shape, dtype=t.dtype, device="meta") for t in outputs]
        context.save_for_backward(*tensors)
        context.save_for_forward(*tensors)
        context.set_materialize_grads(False)

    @staticmethod
    @torch.compiler.disable
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        wanted = context.needs_input_grad[1:]
        return None, *context.node.backward(_apply, context.saved_tensors, cotangents, wanted)

    @staticmethod
    def jvp(context: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        terms = context.node.forward(_apply, context.saved_tensors, tangents, context.templates)
        return tuple(functools.reduce(_Add.apply, each) for each in zip(*terms, strict=True))

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], node: Node, *inputs: Any) -> tuple[Any, int]:
        pairs = zip(inputs, axes[1:], strict=True)
        moved = [x.unsqueeze(0) if axis is None else x.movedim(axis, 0) for x, axis in pairs]
        return _NodeFunction.apply(node.mapped(info.batch_size), *moved), 0


class _Add(torch.autograd.Function):
    """Addition, since an outer forward mode treats a plain `a + b` in a `jvp` as a constant."""

    generate_vmap_rule = True

    @staticmethod
    def forward(first: Any, second: Any) -> Any:
        return first + second

    @staticmethod
    def setup_context(context: Any, inputs: Tensors, output: Any) -> None:
        """Save nothing, since the derivatives of a sum do not depend on its inputs."""

    @staticmethod
    def backward(context: Any, cotangent: Any) -> tuple[Any, Any]:
        return cotangent, cotangent

    @staticmethod
    def jvp(context: Any, first: Any, second: Any) -> Any:
        return _Add.apply(first, second)


class _Guard(torch.autograd.Function):
    """The identity, which raises if it is differentiated."""

    generate_vmap_rule = True

    @staticmethod
    def forward(call: WrappedCall, tensor: Any) -> Any:
        return tensor.clone()

    @staticmethod
    def setup_context(context: Any, inputs: Tensors, output: Any) -> None:
        context.call = inputs[0]

    @staticmethod
    def backward(context: Any, cotangent: Any) -> None:
        raise order_error(context.call)

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> None:
        raise order_error(context.call)
