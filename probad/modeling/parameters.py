"""Declarations of parameters: their bounds, constraints, shapes and starting values."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.typing import ArrayLike

from probad.data.labels import Labels
from probad.modeling.transforms import constraints

Shape = int | str | tuple[int | str, ...]


@dataclass(frozen=True, eq=False)
class Parameter:
    """A parameter as declared, whose shape may refer to the data.

    A model description may add `labels`, once it has made the shape numeric.
    """

    lower: float = -math.inf
    upper: float = math.inf
    shape: tuple[int | str, ...] | None = None  # None takes the shape of `start`
    start: ArrayLike | None = None
    constraint: constraints.Constraint | None = None
    labels: Labels = ()

    @property
    def data_names(self) -> list[str]:
        """The names in the data that its shape refers to."""
        return [axis.partition(".")[0] for axis in self.shape or () if isinstance(axis, str)]

    def sized(self, name: str, size_of: Callable[[str, str], int]) -> Self:
        """Return the declaration with `size_of(axis, name)` for each string in its shape."""
        if self.shape is None:
            return self
        shape = tuple(size_of(n, name) if isinstance(n, str) else n for n in self.shape)
        return self if shape == self.shape else replace(self, shape=shape)


def real(*, start: ArrayLike | None = None, shape: Shape | None = None) -> Parameter:
    """Declare a parameter that may take any real value. By default it starts at 0.

    `shape` is an int, a tuple, or a string that depends on the data: `"J"` (an integer in the
    data), `"y"` (the length of `y`) or `"X.1"` (that axis of `X`).
    """
    return interval(None, None, start=start, shape=shape)


def positive(*, start: ArrayLike | None = None, shape: Shape | None = None) -> Parameter:
    """Declare a parameter above zero. By default it starts at 1. For `shape`, see `real`."""
    return interval(0.0, None, start=start, shape=shape)


def interval(
    lower: float | None,
    upper: float | None,
    *,
    start: ArrayLike | None = None,
    shape: Shape | None = None,
) -> Parameter:
    """Declare a parameter between two bounds, either of which may be `None`.

    By default it starts midway, or 1 away from its only bound. For `shape`, see `real`.
    """
    return Parameter(*read_bounds((lower, upper), "interval"), _read_shape(shape), start)


def simplex(shape: Shape | None = None, *, start: ArrayLike | None = None) -> Parameter:
    """Declare positive entries that sum to 1 along the last axis. By default they start equal."""
    return _constrained(constraints.SIMPLEX, shape, start)


def ordered(shape: Shape | None = None, *, start: ArrayLike | None = None) -> Parameter:
    """Declare entries that increase along the last axis. The default start is 1 apart around 0."""
    return _constrained(constraints.ORDERED, shape, start)


def positive_ordered(shape: Shape | None = None, *, start: ArrayLike | None = None) -> Parameter:
    """Declare positive entries that increase along the last axis. The default start is 1, 2, ..."""
    return _constrained(constraints.POSITIVE_ORDERED, shape, start)


def cholesky_corr(shape: Shape | None = None, *, start: ArrayLike | None = None) -> Parameter:
    """Declare the lower Cholesky factor L of a correlation matrix `L @ L.T`.

    `shape` is K, (K, K), or (..., K, K) for several. By default it starts at the identity.
    """
    return _constrained(constraints.CHOLESKY_CORR, shape, start)


def _constrained(
    constraint: constraints.Constraint, shape: Shape | None, start: ArrayLike | None
) -> Parameter:
    if shape is None and start is None:
        raise TypeError(f"{constraint.name} needs a shape, as in {constraint.name}(3), or a start.")
    return Parameter(constraint.lower, constraint.upper, _read_shape(shape), start, constraint)


def read_bounds(pair: Any, owner: str) -> tuple[float, float]:
    """Return a user's (lower, upper) as floats, with infinities for the open ends."""
    try:
        lower, upper = pair
        lower = -math.inf if lower is None else float(lower)
        upper = math.inf if upper is None else float(upper)
    except (TypeError, ValueError):
        raise ValueError(
            f"{owner} needs (lower, upper), each a number or None, not {pair!r}."
        ) from None
    if not lower < upper:
        raise ValueError(
            f"{owner} needs lower < upper, not ({lower:g}, {upper:g}). "
            "To hold a parameter at one value, use fixed."
        )
    return lower, upper


def _read_shape(shape: Any) -> tuple[int | str, ...] | None:
    if shape is None:
        return None
    axes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    for axis in axes:
        if not (isinstance(axis, str) or (isinstance(axis, numbers.Integral) and int(axis) >= 0)):
            raise ValueError(
                "shape must be a whole number, a name in the data such as 'X.1', "
                f"or a tuple of those, not {shape!r}."
            )
    return tuple(axis if isinstance(axis, str) else int(axis) for axis in axes)
