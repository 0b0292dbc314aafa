"""Part a value from its derivatives, to differentiate a root and not the search for it."""

import functools
from typing import Any

from probad.special._core.intrinsics import intrinsic
from probad.special._core.primitive import Primitive


@functools.partial(Primitive, is_flat=True)
def held(x: float) -> float:
    """x, as a constant."""
    return x


@intrinsic
def all_held(_typing_context: Any, values: Any) -> Any:
    """A tuple of floats, as constants."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        signature = values.dtype(values.dtype)
        items = [builder.extract_value(args[0], index) for index in range(len(values))]
        constants = [held._call_scalar(context, builder, signature, [item]) for item in items]
        return context.make_tuple(builder, values, constants)

    return values(values), generate


@Primitive
def residual(x: float) -> float:
    """Zero, with the derivatives of x. It ends at the second, as two steps to a root do."""
    return 0.0


@Primitive
def _residual_slope(x: float) -> float:
    return 1.0


@Primitive
def _numerical_quantile(x: float) -> float:
    """The curvature of `residual`, named for the error that a third derivative raises."""
    return 0.0


residual.differentiate(lambda x: _residual_slope(x))
_residual_slope.differentiate(lambda x: _numerical_quantile(x))
