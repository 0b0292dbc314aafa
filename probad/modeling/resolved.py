"""A parameter of a bound model: its entries, their names and bounds, and values for them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from probad._typing import Array, Mask
from probad.backends.arguments import Constant, Variable
from probad.data.columns import as_numbers
from probad.data.labels import (
    Label,
    Labels,
    find_subscript,
    parameter_of,
    subscript_of,
    subscripts,
)
from probad.data.names import listing, suggestion
from probad.modeling.parameters import Parameter
from probad.modeling.transforms.constraints import Constraint

Value = float | Array


@dataclass(frozen=True, eq=False)
class ResolvedParameter:
    """A parameter with its final shape and bounds. `value` is its start, unless it is fixed.

    A bound is an array only if it differs between entries. `fixed_entries` marks those that are
    fixed in an array that is otherwise free. They stay in theta, but have no coordinate.
    """

    name: str
    value: Array
    is_fixed: bool
    lower: Value
    upper: Value
    constraint: Constraint | None = None
    labels: Labels = ()
    fixed_entries: Mask | None = None

    def entry_names(self, *, display: bool = False) -> list[str]:
        """Return `sigma` for a scalar, and `beta[0]` or `a[north]` for each entry of an array.

        These index tables and `Problem.parameters`. Text that people read takes the `display`
        names, which also have the labels that index nothing, such as a matrix's column names.
        """
        if not self.value.ndim:
            return [self.name]
        inner = subscripts(self.value.shape, self.labels, display=display)
        return [f"{self.name}[{each}]" for each in inner]

    def entry_labels(self) -> list[Label]:
        """Return each entry's label or position, joined over several axes, or "" for a scalar."""
        if self.value.ndim != 1:
            return [*subscripts(self.value.shape, self.labels, display=True)]
        return list(
            own.values if self.labels and (own := self.labels[0]) else range(self.value.size)
        )

    def find_entry(self, key: str) -> int | None:
        """Return the flat position of the entry that a name such as `a[0]` or `a[north]` means."""
        index = find_subscript(subscript_of(key), self.value.shape, self.labels)
        return None if index is None else int(np.ravel_multi_index(index, self.value.shape))

    def named_entries(self, option: str, keys: Iterable[Any]) -> dict[int, str]:
        """Return the keys of an option that name its entries, by flat position."""
        found: dict[int, str] = {}
        for key in keys:
            if key == self.name or parameter_of(key) != self.name:
                continue
            if self.constraint:
                raise ValueError(
                    f"{option} names {key!r}, but {self.name} is declared {self.constraint.name}, "
                    f"which ties its entries together. Name the whole of {self.name}."
                )
            if (at := self.find_entry(key)) is None:
                raise ValueError(
                    f"{option} names {key!r}, which is not among the entries of {self.name}: "
                    f"{listing(self.entry_names(display=True))}.{self.hint_for(key)}"
                )
            if found.setdefault(at, key) != key:
                raise ValueError(f"{option} names one entry twice, as {found[at]!r} and {key!r}.")
        return found

    def hint_for(self, key: str) -> str:
        """Return a sentence, led by a space, on what a name that `find_entry` rejects may mean."""
        if self.find_entry(quoted := f"{self.name}[{subscript_of(key).strip()!r}]") is not None:
            return f" A bare integer is a position. For the label, write {quoted}."
        return suggestion(key, self.entry_names(display=True))

    def is_constant(self) -> Mask:
        """Mark the entries that cannot vary, such as those above a Cholesky factor's diagonal."""
        if self.fixed_entries is not None:
            return self.fixed_entries
        if self.is_fixed or self.constraint is None:
            return np.full(self.value.shape, self.is_fixed)
        return np.broadcast_to(self.constraint.is_constant(self.value.shape[-1]), self.value.shape)

    def is_implied(self) -> Mask:
        """Mark the entries that tables leave out, such as a correlation matrix's lower half."""
        if self.constraint is None:
            return np.zeros(self.value.shape, dtype=bool)
        return np.broadcast_to(self.constraint.is_implied(self.value.shape[-1]), self.value.shape)

    def free_size(self) -> int:
        """Return the number of its coordinates, which is its degrees of freedom."""
        if self.fixed_entries is not None:
            return self.value.size - int(self.fixed_entries.sum())
        if (constraint := self.constraint) is None:
            return self.value.size
        shape = self.value.shape
        return math.prod(shape[: -constraint.item_axes]) * constraint.free_size(shape[-1])

    def read_free(self, given: Any, label: str) -> Array:
        """Read a user's value for it, which must be possible and agree with any fixed entries."""
        lower, upper, shape = self.lower, self.upper, self.value.shape
        if self.fixed_entries is None and not (np.ndim(lower) or np.ndim(upper)):
            domain = Parameter(float(lower), float(upper), constraint=self.constraint)
            return read_value(given, shape, domain, label)
        value, is_fixed = read_array(given, shape, label), self.is_constant()
        is_bad = np.where(is_fixed, value != self.value, (value <= lower) | (value >= upper))
        for at in np.flatnonzero(is_bad)[:1]:
            low, high = (np.broadcast_to(end, shape).flat[at] for end in (lower, upper))
            rule = f"must lie strictly within ({low:g}, {high:g})"
            raise ValueError(
                f"{label} has {self.entry_names(display=True)[at]} = {value.flat[at]}, but it "
                f"{f'is fixed at {self.value.flat[at]}' if is_fixed.flat[at] else rule}."
            )
        return value

    def argument(self) -> Constant | Variable:
        """Return the parameter as an argument of a row function."""
        return Constant(as_value(self.value)) if self.is_fixed else Variable(self.value.shape)


def read_value(
    given: Any,
    shape: tuple[int, ...],
    domain: Parameter,
    label: str,
    allow_boundary: bool = False,
) -> Array:
    """Read a user's value, which must satisfy the constraint or lie strictly within the bounds."""
    if constraint := domain.constraint:
        value = constraint.expanded(as_numbers(given, label))
        if value.shape == shape[-constraint.item_axes :]:  # one item serves for all
            value = np.broadcast_to(value, shape)
        return constraint.checked(read_array(value, shape, label), label, allow_boundary)
    value, lower, upper = read_array(given, shape, label), domain.lower, domain.upper
    if all(lower < entry < upper for entry in value.flat):
        return value
    raise ValueError(f"{label} is {value}, but must lie strictly within ({lower:g}, {upper:g}).")


def read_array(
    given: Any, shape: tuple[int, ...], label: str, allow_infinite: bool = False
) -> Array:
    """Return a new float array of the given shape, from such an array or from one number."""
    if isinstance(given, float) and not shape and math.isfinite(given):  # the usual case
        return np.array(given)
    value = as_numbers(given, label)
    if value.ndim and value.shape != shape:
        expected = f"has shape {shape}" if shape else "is a scalar"
        raise ValueError(f"{label} has shape {value.shape}, but the parameter {expected}.")
    if not all(math.isfinite(v) or (allow_infinite and math.isinf(v)) for v in value.flat):
        raise ValueError(f"{label} must be finite, not {value}.")
    return np.full(shape, value, dtype=np.float64)


def as_value(value: Array) -> Value:
    """Return a copy of an array, or a float if it has no axes."""
    return value.copy() if value.ndim else float(value)
