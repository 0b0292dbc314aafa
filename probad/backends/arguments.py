"""The arguments of a row function: their roles, and the types that it is compiled for."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from numba import types
from numpy.typing import NDArray

from probad._caching import cached_property
from probad.engine import frame

# Above this many, code that keeps the whole Hessian in registers is too slow to compile.
MAX_UNROLLED = 12


@dataclass(frozen=True, eq=False)
class Column:
    """Data with one entry per row: a 1-D array gives scalars, a larger one its sub-arrays.

    Any native bool, integer, float32 or float64 array is read in place, whatever its strides.
    The function gets its entries as bool, int64 or float64.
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


class ArgumentType(NamedTuple):
    """The role and the Numba type of an argument, which are all that is compiled in."""

    # A "unit" and a "predictor" replace a matrix and a vector by [1] and [their product].
    role: Literal["column", "constant", "variable", "variable column", "unit", "predictor"]
    stored: types.Type  # in the frame: the whole column, the constant, or the variable's shape

    @classmethod
    def of(cls, argument: Argument) -> "ArgumentType":
        if isinstance(argument, Column):
            role: Any = "variable column" if isinstance(argument, VariableColumn) else "column"
            return cls(role, frame.array_type(argument.values))
        if isinstance(argument, Constant):
            return cls("constant", frame.type_of(argument.value))
        return _variable_type(len(argument.shape))

    @property
    def is_variable(self) -> bool:
        return self.role in ("variable", "variable column", "predictor")

    @property
    def received(self) -> types.Type:
        """The type that the function is called with. The call widens narrow arrays."""
        stored = self.stored
        if self.role in ("unit", "predictor"):
            return types.Array(types.float64, 1, "C", readonly=True)
        if self.role == "variable":
            array = types.Array(types.float64, len(stored), "C", readonly=True)
            return array if stored.count else types.float64
        if self.role == "constant":
            return stored
        if stored.ndim > 1:
            return stored.copy(ndim=stored.ndim - 1)
        if isinstance(stored.dtype, types.Integer):
            return types.int64
        return types.float64 if isinstance(stored.dtype, types.Float) else stored.dtype

    @property
    def passed(self) -> types.Type:
        """The type whose leaves go to the row function, beside the flat vector."""
        if self.role in ("variable column", "unit", "predictor"):
            return types.Tuple(())
        return self.stored if self.role == "variable" else self.received

    def __repr__(self) -> str:
        return f"{self.role} {frame.describe(self.stored)}"


@functools.cache
def _variable_type(ndim: int) -> ArgumentType:
    return ArgumentType("variable", frame.type_of((0,) * ndim))


@dataclass(frozen=True, eq=False)
class RowTypes:
    """The types of the arguments of a row function, and of the weights."""

    arguments: tuple[ArgumentType, ...]
    weights: ArgumentType | None

    @staticmethod
    def of(arguments: Arguments, weights: Column | None) -> "RowTypes":
        weights_type = ArgumentType.of(weights) if weights else None
        return _interned(tuple(map(ArgumentType.of, arguments)), weights_type)

    @property
    def with_weights(self) -> tuple[ArgumentType, ...]:
        return (*self.arguments, self.weights) if self.weights else self.arguments

    @property
    def has_columns(self) -> bool:
        return any(arg.role == "column" for arg in self.with_weights)

    @cached_property
    def scalar_count(self) -> int:
        return sum(arg.is_variable and not arg.passed.count for arg in self.arguments)

    @cached_property
    def scalar_dim(self) -> int | None:
        """The number of variables, if they are all scalars."""
        count = self.scalar_count
        return count if count == sum(arg.is_variable for arg in self.arguments) else None

    @cached_property
    def unrolled_dim(self) -> int | None:
        """`scalar_dim`, if the variables are few enough for their sums to stay in registers."""
        dim = self.scalar_dim
        return dim if dim is not None and dim <= MAX_UNROLLED else None


# One object for equal types, so that it is hashed by identity and its properties are computed once.
_interned = functools.cache(RowTypes)
