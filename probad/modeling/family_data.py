"""The observations that a family is fitted to, and the check that it could have given them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.backends.arguments import Column
from probad.data.arrays import Reading
from probad.data.censored import CENSORED_LABEL, as_censored
from probad.data.containers import column_names
from probad.data.dask.columns import read_any_column
from probad.data.dask.sample import family_witnesses
from probad.data.dataset import Data
from probad.data.names import listing
from probad.data.rows import Marks
from probad.data.selection import named_column, read_weights
from probad.data.signature import Signature
from probad.distributions._core.family import Family
from probad.errors import DataError
from probad.modeling.layout import Layout
from probad.optim.bounds import BoundsTransform


class Observations:
    """Each lies from `lower` to `upper`, which are one array unless some are censored."""

    def __init__(self, family: Family, data: Any, weights: Any, nan_policy: str = "raise") -> None:
        self._family = family
        if (censored := as_censored(data, weights is not None)) is not None:
            self.method, columns = family._censored(is_only_right=False), censored._columns()
        else:
            self.method = family._log_density
            variate = next(iter(self.method.signature.parameters))
            columns = {variate: only_column(family.name, data, variate, weights)}
        self._label = CENSORED_LABEL if censored is not None else columns[variate].label
        row, weights = Signature(self.method), read_weights(weights, data)
        self.data = Data(
            columns, row, list(columns), weights, nan_policy=nan_policy, witnesses=family_witnesses
        )
        self.columns = [each for each in self.data.arguments.values() if isinstance(each, Column)]
        self.lower, self.upper = self.columns[0].values, self.columns[-1].values
        if (
            censored is not None
            and not (np.isfinite(self.upper) & (self.lower != self.upper)).any()
        ):
            self.method = family._censored(is_only_right=True)

    def typical(self, layout: Layout) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """One plausible value for each row that says anything, and the weights.

        A value lies strictly between ends that differ, so that a start which puts an edge of the
        support at the outermost value still leaves every row some mass.
        """
        weights = self.data.weights
        if self.lower is self.upper:
            return self.lower, weights
        says = np.isfinite(self.lower) | np.isfinite(self.upper)
        if weights is not None:
            says &= weights > 0
        if not says.any():
            raise DataError(
                "Every censored value is open at both ends, so there is nothing to fit."
            )
        lower, upper = self.lower[says], self.upper[says]
        has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
        lowest, highest = _widest_support(self._family, layout)
        lower[(lower < lowest) & (lowest <= upper)] = lowest
        upper[(lower <= highest) & (highest < upper)] = highest
        values = np.where(has_lower, lower, upper) / 2 + np.where(has_upper, upper, lower) / 2
        if self._family._definition.formulas.is_discrete:
            values = np.round(values)  # an end is itself a count with a mass
        else:
            steps = np.maximum(_robust_spread(values), 16 * np.spacing(np.abs(values)))
            values += np.minimum(steps, upper / 2 - lower / 2) * (1.0 * has_lower - has_upper)
        return values, None if weights is None else weights[says]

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
        lowest, highest = _fixed_support(family, probes)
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

        fixed = [f"{s.name} = {_short(s.value)}" for s in layout.parameters.values() if s.is_fixed]
        cause = f"The fixed parameters ({listing(fixed)}) set that support: change or free them, d"
        self._refuse(
            is_outside,
            f"is outside the support ({lowest:g}, {highest:g}) of {family.name}",
            f"{cause if fixed else 'D'}rop such rows, or choose another family.",
        )

    def _refuse(self, is_bad: Any, fault: str, remedy: str) -> None:
        def counts_and_is_bad(ends: Sequence[NDArray[Any]], weights: NDArray[Any] | None) -> Marks:
            bad = is_bad(ends[0].astype(np.float64), ends[-1].astype(np.float64))
            return bad if weights is None else bad & (weights > 0)

        if found := self.data.find(counts_and_is_bad):
            low, high = found.values[0], found.values[-1]
            shown = low if low == high else f"from {low} to {high}"
            raise DataError(f"{self._label} {fault} {found.where()}: {shown}. {remedy}")


def _short(value: NDArray[Any]) -> str:
    return str(value) if value.ndim else f"{value:g}"


def _robust_spread(values: NDArray[Any]) -> float:
    """A positive length in the data's units, which a heavy tail does not stretch."""
    distances = np.abs(values - np.median(values))
    apart = distances[distances > 0]
    return float(np.median(apart) if apart.size else abs(values[0]) / 2 or 1.0)


def _widest_support(family: Family, layout: Layout) -> tuple[float, float]:
    """The ends of the support, with the free parameters all at their least or greatest."""
    with np.errstate(under="ignore"):
        corners = np.nextafter([layout.lower, layout.upper], [layout.upper, layout.lower])
    ends = np.array([family.support(**point) for point in _points(layout, corners)], dtype=float)
    if np.isnan(ends).any():
        return _fixed_support(family, _unrelated_points(layout))
    return ends.min(), ends.max()


def _fixed_support(family: Family, probes: list[dict[str, Any]]) -> tuple[float, float]:
    """The ends of the support that no free parameter moves, and infinities for the others."""
    (low, high), (other_low, other_high) = (family.support(**probe) for probe in probes)
    return (
        float(low) if low == other_low else -math.inf,
        float(high) if high == other_high else math.inf,
    )


def _unrelated_points(layout: Layout) -> list[dict[str, Any]]:
    """What is the same at both of these does not depend on the free parameters."""
    transform = BoundsTransform(layout.lower, layout.upper)
    spread = np.sqrt(np.arange(2.0, layout.start.size + 2))
    return _points(layout, (transform.constrain(u).theta for u in (-0.3 * spread, 0.7 * spread)))


def _points(layout: Layout, thetas: Iterable[NDArray[Any]]) -> list[dict[str, Any]]:
    tied = {
        name: parameter.value
        for name, parameter in layout.parameters.items()
        if parameter.constraint
    }
    return [layout.values(theta) | tied for theta in thetas]


def only_column(owner: str, data: Any, variate: str, weights: Any) -> Reading:
    """The observations, as the data itself or as a table's one column besides the weights."""
    if data is None:
        raise DataError(f"Fitting {owner} needs data.")
    name = getattr(data, "name", None)
    names = column_names(data)
    if names is not None:
        names = [each for each in names if not (isinstance(weights, str) and each == weights)]
        if len(names) != 1 and variate not in names:
            raise DataError(
                f"{owner} is fitted to one column, but the data has {len(names)}: "
                f"{listing(names)}. Pass the one that you mean, as in data[name]."
            )
        name = variate if variate in names else names[0]
        data = named_column(data, name)
    reading = read_any_column(
        data, f"Column {name!r}" if isinstance(name, str) and name else "The data"
    )
    if reading.values.ndim > 1:
        shape = reading.values.shape
        raise DataError(f"{owner} is fitted to one column, not to shape {shape}.")
    reading.title = "the data"
    return reading if reading.values.ndim else reading.flat()
