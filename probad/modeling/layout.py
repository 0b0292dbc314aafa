"""The positions of a bound model's parameters in the flat vector theta."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array, Mask
from probad.data.alignment import require_entry_order
from probad.data.labels import parameter_of
from probad.data.names import listing, require_known, suggestion
from probad.modeling.resolved import ResolvedParameter, Value, as_value, read_array
from probad.modeling.transforms.constraints import CHOLESKY_CORR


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
                for ends, bound in ((lower, p.lower), (upper, p.upper)):
                    if isinstance(bound, np.ndarray):
                        ends += bound.ravel().tolist()
                    else:
                        ends += [bound] * p.value.size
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

    def reported(self) -> Mask:
        """Mark the varying entries that tables and messages list, with each correlation once."""
        implied = [self.parameters[name].is_implied().ravel() for name in self.positions]
        return self.varying() & ~np.concatenate([np.zeros(0, dtype=bool), *implied])

    def reported_part(self, theta: Array) -> tuple[list[str], Array]:
        """Return the names of the `reported` entries, and select them along theta's last axis."""
        reported = self.reported()
        names = list(itertools.compress(self.entry_names(), reported))
        return names, theta if reported.all() else theta[..., reported]

    def chosen_entries(self, names: str | Iterable[str] | None) -> list[int]:
        """Return the indices in theta of some names. A parameter gives its `reported` entries."""
        varying, reported = self.varying(), self.reported()
        if names is None:
            return np.flatnonzero(reported).tolist()
        chosen = []
        for name in (
            names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        ):
            found = self.indices_of(name)
            if not varying[found].any():
                raise ValueError(f"{name} is fixed, so it has no interval.")
            chosen += [index for index in found if reported[index]] or found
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
            name: flat[span.start : span.stop].reshape(shape).copy()
            if (shape := self.parameters[name].value.shape)
            else float(flat.item(span.start))
            for name, span in self.positions.items()
        }

    def values(self, theta: Array) -> dict[str, Value]:
        """Return every parameter by name, including the fixed ones."""
        free = self.split(theta)
        return {n: as_value(p.value) if p.is_fixed else free[n] for n, p in self.parameters.items()}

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
