"""The roles that an argument of a row function can have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Column:
    """Data with one entry per row: a 1-D array gives scalars, a larger one its sub-arrays.

    Any native bool, integer, float32 or float64 array is read in place, whatever its strides.
    Scalars arrive as bool, int64 or float64, and sub-arrays of integers as int64.
    """

    values: NDArray[Any]


@dataclass(frozen=True, eq=False)
class Constant:
    """A number, an array or a tuple of them that every row receives whole."""

    value: Any


@dataclass(frozen=True)
class Variable:
    """A parameter to differentiate in, which takes the next entries of theta, in C order."""

    shape: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class VariableColumn(Variable, Column):
    """A scalar variable with a value of its own in each row, from a 1-D float64 array."""

    shape: tuple[int, ...] = field(default=(), init=False)


Argument = Column | Constant | Variable
Arguments = Sequence[Argument]
