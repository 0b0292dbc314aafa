"""The observations that a family is fitted to, and the check that they lie in its support."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from probad.data.censored import as_censored
from probad.data.checked_rows import CENSORED_LABEL
from probad.data.columns import ParsedColumn, read_column
from probad.data.containers import column_names, column_of
from probad.data.dataset import Data, read_weights
from probad.data.names import listing
from probad.data.references import split_reference
from probad.data.row_names import Mask
from probad.data.sample import RowSelector, extreme_rows
from probad.data.signature import Signature
from probad.distributions._core.family import Family
from probad.errors import DataError
from probad.modeling.layout import Layout
from probad.modeling.options import Options
from probad.optim.bounds import BoundsTransform

ColumnReader = Callable[[Any, str], ParsedColumn]  # given a column and its label


class Observations:
    """Values that each lie between `lower` and `upper`, which are one array without censoring.

    `kernel` names the family's kernel that gives the log-likelihood of a row of `checked`.
    """

    def __init__(self, family: Family, checked: Data, label: str) -> None:
        self._family, self.checked, self.label, self.kernel = family, checked, label, "logpdf"
        ends = self.checked.rows.columns
        self.lower, self.upper = lower, upper = ends[0], ends[-1]
        if len(ends) == 2:
            is_only_right = not (np.isfinite(upper) & (lower != upper)).any()
            self.kernel = "right_censored" if is_only_right else "censored"

    @classmethod
    def read(cls, family: Family, data: Any, options: Options) -> Self:
        row, is_discrete = _signature(family), family._definition.formulas.is_discrete
        return cls(
            family, *read_observations(family.name, row, data, options, extreme_rows, is_discrete)
        )

    def extreme(self, limit: str) -> float:
        """Return a limit such as "x.min". The column has its own name, and the family's for it."""
        name, end = split_reference(limit)
        if self.label == f"Column {name!r}":
            (name,) = self.checked.arguments
        return self.checked.extreme(f"{name}.{end}")

    def representative_values(self, layout: Layout) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """Return a plausible value and the weight of each informative row, to estimate a start.

        A value lies strictly between ends that differ, so that a start which puts an end of the
        support at the outermost value still leaves every row some mass.
        """
        weights = self.checked.weights
        if self.lower is self.upper:
            return self.lower, weights
        is_used = np.isfinite(self.lower) | np.isfinite(self.upper)
        if weights is not None:
            is_used &= weights > 0
        if not is_used.any():
            raise DataError(
                "Every censored value is open at both ends, so there is nothing to fit."
            )
        lower, upper = self.lower[is_used], self.upper[is_used]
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
        return values, None if weights is None else weights[is_used]

    def require_in_support(self, layout: Layout) -> None:
        """Refuse fractions as counts, and data beyond an end that no free parameter moves."""
        family = self._family
        is_discrete = family._definition.formulas.is_discrete
        if is_discrete and self.lower.dtype.kind == "f":
            self._refuse(
                lambda low, high: np.ceil(low) > np.floor(high),
                "is not a whole number",
                f"{family.name} is for counts: correct such rows, or choose a continuous family.",
            )
        points = generic_points(layout)
        lowest, highest = _fixed_support(family, points)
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
            if not all(np.isfinite(family._log_density(end, **point)) for point in points)
        ]

        has_masses = is_discrete or family._definition.formulas.has_atom

        def is_outside(low: Any, high: Any) -> Mask:
            only_touches = (low < high) & ((high == lowest) | (low == highest)) & (not has_masses)
            is_at_open_end = (low == high) & np.isin(low, open_ends)
            return (high < lowest) | (low > highest) | only_touches | is_at_open_end

        fixed = [f"{p.name} = {_short(p.value)}" for p in layout.parameters.values() if p.is_fixed]
        cause = f"The fixed parameters ({listing(fixed)}) set that support: change or free them, d"
        self._refuse(
            is_outside,
            f"is outside the support ({lowest:g}, {highest:g}) of {family.name}",
            f"{cause if fixed else 'D'}rop such rows, or choose another family.",
        )

    def _refuse(self, is_bad: Any, fault: str, remedy: str) -> None:
        def is_used_and_bad(ends: Sequence[NDArray[Any]], weights: NDArray[Any] | None) -> Mask:
            bad = is_bad(ends[0].astype(np.float64), ends[-1].astype(np.float64))
            return bad if weights is None else bad & (weights > 0)

        if found := self.checked.rows.find(is_used_and_bad):
            low, high = found.values[0], found.values[-1]
            shown = low if low == high else f"from {low} to {high}"
            raise DataError(f"{self.label} {fault} {found.where()}: {shown}. {remedy}")


@functools.lru_cache(maxsize=64)
def _signature(family: Family) -> Signature:
    return Signature(family._log_density)


def _short(value: NDArray[Any]) -> str:
    return str(value) if value.ndim else f"{value:g}"


def _robust_spread(values: NDArray[Any]) -> float:
    """Return a positive scale in the data's units that is robust to heavy tails."""
    distances = np.abs(values - np.median(values))
    apart = distances[distances > 0]
    return float(np.median(apart) if apart.size else abs(values[0]) / 2 or 1.0)


def _widest_support(family: Family, layout: Layout) -> tuple[float, float]:
    """Return the ends of the support, with all free parameters at their lower or upper bounds."""
    with np.errstate(under="ignore"):
        corners = np.nextafter([layout.lower, layout.upper], [layout.upper, layout.lower])
    ends = np.array([family.support(**point) for point in _points(layout, corners)], dtype=float)
    if np.isnan(ends).any():
        return _fixed_support(family, generic_points(layout))
    return ends.min(), ends.max()


def _fixed_support(family: Family, points: list[dict[str, Any]]) -> tuple[float, float]:
    """Return the ends of the support that no free parameter moves, with infinities for others."""
    (low, high), (other_low, other_high) = (
        _support(family, **{k: tuple(v) if isinstance(v, np.ndarray) else v for k, v in p.items()})
        for p in points
    )
    return (
        float(low) if low == other_low else -math.inf,
        float(high) if high == other_high else math.inf,
    )


@functools.lru_cache(maxsize=64)  # it would be a third of a small fit
def _support(family: Family, /, **point: Any) -> tuple[Any, Any]:
    return family.support(**point)


def generic_points(layout: Layout) -> list[dict[str, Any]]:
    """Return two generic points. What is equal at both does not depend on the free parameters."""
    transform = BoundsTransform(layout.lower, layout.upper)
    spread = np.sqrt(np.arange(2.0, layout.start.size + 2))
    return _points(layout, (transform.constrain(u).value for u in (-0.3 * spread, 0.7 * spread)))


def _points(layout: Layout, thetas: Iterable[NDArray[Any]]) -> list[dict[str, Any]]:
    constrained = {name: p.value for name, p in layout.parameters.items() if p.constraint}
    return [layout.values(theta) | constrained for theta in thetas]


def read_observations(
    owner: str,
    row: Signature,
    data: Any,
    options: Options,
    selector: RowSelector,
    is_discrete: bool = True,
    read: ColumnReader = read_column,
) -> tuple[Data, str]:
    """Return the checked values of `row`'s first argument, or their two ends, and their label."""
    is_ordered = options.weights is not None or options.cluster is not None
    if (censored := as_censored(data, is_ordered, is_discrete)) is not None:
        columns, label = censored._columns(), CENSORED_LABEL
    else:
        column = _only_column(owner, data, row.arguments[0], options, read)
        columns, label = {row.arguments[0]: column}, column.label
    weights = read_weights(options.weights, data)
    policy, location = options.nan_policy, options.location
    checked = Data(
        columns, row, [*columns], weights, nan_policy=policy, selector=selector, location=location
    )
    return checked, label


def _only_column(
    owner: str, data: Any, variate: str, options: Options, read: ColumnReader
) -> ParsedColumn:
    """Return the observations: the data itself, or the only column that no option names."""
    if data is None:
        raise DataError(f"Fitting {owner} needs data.")
    name = getattr(data, "name", None)
    if (names := column_names(data)) is not None:
        named = [each for each in (options.weights, options.cluster) if isinstance(each, str)]
        names = [each for each in names if each not in named]
        if len(names) != 1 and variate not in names:
            raise DataError(
                f"{owner} is fitted to one column, but the data has {len(names)}: "
                f"{listing(names)}. Pass the one that you mean, as in data[name]."
            )
        name = variate if variate in names else names[0]
        data = column_of(data, name)
    column = read(data, f"Column {name!r}" if isinstance(name, str) and name else "The data")
    if column.values.ndim > 1:
        raise DataError(f"{owner} is fitted to one column, not to shape {column.values.shape}.")
    column.title = "the data"
    return column if column.values.ndim else column.flat()
