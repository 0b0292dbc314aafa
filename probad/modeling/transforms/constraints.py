"""Constraints that tie the entries of a parameter together.

Each holds for every *item* of a parameter: the vectors along its last axis, or the matrices in
its last two. The methods take arrays with any leading axes.
"""

import abc
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from probad._typing import Array, Mask
from probad.modeling.transforms import constraint_maps

# The tolerance of a user's sum or norm around 1. It admits values that were stored as float32.
_TOLERANCE = 1e-6
_ROUNDING = 1e-15  # in a sum of products of correlations


class Constraint(abc.ABC):
    """A set of vectors or matrices, with a map onto it from coordinates that move independently."""

    name: str
    fill: Callable[..., float]  # computes one item from its coordinates and the `settings`
    item_axes = 1
    lower, upper = -math.inf, math.inf  # of any one entry
    coordinate_bounds = -math.inf, math.inf  # of any one coordinate
    open_rule: str  # for messages: what it means that all slacks are positive
    closed_rule: str  # and that none is negative

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickle the constraint by its name in this module, since it is compared by identity."""
        return self.name.upper()

    @property
    def settings(self) -> tuple[Any, ...]:
        """Further arguments of `fill`, whose values are not compiled in."""
        return ()

    def full_shape(self, shape: tuple[int, ...], parameter: str) -> tuple[int, ...]:
        """Return the parameter's shape, given the declared one."""
        if not shape or not shape[-1]:
            raise ValueError(
                f"{parameter} is declared {self.name}, so it needs a last axis with at least one "
                f"entry, but its shape is {shape}."
            )
        return shape

    def free_size(self, size: int) -> int:
        """Return the degrees of freedom of an item whose last axis has this size."""
        return size

    def is_constant(self, size: int) -> Mask:
        """Mark the entries of an item that the constraint alone determines."""
        return np.zeros(size, dtype=bool)

    def is_implied(self, size: int) -> Mask:
        """Mark the entries of an item that tables leave out, such as a symmetric half."""
        return np.zeros(size, dtype=bool)

    def expanded(self, given: Array) -> Array:
        """Return the item that a user's short form stands for, and anything else as it is."""
        return given

    def tangent_part(self, value: Array, gradients: Array) -> Array:
        """Project gradients at a value on the directions in which the constraint lets it move."""
        return gradients

    @abc.abstractmethod
    def default_start(self, size: int) -> Array:
        """Return one item in the interior of the set."""

    @abc.abstractmethod
    def slacks(self, value: Array) -> Array:
        """Return the slack of each entry's inequality, which is 0 on the boundary."""

    @abc.abstractmethod
    def unconstrain(self, value: Array) -> Array:
        """Invert `fill`, giving each item's coordinates along the last axis."""

    def checked(self, value: Array, label: str, allow_boundary: bool) -> Array:
        """Return a user's value, or raise if it violates the constraint."""
        slacks, rule = self.slacks(value), self.closed_rule if allow_boundary else self.open_rule
        is_bad = slacks < 0 if allow_boundary else slacks <= 0
        _refuse(is_bad, value, f"{label} must {rule}, but entry")
        return value


class _Simplex(Constraint):
    name = "simplex"
    fill = staticmethod(constraint_maps.fill_simplex)
    lower, upper = 0.0, 1.0
    open_rule, closed_rule = "be positive", "not be negative"

    def free_size(self, size: int) -> int:
        return size - 1

    def is_constant(self, size: int) -> Mask:
        return np.full(size, size == 1)

    def tangent_part(self, value: Array, gradients: Array) -> Array:
        return gradients - gradients.mean(axis=-1, keepdims=True)

    def default_start(self, size: int) -> Array:
        return np.full(size, 1 / size)

    def slacks(self, value: Array) -> Array:
        return value

    def unconstrain(self, value: Array) -> Array:
        later = _sums_of_later(value)
        return np.log(value[..., :-1]) - np.log(later / np.arange(later.shape[-1], 0, -1))

    def checked(self, value: Array, label: str, allow_boundary: bool) -> Array:
        sums = value.sum(axis=-1)
        rule = "sum to 1, but its sum" if value.ndim == 1 else "have rows that sum to 1, but sum"
        _refuse(np.abs(sums - 1) > _TOLERANCE, sums, f"{label} must {rule}")
        value, sums = super().checked(value, label, allow_boundary), sums[..., None]
        return np.where(np.abs(sums - 1) < 1e-14, value, value / sums)  # to full precision


class _Ordered(Constraint):
    name = "ordered"
    fill = staticmethod(constraint_maps.fill_ordered)
    open_rule, closed_rule = "be strictly increasing", "never decrease"

    def default_start(self, size: int) -> Array:
        return np.arange(size, dtype=np.float64) - (size - 1) / 2

    def slacks(self, value: Array) -> Array:
        return np.diff(value, prepend=self.lower)

    def unconstrain(self, value: Array) -> Array:
        return np.concatenate([value[..., :1], np.log(np.diff(value))], axis=-1)


class _PositiveOrdered(_Ordered):
    name = "positive_ordered"
    fill = staticmethod(constraint_maps.fill_positive_ordered)
    lower = 0.0
    open_rule = "be positive and strictly increasing"
    closed_rule = "never decrease or be negative"

    def default_start(self, size: int) -> Array:
        return np.arange(1.0, size + 1)

    def unconstrain(self, value: Array) -> Array:
        return np.log(self.slacks(value))


class _CholeskyCorr(Constraint):
    name = "cholesky_corr"
    fill = staticmethod(constraint_maps.fill_cholesky_corr)
    item_axes = 2
    lower, upper = -1.0, 1.0
    open_rule, closed_rule = "have a positive diagonal", "have no negative diagonal entry"

    def full_shape(self, shape: tuple[int, ...], parameter: str) -> tuple[int, ...]:
        shape = super().full_shape(shape, parameter)
        if len(shape) > 1 and shape[-1] != shape[-2]:
            raise ValueError(
                f"{parameter} is declared cholesky_corr, so its shape must be K, (K, K) or "
                f"(..., K, K), not {shape}."
            )
        return shape * 2 if len(shape) == 1 else shape

    def free_size(self, size: int) -> int:
        return size * (size - 1) // 2

    def is_constant(self, size: int) -> Mask:
        constant = ~np.tri(size, dtype=bool)
        constant[0, 0] = True
        return constant

    def tangent_part(self, value: Array, gradients: Array) -> Array:
        lower = np.tril(gradients)
        return lower - value * (lower * value).sum(axis=-1, keepdims=True)

    def default_start(self, size: int) -> Array:
        return np.eye(size)

    def slacks(self, value: Array) -> Array:
        return np.where(np.eye(value.shape[-1], dtype=bool), value, math.inf)

    def unconstrain(self, value: Array) -> Array:
        rows, columns = np.tril_indices(value.shape[-1], -1)
        # sinh(u) is an entry over the length of the rest of its row. Unlike tanh(u), that ratio
        # keeps its digits as a correlation nears 1.
        rest = np.sqrt(_sums_of_later(value**2))
        return np.arcsinh(value[..., rows, columns] / rest[..., rows, columns])

    def checked(self, value: Array, label: str, allow_boundary: bool) -> Array:
        must = f"{label} must be the np.linalg.cholesky of a correlation matrix"
        _refuse(np.triu(value, 1) != 0, value, f"{must}, and so lower triangular, but entry")
        lengths = np.linalg.norm(value, axis=-1)
        fault = f"{must}, whose rows have length 1, but the length of row"
        _refuse(np.abs(lengths - 1) > _TOLERANCE, lengths, fault)
        return super().checked(value, label, allow_boundary)


@dataclass(frozen=True)
class Correlation(Constraint):
    """Correlation matrices that are zero outside diagonal blocks of some `sizes`.

    The coordinates are each block's canonical partial correlations, by rows of its lower triangle.
    A singular matrix has one at ±1, which is then a bound like any other. In a block of more than
    two rows, the derivative in such a coordinate may be infinite.
    """

    sizes: tuple[int, ...]

    name = "correlation"
    fill = staticmethod(constraint_maps.fill_correlation)
    item_axes = 2
    lower, upper = coordinate_bounds = -1.0, 1.0
    open_rule, closed_rule = "be positive definite", "be positive semidefinite"

    def __reduce__(self) -> tuple[Any, ...]:
        return Correlation, (self.sizes,)

    @property
    def settings(self) -> tuple[Any, ...]:
        return (np.array(self.sizes, dtype=np.int64),)

    @property
    def _varies(self) -> Mask:
        blocks = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return (blocks[:, None] == blocks) & ~np.eye(blocks.size, dtype=bool)

    def free_size(self, size: int) -> int:
        return sum(each * (each - 1) // 2 for each in self.sizes)

    def is_constant(self, size: int) -> Mask:
        return ~self._varies

    def is_implied(self, size: int) -> Mask:
        return ~np.triu(self._varies)

    def expanded(self, given: Array) -> Array:
        """Take one number for all the correlations. If there are none, `checked` demands 0."""
        if given.ndim:
            return given
        identity = np.eye(sum(self.sizes))
        return np.where(self._varies if max(self.sizes) > 1 else identity == 0, given, identity)

    def tangent_part(self, value: Array, gradients: Array) -> Array:
        """Give each entry the derivative in its correlation, which moves two entries."""
        return np.where(self._varies, gradients + gradients.mT, 0.0)

    def default_start(self, size: int) -> Array:
        return np.eye(size)

    def slacks(self, value: Array) -> Array:
        slacks, (rows, columns) = np.full(value.shape, math.inf), np.tril(self._varies).nonzero()
        slacks[..., rows, columns] = slacks[..., columns, rows] = 1 - abs(self.unconstrain(value))
        return slacks

    def unconstrain(self, value: Array) -> Array:
        """Invert `fill`. A partial correlation that a singular matrix leaves open is 0."""
        factor = np.broadcast_to(np.eye(value.shape[-1]), value.shape).copy()
        pairs = np.argwhere(np.tril(self._varies))
        partials = np.zeros((*value.shape[:-2], len(pairs)))
        for k, (i, j) in enumerate(pairs):  # the diagonal holds the length that each row has left
            rest = value[..., i, j] - (factor[..., i, :j] * factor[..., j, :j]).sum(axis=-1)
            most = factor[..., i, i] * factor[..., j, j]
            z = np.where(most > _ROUNDING, np.sign(rest), 0.0)
            np.divide(rest, most, out=z, where=abs(rest) < most - _ROUNDING)
            partials[..., k], factor[..., i, j] = z, z * factor[..., i, i]
            factor[..., i, i] *= np.sqrt((1 - z) * (1 + z))
        return partials

    def checked(self, value: Array, label: str, allow_boundary: bool) -> Array:
        must, identity = f"{label} must be a correlation matrix", np.eye(value.shape[-1])
        differs = abs(value - identity) > _TOLERANCE
        _refuse(differs & (identity == 1), value, f"{must}, with 1 on its diagonal, but entry")
        _refuse(differs & ~self._varies, value, f"{must}, with 0 for independent terms, but entry")
        _refuse(abs(value - value.mT) > _TOLERANCE, value, f"{must}, and so symmetric, but entry")
        _refuse(self._varies & (abs(value) > 1), value, f"{must}, but entry")
        value = np.where(self._varies, (value + value.mT) / 2, identity)
        least = np.linalg.eigvalsh(value).min()
        is_singular = least <= 0 or (self.slacks(value) == 0).any()
        if least < -value.size * _ROUNDING or (is_singular and not allow_boundary):
            rule = self.closed_rule if allow_boundary else self.open_rule
            raise ValueError(f"{label} must {rule}, but it has the eigenvalue {least:.3g}.")
        return value


SIMPLEX, ORDERED, POSITIVE_ORDERED = _Simplex(), _Ordered(), _PositiveOrdered()
CHOLESKY_CORR = _CholeskyCorr()
BY_NAME = {each.name: each for each in (SIMPLEX, ORDERED, POSITIVE_ORDERED, CHOLESKY_CORR)}


def _sums_of_later(value: Array) -> Array:
    """Return the sum of the entries after each one along the last axis, except the last."""
    return np.cumsum(value[..., :0:-1], axis=-1)[..., ::-1]


def _refuse(is_bad: Mask, numbers: Array, fault: str) -> None:
    """Raise if any entry is bad, finishing `fault` with its position and its number."""
    if is_bad.any():
        first = np.unravel_index(is_bad.argmax(), is_bad.shape)
        position = f" [{','.join(map(str, first))}]" if first else ""
        raise ValueError(f"{fault}{position} is {numbers[first]:.9g}.")
