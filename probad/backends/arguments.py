"""The arguments of a row function: their roles, and the types that it is compiled for."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numba import types
from numpy.typing import NDArray

from probad._caching import cached_property
from probad._typing import Array
from probad.backends.design import ArrayMap, DesignBlock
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


@dataclass(frozen=True, eq=False)
class Predictor(Variable):
    """A linear predictor: a design times coefficients, plus an offset. The function gets a float.

    The coefficients are the next entries of theta, block by block. Nothing about the design is
    compiled in.
    """

    shape: tuple[int, ...] = field(default=(), init=False)
    blocks: Sequence[DesignBlock] = ()
    offset: NDArray[Any] | None = None  # a number for each row
    as_vector: bool = False  # whether the function gets it as a vector of length 1

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __post_init__(self) -> None:
        if self.offset is not None and self.offset.ndim != 1:
            raise ValueError(f"an offset has one axis, not shape {self.offset.shape}")
        object.__setattr__(self, "blocks", tuple(self.blocks))
        object.__setattr__(self, "shape", (sum(block.size for block in self.blocks),))

    @property
    def arrays(self) -> list[NDArray[Any]]:
        """The arrays of the blocks, and then the offset."""
        own = [array for block in self.blocks for array in block.arrays]
        return own if self.offset is None else [*own, self.offset]

    def mapped(self, change: ArrayMap) -> Self:
        """Return a copy in which each of `arrays` is changed, in that order."""
        blocks = [block.mapped(change) for block in self.blocks]
        offset = None if self.offset is None else change(self.offset)
        return replace(self, blocks=blocks, offset=offset)

    def at(self, row: int, coefficients: Array) -> float | Array:
        """Compute in Python what the function gets in one row."""
        total, start = 0.0 if self.offset is None else float(self.offset[row]), 0
        for block in self.blocks:
            total += block.product_at(row, coefficients[start : start + block.size])
            start += block.size
        return np.array([total]) if self.as_vector else total


Argument = Column | Constant | Variable
Arguments = Sequence[Argument]

UNIT = Constant(np.ones(1))  # the vector [1], whose value is compiled in


def row_arrays(arguments: Arguments) -> list[NDArray[Any]]:
    """Return the arrays that have an entry for each row, in order."""
    arrays = []
    for each in arguments:
        if isinstance(each, Column):
            arrays.append(each.values)
        elif isinstance(each, Predictor):
            arrays += each.arrays
    return arrays


def map_row_arrays(arguments: Arguments, change: ArrayMap) -> list[Argument]:
    """Return the arguments with each of `row_arrays` changed, in that order."""

    def mapped(each: Argument) -> Argument:
        if isinstance(each, Column):
            return replace(each, values=change(each.values))
        return each.mapped(change) if isinstance(each, Predictor) else each

    return list(map(mapped, arguments))


class ArgumentType(NamedTuple):
    """The role and the Numba type of an argument, which are all that is compiled in."""

    role: Literal[
        "column", "constant", "unit", "variable", "variable column", "predictor", "vector predictor"
    ]
    # In the frame: the whole column, the constant, or the variable's shape. A predictor has its
    # size, and two words by which the device's kernels find the designs.
    stored: types.Type

    @classmethod
    def of(cls, argument: Argument) -> "ArgumentType":
        if isinstance(argument, Column):
            role: Any = "variable column" if isinstance(argument, VariableColumn) else "column"
            return cls(role, frame.array_type(argument.values))
        if isinstance(argument, Constant):
            return cls("unit" if argument is UNIT else "constant", frame.type_of(argument.value))
        if isinstance(argument, Predictor):
            return cls("vector predictor" if argument.as_vector else "predictor", _THREE_WORDS)
        return _variable_type(len(argument.shape))

    @property
    def is_variable(self) -> bool:
        return self.role not in ("column", "constant", "unit")

    @property
    def is_predictor(self) -> bool:
        return self.role in ("predictor", "vector predictor")

    @property
    def is_scalar(self) -> bool:
        """Whether it is a variable that gives each row one number."""
        return not self.stored.count if self.role == "variable" else self.is_variable

    @property
    def received(self) -> types.Type:
        """The type that the function is called with. The call widens narrow arrays."""
        stored = self.stored
        if self.role == "predictor":
            return types.float64
        if self.role in ("unit", "vector predictor"):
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
        if self.role in ("variable column", "unit"):
            return types.Tuple(())
        return self.stored if self.is_variable else self.received

    def __repr__(self) -> str:
        return f"{self.role} {frame.describe(self.stored)}"


_THREE_WORDS = frame.type_of((0, 0, 0))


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

    def replaced(self, changes: Mapping[int, Argument]) -> "RowTypes":
        """Return the types after the arguments at some positions are replaced."""
        new = {position: ArgumentType.of(argument) for position, argument in changes.items()}
        return _interned(tuple(new.get(*each) for each in enumerate(self.arguments)), self.weights)

    @property
    def with_weights(self) -> tuple[ArgumentType, ...]:
        return (*self.arguments, self.weights) if self.weights else self.arguments

    @property
    def has_columns(self) -> bool:
        return any(arg.role == "column" for arg in self.with_weights)

    @cached_property
    def has_predictors(self) -> bool:
        return any(arg.is_predictor for arg in self.arguments)

    @cached_property
    def has_array_variables(self) -> bool:
        return any(arg.is_variable and not arg.is_scalar for arg in self.arguments)

    @cached_property
    def scalar_count(self) -> int:
        """The number of scalar variables and predictors."""
        return sum(arg.is_scalar for arg in self.arguments)

    @cached_property
    def scalar_dim(self) -> int | None:
        """The number of variables, if they are all scalars."""
        return None if self.has_predictors or self.has_array_variables else self.scalar_count

    @cached_property
    def unrolled_dim(self) -> int | None:
        """`scalar_dim`, if the variables are few enough for their sums to stay in registers."""
        dim = self.scalar_dim
        return dim if dim is not None and dim <= MAX_UNROLLED else None


# One object for equal types, so that it is hashed by identity and its properties are computed once.
_interned = functools.cache(RowTypes)
