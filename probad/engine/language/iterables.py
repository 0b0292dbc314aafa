"""Python's functions of iterables that Numba lacks."""

import functools
import itertools
import operator
from typing import Any

import numpy as np
from numba import TypingError, types

from probad.engine.frontend.containers.sequences import add_term, finish_sum
from probad.engine.frontend.overloads import (
    overload,
    overload_method,
    reimplement,
    specialize,
    substitute,
)
from probad.engine.language.axes import constant, is_none, ndim_of
from probad.engine.source import define


@substitute(functools.reduce)
def _reduce(function: Any, items: Any, initial: Any = None) -> Any:
    remaining = iter(items)
    if initial is None:  # noqa: SIM108 - Numba prunes only a statement
        total = next(remaining)
    else:
        total = initial
    for item in remaining:
        total = function(total, item)
    return total


def _is_unsupported(terms: Any, *_: Any) -> bool:
    """Detect an iterator, or a sequence whose items are arrays."""
    is_nested = isinstance(terms, types.List | types.UniTuple | types.Array) and ndim_of(terms) > 1
    return is_nested or isinstance(terms, types.IteratorType)


@specialize(sum, when=_is_unsupported)
def _sum(terms: Any, start: Any = 0) -> Any:
    total = None
    for term in terms:
        total = add_term(total, term, start)
    return finish_sum(total, start)


@specialize(any)
def _any(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@specialize(all)
def _all(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def _define_with_key(extreme: Any, is_better: Any) -> None:
    @overload(extreme)
    def choose(items: Any, key: Any) -> Any:
        def by_key(items: Any, key: Any) -> Any:
            items = list(items)
            if not items:
                raise ValueError("an empty sequence has no largest or smallest item")
            best = items[0]
            best_key = key(best)
            for at in range(1, len(items)):
                item_key = key(items[at])
                if is_better(item_key, best_key):
                    best, best_key = items[at], item_key
            return best

        return by_key if isinstance(key, types.Callable) else None


_define_with_key(max, operator.gt)
_define_with_key(min, operator.lt)


@overload(reversed)
def _reversed(items: Any) -> Any:
    def backwards(items: Any) -> Any:  # a slice would be a copy, and miss later writes
        for at in range(len(items) - 1, -1, -1):
            yield items[at]

    if isinstance(items, types.RangeType):
        return lambda items: range(
            items.start + (len(items) - 1) * items.step, items.start - items.step, -items.step
        )
    if isinstance(items, types.List):
        return backwards
    return lambda items: items[::-1]


@overload(tuple)
def _tuple(items: Any) -> Any:
    """Give a list, whose length need not be known. As an index, one of integers would differ."""
    is_sequence = isinstance(items, types.Array | types.List)
    if not is_sequence or isinstance(
        getattr(items.dtype, "dtype", items.dtype), types.Integer | types.Boolean
    ):
        return None
    return lambda items: list(items)


@overload_method(types.Array, "tolist")
def _tolist(a: Any) -> Any:
    return (lambda a: list(a)) if a.ndim == 1 else lambda a: [row.tolist() for row in a]


@reimplement(itertools.product)
def _product(a: Any, b: Any = None, c: Any = None, d: Any = None, repeat: Any = 1) -> Any:
    names = [name for name, typ in zip("abcd", (a, b, c, d), strict=True) if not is_none(typ)]
    factors = names * constant(repeat, "repeat")
    loops = " ".join(f"for i{at} in items_{name}" for at, name in enumerate(factors))
    return define(
        "def product(a, b, c, d, repeat):\n"
        + "".join(f"    items_{name} = list({name})\n" for name in names)
        + f"    return [({''.join(f'i{at}, ' for at in range(len(factors)))}) {loops}]"
    )


@reimplement(itertools.combinations)
def _combinations(iterable: Any, r: Any) -> Any:
    if (count := constant(r, "the size of a combination")) < 1:
        raise TypingError("a combination must have at least one item")
    starts = ["0", *(f"i{at} + 1" for at in range(count - 1))]
    loops = " ".join(f"for i{at} in range({start}, len(items))" for at, start in enumerate(starts))
    return define(
        "def combinations(iterable, r):\n"
        "    items = list(iterable)\n"
        f"    return [({''.join(f'items[i{at}], ' for at in range(count))}) {loops}]"
    )


@substitute(itertools.pairwise)
def _pairwise(items: Any) -> Any:
    if len(items):
        previous = items[0]
        for at in range(1, len(items)):
            item = items[at]
            yield previous, item
            previous = item


@substitute(np.fromiter)
def _fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    values = np.array(list(iter)).astype(dtype)
    if count > values.size:
        raise ValueError("iterator too short")
    return values[: values.size if count < 0 else count]
