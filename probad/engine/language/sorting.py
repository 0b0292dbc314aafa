"""Sorting and order statistics.

Enzyme hangs on a sort, and need not differentiate one: the permutation is found in an inactive
call, and the entries are then only moved.
"""

from typing import Any

import numpy as np
from numba import TypingError, types
from numba.extending import intrinsic

from probad.engine import symbols
from probad.engine.frame import REAL_TYPES
from probad.engine.frontend.overloads import (
    TARGET,
    overload_method,
    reimplement,
    substitute,
)
from probad.engine.frontend.statements import identity
from probad.engine.language.axes import as_vector, is_none, map_along, ndim_of, reduce_along
from probad.engine.language.reductions import skipping_nan


def _merge_sort(keys: Any, order: Any, scratch: Any, size: int) -> None:
    """Fill `order` with the indices that sort `keys`. It is stable, and NaN comes last."""
    for index in range(size):
        order[index] = index
    width = 1
    while width < size:
        for start in range(0, size, 2 * width):
            middle, stop = min(start + width, size), min(start + 2 * width, size)
            left, right = start, middle
            for index in range(start, stop):
                takes_right = left == middle
                if left < middle and right < stop:
                    earlier, later = keys[order[left]], keys[order[right]]
                    takes_right = later < earlier or (earlier != earlier and later == later)
                scratch[index] = order[right if takes_right else left]
                right += takes_right
                left += not takes_right
        for index in range(size):
            order[index] = scratch[index]
        width *= 2


@intrinsic(target=TARGET)
def _sort_inactive(_typing_context: Any, keys: Any, order: Any, scratch: Any) -> Any:
    """Call `_merge_sort` on contiguous vectors, in a function that is marked as inactive."""
    if not isinstance(keys.dtype, REAL_TYPES):
        raise TypingError(f"only real numbers can be sorted, not {keys.dtype}")
    inner = types.none(
        *(types.CPointer(array.dtype) for array in (keys, order, scratch)), types.intp
    )

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays = [
            context.make_array(typ)(context, builder, value)
            for typ, value in zip(signature.args, args, strict=True)
        ]
        values = [*(array.data for array in arrays), arrays[0].nitems]
        inactive = symbols.define(builder.module, "sort", symbols.VOID, [v.type for v in values])
        inactive.function.attributes.clear()
        symbols.add_attributes(inactive.function, symbols.INACTIVE, "nofree")
        context.compile_internal(inactive, _merge_sort, inner, inactive.function.args)
        inactive.ret_void()
        builder.call(inactive.function, values)
        return context.get_dummy_value()

    return types.none(keys, order, scratch), emit


def _permutation(vector: Any) -> Any:
    order = np.empty(vector.size, np.intp)
    _sort_inactive(np.ascontiguousarray(vector), order, np.empty(vector.size, np.intp))
    return order


def _sorted(vector: Any) -> Any:
    result = np.empty(vector.size, vector.dtype)
    for place, index in enumerate(_permutation(vector)):
        result[place] = vector[index]
    return result


@reimplement(np.sort)
def _sort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    return lambda a, axis, kind: map_along(_sorted, a, axis)


@reimplement(np.argsort, method="argsort")
def _argsort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    return lambda a, axis, kind: map_along(_permutation, a, axis)


@reimplement(method="sort")
def _sort_in_place(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    def in_place(a: Any, axis: Any, kind: Any) -> None:
        a[:] = map_along(_sorted, a, axis)

    return in_place


def _check_partition(order: Any, kth: Any, axis: int) -> Any:
    for place in as_vector(kth):
        if not -order.shape[axis] <= place < order.shape[axis]:
            raise ValueError("kth is out of bounds")
    return order


# A sorted array is partitioned everywhere.
@substitute(np.partition)
def _partition(a: Any, kth: Any, axis: int = -1) -> Any:
    return _check_partition(np.sort(a, axis), kth, axis)


@substitute(np.argpartition)
def _argpartition(a: Any, kth: Any, axis: int = -1) -> Any:
    return _check_partition(np.argsort(a, axis), kth, axis)


@overload_method(types.List, "sort")
def _sort_list(items: Any, key: Any = None, reverse: Any = False) -> Any:
    key_of = identity if is_none(key) else key.dispatcher

    def in_place(items: Any, key: Any = None, reverse: Any = False) -> None:
        # Reversing before and after keeps equal items in their order, as Python does.
        given = items[::-1] if reverse else items[:]
        order = _permutation(np.array([key_of(item) for item in given]))
        for place, index in enumerate(order):
            items[-1 - place if reverse else place] = given[index]

    return in_place


def _interpolated(ordered: Any, fraction: float) -> float:
    """Return NumPy's default quantile of a sorted vector."""
    if not 0 <= fraction <= 1:
        raise ValueError("quantiles must be in the range [0, 1], and percentiles in [0, 100]")
    if ordered.size == 0 or np.isnan(ordered[-1]):
        return np.nan
    if ordered.size == 1:
        return ordered[0] * 1.0
    rank = fraction * (ordered.size - 1)
    below = min(int(rank), ordered.size - 2)
    low, high, weight = ordered[below] * 1.0, ordered[below + 1] * 1.0, rank - below
    if np.isinf(high - low) and weight in (0.0, 1.0):
        return high if weight else low
    return low * (1 - weight) + high * weight


def _quantile(vector: Any, fraction: float) -> float:
    return _interpolated(_sorted(vector), fraction)


def _quantiles(vector: Any, fractions: Any) -> Any:
    ordered, result = _sorted(vector), np.empty(fractions.size)
    for index in range(fractions.size):
        result[index] = _interpolated(ordered, fractions[index])
    return result


def _define_quantile(original: object, whole: float, one: Any, several: Any) -> None:
    @reimplement(original)
    def quantile(a: Any, q: Any, axis: Any = None) -> Any:
        if ndim_of(q) == 0:
            return lambda a, q, axis: reduce_along(one, a, axis, False, (q / whole,))
        if ndim_of(q) > 1 or not is_none(axis):
            raise TypingError("with an axis, ask for one quantile at a time")
        return lambda a, q, axis: several(as_vector(a), as_vector(q) / whole)


def _define_median(original: object, kernel: Any) -> None:
    @reimplement(original)
    def median(a: Any, axis: Any = None) -> Any:
        return lambda a, axis: reduce_along(kernel, a, axis, False, (0.5,))


_define_median(np.median, _quantile)
_define_median(np.nanmedian, skipping_nan(_quantile))
_define_quantile(np.quantile, 1.0, _quantile, _quantiles)
_define_quantile(np.percentile, 100.0, _quantile, _quantiles)
_define_quantile(np.nanquantile, 1.0, skipping_nan(_quantile), skipping_nan(_quantiles))
_define_quantile(np.nanpercentile, 100.0, skipping_nan(_quantile), skipping_nan(_quantiles))
