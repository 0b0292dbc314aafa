"""The positions of a bound model's parameters in the flat vector theta."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array, Mask
from probad.backends.arguments import Constant, Variable
from probad.data.alignment import require_entry_order
from probad.data.columns import as_numbers
from probad.data.labels import (
    Label,
    Labels,
    find_subscript,
    parameter_of,
    subscript_of,
    subscripts,
)
from probad.data.names import listing, require_known, suggestion
from probad.modeling.parameters import Parameter
from probad.modeling.transforms.constraints import CHOLESKY_CORR, Constraint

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
        return Constant(_plain(self.value)) if self.is_fixed else Variable(self.value.shape)


class Layout:
    """The parameters of a bound model. The free ones fill theta in order, each in C order."""

    def __init__(self, parameters: list[ResolvedParameter]) -> None:
        self.parameters = {p.name: p for p in parameters}
        self.positions: dict[str, range] = {}
        start: list[float] = []
        lower: list[float] = []
        upper: list[float] = []
        self.fixed_entries: list[int] = []  # the indices in theta of those that are fixed singly
        for p in parameters:
            if not p.is_fixed:
                self.positions[p.name] = range(len(start), len(start) + p.value.size)
                if p.fixed_entries is not None:
                    self.fixed_entries += (len(start) + np.flatnonzero(p.fixed_entries)).tolist()
                start += p.value.ravel().tolist()
                lower += _for_each(p.lower, p.value.size)
                upper += _for_each(p.upper, p.value.size)
        self.start, self.lower, self.upper = np.array([start, lower, upper], float)

    def entry_names(self, *, display: bool = False) -> list[str]:
        """Return a name for each entry of theta, as `ResolvedParameter.entry_names` does."""
        return [e for n in self.positions for e in self.parameters[n].entry_names(display=display)]

    def listed(self, entries: Any) -> str:
        """List some entries of theta for a message, given their mask or their indices."""
        return listing(np.array(self.entry_names(display=True), dtype=object)[entries])

    def names_of(self, entries: Any) -> tuple[str, ...]:
        """Return the `parameters` of a problem, given their mask or their indices in theta."""
        return tuple(np.array(self.entry_names(), dtype=object)[entries])

    def varying(self) -> Mask:
        """Mark the entries of theta that are neither fixed nor constant by a constraint."""
        constant = [self.parameters[name].is_constant().ravel() for name in self.positions]
        return ~np.concatenate([np.zeros(0, dtype=bool), *constant])

    def varying_part(self, theta: Array) -> tuple[list[str], Array]:
        """Return the names of the varying entries, and select them along theta's last axis."""
        varying = self.varying()
        names = list(itertools.compress(self.entry_names(), varying))
        return names, theta if varying.all() else theta[..., varying]

    def chosen_entries(self, names: str | Iterable[str] | None) -> list[int]:
        """Return the indices in theta of some names. A parameter gives its varying entries."""
        varying = self.varying()
        if names is None:
            return np.flatnonzero(varying).tolist()
        chosen = []
        for name in (
            names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        ):
            found = self.indices_of(name)
            if not varying[found].any():
                raise ValueError(f"{name} is fixed, so it has no interval.")
            chosen += [index for index in found if varying[index]]
        return chosen

    def indices_of(self, key: Any) -> list[int]:
        """Return the indices in theta of a parameter or an entry, or none if it is all fixed."""
        name = parameter_of(key)
        p = self.parameters.get(name.strip()) if isinstance(key, str) else None
        entry = p.find_entry(key) if p and name != key else None
        if p is None or (name != key and entry is None):
            known = self.entry_names(display=True)
            hint = p.hint_for(key) if p else suggestion(key, [*known, *self.parameters])
            raise ValueError(f"{key!r} is not among the fitted parameters: {listing(known)}.{hint}")
        span = self.positions.get(p.name, range(0))
        return list(span if entry is None else span[entry : entry + 1])

    def entry_bounds(self) -> tuple[Array, Array]:
        """Return the lower and upper bound of each entry, taken alone."""
        lower = self.lower.copy()
        for name, span in self.positions.items():
            if (p := self.parameters[name]).constraint is CHOLESKY_CORR:
                is_diagonal = np.broadcast_to(np.eye(p.value.shape[-1], dtype=bool), p.value.shape)
                lower[np.array(span)[is_diagonal.ravel()]] = 0.0
        return lower, self.upper

    def coordinate_spans(self) -> dict[str, range]:
        """Return each free parameter's positions in x, where it may have fewer than in theta."""
        spans, first = {}, 0
        for name in self.positions:
            spans[name] = range(first, first + self.parameters[name].free_size())
            first = spans[name].stop
        return spans

    def entries_of_coordinates(self) -> NDArray[np.int64]:
        """Return each coordinate's position in theta, or -1 if its parameter is constrained."""
        entries: list[int] = []
        for name, span in self.positions.items():
            p = self.parameters[name]
            entries += [-1] * p.free_size() if p.constraint else span
        fixed = set(self.fixed_entries)
        return np.array([entry for entry in entries if entry not in fixed], dtype=np.int64)

    def split(self, flat: Array) -> dict[str, Value]:
        """Split a vector that is laid out like theta by the names of the free parameters."""
        return {
            name: _plain(flat[span.start : span.stop].reshape(self.parameters[name].value.shape))
            for name, span in self.positions.items()
        }

    def values(self, theta: Array) -> dict[str, Value]:
        """Return every parameter by name, including the fixed ones."""
        free = self.split(theta)
        return {n: _plain(p.value) if p.is_fixed else free[n] for n, p in self.parameters.items()}

    def describe(self, theta: Array) -> str:
        """Return every parameter's entries as "name = value", for a message."""
        return listing(
            f"{entry} = {x:.6g}"
            for p, value in zip(self.parameters.values(), self.values(theta).values(), strict=True)
            for entry, x in zip(p.entry_names(display=True), np.ravel(value), strict=True)
        )

    def join(self, values: Mapping[str, Any], owner: str) -> Array:
        """Invert `values` for a user's dict, which may leave out the fixed parameters."""
        if not hasattr(values, "keys"):
            raise TypeError(f"params must be a dict by name, not {type(values).__name__}.")
        require_known("params", values.keys(), self.parameters, f"the parameters of {owner}")
        if missing := [name for name in self.positions if name not in values]:
            raise ValueError(f"params has no value for {listing(missing)}.")
        theta = np.empty(self.start.size)
        for name, given in dict(values).items():
            p, label = self.parameters[name], f"The value of {name}"
            require_entry_order(given, name, f"the value of {name}", p.labels)
            if not p.is_fixed:
                theta[self.positions[name]] = p.read_free(given, label).ravel()
            elif not np.array_equal(read_array(given, p.value.shape, label), p.value):
                raise ValueError(f"{label} is {given}, but it is fixed at {p.value}.")
        return theta


def read_value(
    given: Any,
    shape: tuple[int, ...],
    domain: Parameter,
    label: str,
    allow_boundary: bool = False,
) -> Array:
    """Read a user's value, which must satisfy the constraint or lie strictly within the bounds."""
    if constraint := domain.constraint:
        value = as_numbers(given, label)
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


def _for_each(bound: Value, size: int) -> list[float]:
    return bound.ravel().tolist() if isinstance(bound, np.ndarray) else [bound] * size


def _plain(value: Array) -> Value:
    return value.copy() if value.ndim else float(value)
