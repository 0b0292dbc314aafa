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
from probad.data.names import entry_names, listing, require_known, suggestion
from probad.modeling.parameters import Parameter
from probad.modeling.transforms.constraints import CHOLESKY_CORR, Constraint

Value = float | Array


@dataclass(frozen=True, eq=False)
class ResolvedParameter:
    """A parameter with its final shape and bounds. `value` is its start, unless it is fixed."""

    name: str
    value: Array
    is_fixed: bool
    lower: float
    upper: float
    constraint: Constraint | None = None

    def is_constant(self) -> Mask:
        """Mark the entries that cannot vary, such as those above a Cholesky factor's diagonal."""
        if self.is_fixed or self.constraint is None:
            return np.full(self.value.shape, self.is_fixed)
        return np.broadcast_to(self.constraint.is_constant(self.value.shape[-1]), self.value.shape)

    def free_size(self) -> int:
        """Return the number of its coordinates, which is its degrees of freedom."""
        if (constraint := self.constraint) is None:
            return self.value.size
        shape = self.value.shape
        return math.prod(shape[: -constraint.item_axes]) * constraint.free_size(shape[-1])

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
        for p in parameters:
            if not p.is_fixed:
                self.positions[p.name] = range(len(start), len(start) + p.value.size)
                start += p.value.ravel().tolist()
                lower += [p.lower] * p.value.size
                upper += [p.upper] * p.value.size
        self.start, self.lower, self.upper = np.array([start, lower, upper], float)

    def entry_names(self) -> list[str]:
        """Return a name for each entry of theta."""
        return [e for n in self.positions for e in entry_names(n, self.parameters[n].value.shape)]

    def varying(self) -> Mask:
        """Mark the entries of theta that no constraint makes constant."""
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
        places = {entry: [index] for index, entry in enumerate(self.entry_names())}
        places |= {name: list(span) for name, span in self.positions.items()}
        fixed = [parameter for parameter in self.parameters.values() if parameter.is_fixed]
        places |= {e: [] for p in fixed for e in (p.name, *entry_names(p.name, p.value.shape))}
        chosen = []
        for name in (
            names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        ):
            found = places.get(name.replace(" ", "")) if isinstance(name, str) else None
            if found is None:
                known, hint = listing(self.entry_names()), suggestion(name, places)
                raise ValueError(f"{name!r} is not among the fitted parameters: {known}.{hint}")
            if not varying[found].any():
                raise ValueError(f"{name} is fixed, so it has no interval.")
            chosen += [index for index in found if varying[index]]
        return chosen

    def entry_bounds(self) -> tuple[Array, Array]:
        """Return the lower and upper bound of each entry, taken alone."""
        lower = self.lower.copy()
        for name, span in self.positions.items():
            if (p := self.parameters[name]).constraint is CHOLESKY_CORR:
                is_diagonal = np.broadcast_to(np.eye(p.value.shape[-1], dtype=bool), p.value.shape)
                lower[np.array(span)[is_diagonal.ravel()]] = 0.0
        return lower, self.upper

    def coordinate_spans(self) -> dict[str, range]:
        """Return each free parameter's positions in x, where a constraint may leave it fewer."""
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
        return np.array(entries, dtype=np.int64)

    def split(self, flat: Array) -> dict[str, Value]:
        """Split a vector that is laid out like theta by the names of the free parameters."""
        return {
            name: flat[span.start : span.stop].reshape(shape).copy()
            if (shape := self.parameters[name].value.shape)
            else float(flat.item(span.start))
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
            for name, value in self.values(theta).items()
            for entry, x in zip(entry_names(name, np.shape(value)), np.ravel(value), strict=True)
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
            require_entry_order(given, name, f"the value of {name}")
            if not p.is_fixed:
                theta[self.positions[name]] = read_value(given, p.value.shape, p, label).ravel()
            elif not np.array_equal(read_array(given, p.value.shape, label), p.value):
                raise ValueError(f"{label} is {given}, but it is fixed at {p.value}.")
        return theta


def read_value(
    given: Any,
    shape: tuple[int, ...],
    domain: Parameter | ResolvedParameter,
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
    if all(lower < entry < upper for entry in value.ravel().tolist()):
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


def _plain(value: Array) -> Value:
    return value.copy() if value.ndim else float(value)
