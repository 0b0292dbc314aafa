"""Primitives for implicit differentiation: of a root, and not of the iterations that find it."""

import functools
from typing import Any

from probad.special._core.intrinsics import intrinsic
from probad.special._core.primitive import Primitive


@functools.partial(Primitive, is_flat=True)
def stop_gradient(x: float) -> float:
    """Return x, with all its derivatives set to zero."""
    return x


@intrinsic
def stop_gradients(_typing_context: Any, values: Any) -> Any:
    """Apply `stop_gradient` to each float of a tuple."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        signature = values.dtype(values.dtype)
        items = [builder.extract_value(args[0], index) for index in range(len(values))]
        constants = [
            stop_gradient._call_scalar(context, builder, signature, [item]) for item in items
        ]
        return context.make_tuple(builder, values, constants)

    return values(values), generate


@Primitive
def derivative_only(x: float) -> float:
    """Return 0 with the derivatives of x, up to the second: two Newton steps give no more."""
    return 0.0


@Primitive
def _derivative_only_prime(x: float) -> float:
    return 1.0


@Primitive
def second_derivative_of_numerical_quantile(x: float) -> float:
    """Return the second derivative of `derivative_only`. The error for a third shows this name."""
    return 0.0


derivative_only.differentiate(lambda x: _derivative_only_prime(x))
_derivative_only_prime.differentiate(lambda x: second_derivative_of_numerical_quantile(x))
