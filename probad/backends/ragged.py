"""Columns that give each row an array of its own length, as a slice of one shared array."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.backends.arguments import Arguments, Column, Constant


@dataclass(frozen=True, eq=False)
class RaggedColumn(Column):
    """A column whose `values` are each row's start and stop along the first axis of `items`."""

    items: NDArray[Any]

    def lengths(self) -> NDArray[np.int64]:
        return self.values[:, 1] - self.values[:, 0]

    def concatenated(self) -> NDArray[Any]:
        """Return the items of its rows, one row after another."""
        lengths = self.lengths()
        shifts = np.repeat(self.values[:, 1] - lengths.cumsum(), lengths)
        return self.items[shifts + np.arange(len(shifts))]


def without_ragged(function: Any, arguments: Arguments) -> tuple[Any, Arguments]:
    """Return an equivalent function and arguments, with spans and constants for ragged columns."""
    plain = list(arguments)
    for position, each in enumerate(arguments):
        if isinstance(each, RaggedColumn):
            function, plain[position] = _slicing(function, position), Column(each.values)
            plain.append(Constant(each.items))
    return function, plain


# One object for each function, since fingerprints are found by identity.
@functools.lru_cache(maxsize=128)
def _slicing(function: Any, position: int) -> Any:
    """Wrap a function, to take a span at a position, and the items as one more argument."""
    following = position + 1

    def ragged_row(*args: Any) -> Any:
        span, items = args[position], args[-1]
        own = (items[span[0] : span[1]],)
        return function(*(args[:position] + own + args[following:-1]))

    return ragged_row
