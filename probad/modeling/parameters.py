"""Declarations of parameters: their bounds, constraints, shapes and starting values."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from probad.data.dataset import Data
from probad.data.labels import Labels
from probad.data.references import is_limit
from probad.modeling.transforms import constraints

Shape = int | str | tuple[int | str, ...]


@dataclass(frozen=True, eq=False)
class Parameter:
    """A parameter as declared, whose shape and limits may refer to the data.

    A model description may add `labels`, once it has made the shape numeric.
    """

    lower: Any = -math.inf  # a float, or an array with one for each entry
    upper: Any = math.inf
    shape: tuple[int | str, ...] | None = None  # None takes the shape of `start`
    start: ArrayLike | None = None
    constraint: constraints.Constraint | None = None
    labels: Labels = ()
    limits: tuple[Any, ...] = ()  # both bounds, if one is a column's extreme. Then they are NaN.
    latent: Any = None  # the `Latent` of a latent variable

    @property
    def references(self) -> list[str]:
        """The strings in its shape and its limits, which refer to the data."""
        return [each for each in (*(self.shape or ()), *self.limits) if isinstance(each, str)]

    def with_data(self, name: str, data: Data) -> Self:
        """Return the declaration with numbers for its references, and with the labels they give."""
        if not (self.limits or (self.shape and self.references)):
            return self
        lower, upper = self.lower, self.upper
        if self.limits:
            low, high = with_extremes(self.limits, data.extreme)
            lower, upper = read_bounds(low, high, f"{name}, declared between {self.limits},")
        axes = self.shape or ()
        shape = self.shape and tuple(data.size(n, name) if isinstance(n, str) else n for n in axes)
        labels = tuple(data.labels(n) if isinstance(n, str) else None for n in axes)
        labels = labels if any(labels) else self.labels
        return replace(self, lower=lower, upper=upper, shape=shape, labels=labels, limits=())


def real(*, start: ArrayLike | None = None, shape: Shape | None = None) -> Parameter:
    """Declare a parameter that may take any real value. By default it starts at 0.

    `shape` is an int, a tuple, or a string that depends on the data: `"J"` (an integer in the
    data), `"y"` (the length of `y`), `"X.1"` (that axis of `X`) or `"site.levels"` (the distinct
    labels in `site`, whose codes from 0 the function then receives).
    """
    return interval(None, None, start=start, shape=shape)


def positive(*, start: ArrayLike | None = None, shape: Shape | None = None) -> Parameter:
    """Declare a parameter above zero. By default it starts at 1. For `shape`, see `real`."""
    return interval(0.0, None, start=start, shape=shape)


def interval(
    lower: ArrayLike | str | None,
    upper: ArrayLike | str | None,
    *,
    start: ArrayLike | None = None,
    shape: Shape | None = None,
) -> Parameter:
    """Declare a parameter between two bounds, each a number, `None`, or an extreme like "x.min".

    A bound may be an array, with one for each entry. By default the parameter has that shape, and
    starts midway, or 1 away from its only bound. For `shape`, see `real`.
    """
    if is_limit(lower) or is_limit(upper):
        read_bounds(
            None if is_limit(lower) else lower, None if is_limit(upper) else upper, "interval"
        )
        return Parameter(math.nan, math.nan, _read_shape(shape), start, limits=(lower, upper))
    return Parameter(*read_bounds(lower, upper, "interval"), _read_shape(shape), start)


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


def limits_in(pair: Any) -> list[str]:
    """Return the extremes of columns that a user's (lower, upper) has."""
    return [end for end in pair if is_limit(end)] if isinstance(pair, tuple | list) else []


def with_extremes(pair: Any, extreme: Callable[[str], float]) -> Any:
    """Return a user's (lower, upper) with a number for each extreme of a column."""
    if not limits_in(pair):
        return pair
    return tuple(extreme(end) if is_limit(end) else end for end in pair)


def read_pair(pair: Any, owner: str) -> tuple[Any, Any]:
    """Return a user's (lower, upper), as `read_bounds` does."""
    try:
        lower, upper = pair
    except (TypeError, ValueError):
        raise _not_bounds(pair, owner) from None
    bounds = read_bounds(lower, upper, owner)
    is_square = np.shape(bounds[0]) == np.shape(bounds[1]) == (2,)
    if is_square and (not isinstance(pair, tuple) or isinstance(lower, tuple)):
        raise ValueError(
            f"{owner} is {pair!r}, which could be a pair for each entry. Write a tuple of two "
            "lists or arrays: ([lower, lower], [upper, upper])."
        )
    return bounds


def read_bounds(lower: Any, upper: Any, owner: str) -> tuple[Any, Any]:
    """Return a user's bounds as floats or arrays, with infinities for the open ends."""
    try:
        low, high = _read_end(lower, -math.inf), _read_end(upper, math.inf)
        is_ordered = np.all(low < high)
    except (TypeError, ValueError):
        raise _not_bounds((lower, upper), owner) from None
    if not is_ordered:
        raise ValueError(
            f"{owner} needs lower < upper, not ({format_bounds(low, high)}). "
            "To hold a parameter at one value, use fixed."
        )
    return low, high


def format_bounds(lower: Any, upper: Any) -> str:
    return ", ".join(str(end.tolist()) if np.ndim(end) else f"{end:g}" for end in (lower, upper))


def _read_end(end: Any, if_open: float) -> Any:
    if not np.ndim(end):
        return if_open if end is None else float(end)
    given = np.array(end, dtype=object)
    return np.reshape([_read_end(each, if_open) for each in given.flat], given.shape)


def _not_bounds(given: Any, owner: str) -> ValueError:
    return ValueError(
        f"{owner} needs (lower, upper), each a number or None, not {given!r}. A bound may also be "
        "an array with one for each entry, or a column's extreme, such as 'x.min' or 'x.max'."
    )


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
