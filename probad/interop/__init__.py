"""Adapters that make a probad function a differentiable operation in JAX, PyTorch or TensorFlow.

Each adapter takes a plain or `@njit` function, a `Model`, a derivative such as `grad(f)`, a
`@vectorize` function or a bound `LogDensity`. It imports its framework when it is called.
"""

from collections.abc import Callable as _Callable
from typing import Any as _Any

__all__ = ["to_jax", "to_tensorflow", "to_torch"]

_Function = _Callable[..., _Any]


def to_jax(f: _Function, *, result_shape: _Function | None = None) -> _Function:
    """Wrap `f` as a JAX function with first and second derivatives, also under `jit` and `vmap`.

    `jit` needs the shape of an array result before there are any numbers, so `f` is run once on
    stand-ins: 0.5 for each traced float and 0 for each traced integer. If `f` cannot take those,
    give `result_shape`, which is called on them in its place and returns the result's shape.
    """
    from probad.interop import _jax

    return _jax.wrap(f, result_shape)


def to_torch(f: _Function) -> _Function:
    """Wrap `f` as a PyTorch function with first and second derivatives, also in `torch.func`."""
    from probad.interop import _torch

    return _torch.wrap(f)


def to_tensorflow(f: _Function) -> _Function:
    """Wrap `f` as a TensorFlow function with first and second derivatives, also in graphs."""
    from probad.interop import _tensorflow

    return _tensorflow.wrap(f)
