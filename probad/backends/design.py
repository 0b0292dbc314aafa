"""The blocks that make up the design matrix of a linear predictor.

Their arrays may be of any native bool, integer, float32 or float64 type, with any strides. They are
read in place, and must be finite.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array

ArrayMap = Callable[[NDArray[Any]], NDArray[Any]]


@dataclass(frozen=True, eq=False)
class InterceptBlock:
    """A column of ones, with one coefficient."""

    size: ClassVar[int] = 1
    arrays: ClassVar[tuple[NDArray[Any], ...]] = ()

    def mapped(self, change: ArrayMap) -> Self:
        return self

    def product_at(self, row: int, coefficients: Array) -> float:
        return float(coefficients[0])


@dataclass(frozen=True, eq=False)
class DenseBlock:
    """A column with one coefficient, or a (rows, size) matrix with one for each column."""

    values: NDArray[Any]

    def __post_init__(self) -> None:
        if self.values.ndim not in (1, 2):
            raise ValueError(f"a dense block has one or two axes, not shape {self.values.shape}")

    @property
    def size(self) -> int:
        return math.prod(self.values.shape[1:])

    @property
    def arrays(self) -> tuple[NDArray[Any], ...]:
        return (self.values,)

    def mapped(self, change: ArrayMap) -> Self:
        return type(self)(change(self.values))

    def product_at(self, row: int, coefficients: Array) -> float:
        return float(np.ravel(self.values[row]) @ coefficients)


@dataclass(frozen=True, eq=False)
class IndexedBlock:
    """A sparse (rows, size) matrix, given by the positions of each row's nonzero entries.

    `codes` has shape (rows,) or (rows, q). Each code adds its coefficient to the row, times the
    matching entry of `values` if there are any. A negative code adds nothing.
    """

    codes: NDArray[Any]
    size: int
    values: NDArray[Any] | None = None

    def __post_init__(self) -> None:
        codes = self.codes
        if codes.ndim not in (1, 2) or codes.dtype.kind not in "iu":
            raise ValueError(
                f"codes are integers with one or two axes, not {codes.dtype} of shape {codes.shape}"
            )
        if self.values is not None and self.values.shape != codes.shape:
            raise ValueError(f"codes of shape {codes.shape} have values of {self.values.shape}")
        if codes.size and (highest := int(codes.max())) >= self.size:
            raise ValueError(f"the code {highest} is out of range for {self.size} coefficients")

    @property
    def arrays(self) -> tuple[NDArray[Any], ...]:
        return (self.codes,) if self.values is None else (self.codes, self.values)

    def mapped(self, change: ArrayMap) -> Self:
        codes, *values = map(change, self.arrays)
        return type(self)(codes, self.size, *values)

    def product_at(self, row: int, coefficients: Array) -> float:
        codes = np.ravel(self.codes[row])
        values = np.ones(codes.size) if self.values is None else np.ravel(self.values[row])
        return float(values[codes >= 0] @ coefficients[codes[codes >= 0]])


DesignBlock = InterceptBlock | DenseBlock | IndexedBlock
