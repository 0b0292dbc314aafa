"""Sums, extremes and moments, with the `axis`, `keepdims` and `ddof` that Numba mostly lacks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import TypingError, types

from probad.engine.frontend.overloads import reimplement
from probad.engine.language.axes import as_vector, is_none, map_along, ndim_of, reduce_along

Kernel = Callable[..., Any]


@reimplement()
def _accumulator(vector: Any, start: Any) -> Any:
    """Return a number of the type in which NumPy would accumulate these entries."""
    kind = vector.dtype if isinstance(vector.dtype, types.Float | types.Complex) else types.int64
    return lambda vector, start: kind(start)


def _sum(vector: Any) -> Any:
    """Sum in double precision, since a float32 total stops growing at 2 ** 24 times a term."""
    total = _accumulator(vector, 0) + np.int64(0)
    for index in range(vector.size):
        total += vector[index]
    return total


def _prod(vector: Any) -> Any:
    total = _accumulator(vector, 1)
    for index in range(vector.size):
        total *= vector[index]
    return total


def _mean(vector: Any) -> Any:
    return _sum(vector) / vector.size


def _var(vector: Any, ddof: float) -> float:
    mean, total = _mean(vector), 0.0
    for index in range(vector.size):
        deviation = vector[index] - mean
        total += (deviation * deviation.conjugate()).real
    return total / max(vector.size - ddof, 0)


def _std(vector: Any, ddof: float) -> float:
    return np.sqrt(_var(vector, ddof))


def _extreme(pick: Kernel) -> Kernel:
    def extreme(vector: Any) -> Any:
        if vector.size == 0:
            raise ValueError("zero-size array to reduction operation which has no identity")
        best = vector[0]
        for index in range(1, vector.size):
            best = pick(best, vector[index])
        return best

    return extreme


_max, _min = _extreme(np.maximum), _extreme(np.minimum)


def _ptp(vector: Any) -> Any:
    return _max(vector) - _min(vector)


def _any(vector: Any) -> bool:
    found = False
    for index in range(vector.size):
        found |= vector[index] != 0
    return found


def _all(vector: Any) -> bool:
    found = True
    for index in range(vector.size):
        found &= vector[index] != 0
    return found


def skipping_nan(kernel: Kernel, if_empty: float | None = None) -> Kernel:
    """Return a reduction that ignores NaN. If given, `if_empty` is its result for no numbers."""

    def without_nan(vector: Any, *extra: Any) -> Any:
        return kernel(vector[vector == vector], *extra)

    def with_default(vector: Any) -> Any:
        numbers = vector[vector == vector]
        return kernel(numbers) if numbers.size else if_empty

    return without_nan if if_empty is None else with_default


def _require_none(**options: Any) -> None:
    for name, typ in options.items():
        if not is_none(typ):
            raise TypingError(f"a reduction takes no {name}; assign or convert its result")


def _define_like_sum(kernel: Kernel, *originals: object, method: str | None = None) -> None:
    """Define a reduction with the arguments of `np.sum`."""

    @reimplement(*originals, method=method)
    def reduction(
        a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
    ) -> Any:
        _require_none(out=out)
        if is_none(dtype):
            return lambda a, axis, dtype, out, keepdims: reduce_along(kernel, a, axis, keepdims, ())
        return lambda a, axis, dtype, out, keepdims: reduce_along(
            kernel, np.asarray(a, dtype), axis, keepdims, ()
        )


def _define_like_max(kernel: Kernel, *originals: object, method: str | None = None) -> None:
    """Define a reduction with the arguments of `np.max`."""

    @reimplement(*originals, method=method)
    def reduction(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
        _require_none(out=out)
        return lambda a, axis, out, keepdims: reduce_along(kernel, a, axis, keepdims, ())


def _define_like_var(kernel: Kernel, *originals: object, method: str | None = None) -> None:
    """Define a reduction with the arguments of `np.var`."""

    @reimplement(*originals, method=method)
    def reduction(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
    ) -> Any:
        _require_none(dtype=dtype, out=out)
        return lambda a, axis, dtype, out, ddof, keepdims: reduce_along(
            kernel, a, axis, keepdims, (float(ddof),)
        )


_define_like_sum(_sum, np.sum, method="sum")
_define_like_sum(_prod, np.prod, method="prod")
_define_like_sum(_mean, np.mean, method="mean")
_define_like_sum(skipping_nan(_sum), np.nansum)
_define_like_sum(skipping_nan(_prod), np.nanprod)
_define_like_sum(skipping_nan(_mean), np.nanmean)
_define_like_max(_max, np.max, np.amax, method="max")
_define_like_max(_min, np.min, np.amin, method="min")
_define_like_max(_ptp, np.ptp)
_define_like_max(_any, np.any, method="any")
_define_like_max(_all, np.all, method="all")
_define_like_max(skipping_nan(_max, np.nan), np.nanmax)
_define_like_max(skipping_nan(_min, np.nan), np.nanmin)
_define_like_var(_var, np.var, method="var")
_define_like_var(_std, np.std, method="std")
_define_like_var(skipping_nan(_var), np.nanvar)
_define_like_var(skipping_nan(_std), np.nanstd)


def _cumulative_product(vector: Any) -> Any:
    total = _accumulator(vector, 1)
    result = np.full(vector.size, total)
    for index in range(vector.size):
        total *= vector[index]
        result[index] = total
    return result


@reimplement(np.cumprod, method="cumprod")
def _cumprod(a: Any, axis: Any = None) -> Any:
    return lambda a, axis: map_along(_cumulative_product, a, axis)


@reimplement(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    def weighted(a: Any, axis: Any, weights: Any) -> Any:
        values, factors = np.asarray(a), np.asarray(weights)
        if values.shape != factors.shape:
            raise ValueError("the weights must have the shape of the array")
        return np.sum(values * factors, axis) / np.sum(factors, axis)

    def along_axis(a: Any, axis: Any, weights: Any) -> Any:
        return reduce_along(_weighted_mean, a, axis, False, (as_vector(weights),))

    if is_none(weights):
        return lambda a, axis, weights: np.mean(a, axis)
    return along_axis if not is_none(axis) and ndim_of(weights) == 1 else weighted


def _weighted_mean(vector: Any, weights: Any) -> Any:
    return (vector @ weights) / _sum(weights)
