"""The observations that a family is fitted to, and the check that it could have given them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.backends.arguments import Column
from probad.distributions._family import Family
from probad.errors import DataError
from probad.modeling.arrays import as_numbers, blocks, find_rows, in_rows
from probad.modeling.censored import as_censored
from probad.modeling.data import Data, column_names
from probad.modeling.layout import Layout
from probad.modeling.names import listing
from probad.modeling.signature import Signature
from probad.modeling.transforms import BoundsTransform

Marks = NDArray[np.bool_]


class Observations:
    """Each lies from `lower` to `upper`, which are one array unless some are censored."""

    def __init__(self, family: Family, data: Any, weights: Any) -> None:
        self._family = family
        columns: dict[str, Any]
        if (censored := as_censored(data, weights is not None)) is not None:
            is_only_right = not (
                np.isfinite(censored.upper) & (censored.lower != censored.upper)
            ).any()
            self.method, self._label = family._censored(is_only_right), "The censored value"
            columns = censored._columns()
        else:
            self.method = family._log_density
            variate = next(iter(self.method.signature.parameters))
            self._label, given = only_column(family.name, data, variate)
            columns = {variate: given}
        labels = dict.fromkeys(columns, self._label)
        self.data = Data(columns, Signature(self.method), list(columns), weights, labels)
        self.columns = [each for each in self.data.arguments.values() if isinstance(each, Column)]
        self.lower, self.upper = self.columns[0].values, self.columns[-1].values

    def typical(self) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """One plausible value for each row that says anything, and the weights."""
        if self.lower is self.upper:
            return self.lower, self.data.weights
        has_lower, has_upper = np.isfinite(self.lower), np.isfinite(self.upper)
        values = np.where(has_lower, self.lower, self.upper) / 2
        values += np.where(has_upper, self.upper, self.lower) / 2
        says = has_lower | has_upper
        if not says.any():
            raise DataError(
                "Every censored value is open at both ends, so there is nothing to fit."
            )
        if self._family._definition.formulas.is_discrete:
            values = np.round(values)
        return values[says], None if self.data.weights is None else self.data.weights[says]

    def require_possible(self, layout: Layout) -> None:
        """Refuse fractions for counts, and data beyond an end that no free parameter moves."""
        family = self._family
        is_discrete = family._definition.formulas.is_discrete
        if is_discrete and self.lower.dtype.kind == "f":
            self._refuse(
                lambda low, high: np.ceil(low) > np.floor(high),
                "is not a whole number",
                f"{family.name} is for counts: correct such rows, or choose a continuous family.",
            )
        probes = _unrelated_points(layout)
        lowest, highest = (
            float(first) if first == second else math.copysign(math.inf, side)
            for side, first, second in zip(
                (-1, 1), *(family.support(**probe) for probe in probes), strict=True
            )
        )
        if family._definition.is_circular and lowest == -math.inf and self.lower is not self.upper:
            self._refuse(
                lambda low, high: np.isinf(low) != np.isinf(high),
                "is open at one end",
                f"{family.name} is circular: give both ends of each arc.",
            )
        is_above = lowest == -math.inf or lowest < float(self.upper.min())
        if is_above and (highest == math.inf or float(self.lower.max()) < highest):
            return
        open_ends = [
            end
            for end in (lowest, highest)
            if not all(np.isfinite(family._log_density(end, **probe)) for probe in probes)
        ]

        def is_outside(low: Any, high: Any) -> Marks:
            only_touches = (low < high) & ((high == lowest) | (low == highest)) & (not is_discrete)
            is_at_open_end = (low == high) & np.isin(low, open_ends)
            return (high < lowest) | (low > highest) | only_touches | is_at_open_end

        fixed = [f"{s.name} = {_short(s.value)}" for s in layout.slots.values() if s.is_fixed]
        cause = f"The fixed parameters ({listing(fixed)}) set that support: change or free them, d"
        self._refuse(
            is_outside,
            f"is outside the support ({lowest:g}, {highest:g}) of {family.name}",
            f"{cause if fixed else 'D'}rop such rows, or choose another family.",
        )

    def _refuse(self, is_bad: Any, fault: str, remedy: str) -> None:
        weights = self.data.weights

        def counts_and_is_bad(rows: slice) -> Marks:
            bad = is_bad(self.lower[rows].astype(np.float64), self.upper[rows].astype(np.float64))
            return bad if weights is None else bad & (weights[rows] > 0)

        row, count = find_rows(blocks(self.lower), counts_and_is_bad)
        if count:
            low, high = self.lower[row], self.upper[row]
            shown = low if low == high else f"from {low} to {high}"
            raise DataError(f"{self._label} {fault} {in_rows(row, count)}: {shown}. {remedy}")


def _short(value: NDArray[Any]) -> str:
    return str(value) if value.ndim else f"{value:g}"


def _unrelated_points(layout: Layout) -> list[dict[str, Any]]:
    """What is the same at both of these does not depend on the free parameters."""
    transform = BoundsTransform(layout.lower, layout.upper)
    spread = np.sqrt(np.arange(2.0, layout.start.size + 2))
    tied = {name: slot.value for name, slot in layout.slots.items() if slot.constraint}
    points = (transform.constrain(u).theta for u in (-0.3 * spread, 0.7 * spread))
    return [layout.values(theta) | tied for theta in points]


def only_column(owner: str, data: Any, variate: str) -> tuple[str, Any]:
    """What messages should call the observations, and the observations as a 1-D array-like."""
    if data is None:
        raise DataError(f"Fitting {owner} needs data.")
    name = getattr(data, "name", None)
    names = column_names(data)
    if names is not None:
        if len(names) != 1 and variate not in names:
            raise DataError(
                f"{owner} is fitted to one column, but the data has {len(names)}: "
                f"{listing(names)}. Pass the one that you mean, as in data[name]."
            )
        name = variate if variate in names else names[0]
        data = data[name]
    label = f"Column {name!r}" if isinstance(name, str) else "The data"
    values = as_numbers(data, label)
    if values.ndim == 1:
        # A Series goes on as it is, so that its index can be compared with that of the weights.
        return label, data if hasattr(data, "iloc") else values
    if values.shape[1:] not in ((), (1,)):
        raise DataError(f"{owner} is fitted to one column, not to shape {values.shape}.")
    return label, values.reshape(-1)
