"""The table of `FitResult.predict`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from probad._typing import Array
from probad.backends.arguments import Column, Constant
from probad.data.names import listing
from probad.errors import DataError, ProbadError
from probad.inference.intervals.options import normal_quantile
from probad.inference.marginal.joint_estimate import JointEstimate
from probad.inference.prediction.delta_method import DeltaMethod
from probad.inference.prediction.effects import (
    for_prediction,
    level_axes,
    random_arrays,
    with_spare_level,
)
from probad.inference.prediction.quantities import (
    IDENTITY,
    ParameterValue,
    Params,
    Quantity,
    RowFunction,
    quantity_for,
)
from probad.inference.prediction.rows import ModelRows, model_rows
from probad.modeling.density import Density
from probad.modeling.links import Link
from probad.modeling.options import read_flag

if TYPE_CHECKING:
    import pandas as pd

# Beyond these, a probability has too few digits left to give another link's value.
_SATURATED = 1e-290, 1 - 1e-10


def predict(
    density: Density,
    joint: JointEstimate,
    data: Any,
    what: Any,
    level: float,
    link: str | None,
    latent: bool,
) -> "pd.DataFrame":
    """Return the table of `FitResult.predict`."""
    import pandas as pd

    z, latent = normal_quantile(level), read_flag("latent", latent)
    if density.nobs is None:
        raise ProbadError(
            f"{density.name} has no rows to predict. derived() gives any function of its "
            "parameters, with an interval."
        )
    if isinstance(data, str) or callable(data):
        raise TypeError(
            "predict takes the data first. For the fitted rows, write predict(what=...)."
        )
    quantity = quantity_for(density, what)
    rows = model_rows(density, data, replace(quantity.needs, latent=latent), omit=True)
    extended = _axes_with_new_levels(density, quantity, rows)
    if extended:
        rows = replace(rows, model=with_spare_level(rows.model, extended))
    estimate = for_prediction(joint, density, extended, latent)
    params = estimate.layout.values(estimate.theta)
    if isinstance(quantity, RowFunction):
        _require_no_use_of_all_levels(quantity, rows, params, extended)
    scale = _Scale(*quantity.range(rows, params), link)
    if linked := quantity.as_predictor(rows, params):
        name, own, factor = linked
        unlinked = replace(rows, model=replace(rows.model, links={name: IDENTITY}))
        method = DeltaMethod(estimate, ParameterValue(density, name), unlinked)
        eta, eta_errors = method.values_and_errors()
        values, errors = factor * own.inverse(eta), factor * own.derivative(eta) * eta_errors
        exact = [factor * own.inverse(eta + side * z * eta_errors) for side in (-1, 1)]
        is_exact = (scale.link.name == own.name) | (scale.is_saturated(values) & (own != IDENTITY))
        ends = np.where(is_exact, exact, scale.interval(values, errors, z))
    else:
        values, errors = DeltaMethod(estimate, quantity, rows).values_and_errors()
        ends = scale.interval(values, errors, z)
    if link is not None and (is_outside := scale.is_outside(values)).any():
        row = int(is_outside.argmax())
        raise ValueError(
            f"{quantity.name} is {values[row]:.6g} in {rows.model.checked.name(row)}, which is "
            f"outside the range of link={link!r}."
        )
    table = rows.spread(np.column_stack([values, errors, *ends]))
    columns = ["estimate", "stderr", "lower", "upper"]
    return pd.DataFrame(table, rows.index.copy(), columns, copy=False)


def _axes_with_new_levels(
    density: Density, quantity: Quantity, rows: ModelRows
) -> dict[str, list[int]]:
    """Return the axes of each latent for which some row has a level that the fit did not see."""
    effects = (each for own in rows.model.effects.values() for each in own.items())
    found = {name: [0] for name, each in effects if each.unseen}
    taken = [name for name in quantity.needs.parameters or () if name in random_arrays(density)]
    for column, given in rows.arguments.items():
        if not (taken and (levels := density.data.levels.get(column))):
            continue
        codes = given.values if isinstance(given, Column) else getattr(given, "value", 0)
        if type(given) in (Column, Constant) and np.max(codes, initial=0) == len(levels.values):
            for name in taken:
                if axes := level_axes(density.layout, name, column):
                    found[name] = [*found.get(name, ()), *axes]
    return found


def _require_no_use_of_all_levels(
    function: RowFunction, rows: ModelRows, params: Params, extended: Mapping[str, list[int]]
) -> None:
    """Raise if adding a level changes a function in rows that do not have it, as a sum would."""
    if not (names := [name for name in function.needs.parameters or () if name in extended]):
        return
    longer = dict(params)
    for name in names:
        widths = [(0, int(axis in extended[name])) for axis in range(np.ndim(params[name]))]
        longer[name] = np.pad(params[name], widths, constant_values=math.nan)
    before, after = (function.values(rows, each) for each in (params, longer))
    if not np.array_equal(before, after, equal_nan=True):
        raise DataError(
            f"{function.name} depends on all the levels of {listing(names)} together, so it has no "
            "value for one that the fit did not see. Give it rows with levels of the fit."
        )


class _Scale:
    """A link for a range that may differ by row, which is moved to start at 0 or end at 0."""

    def __init__(self, lower: Any, upper: Any, name: str | None) -> None:
        has_lower, has_upper = (not np.isinf(end).any() for end in (lower, upper))
        ends = 0.0 if has_lower else -math.inf, float(has_lower) if has_upper else math.inf
        self.link = Link.for_range(*ends) if name is None else Link.named(name, *ends)
        self._origin: Any = 0.0
        self._width: Any = 1.0
        if self.link != IDENTITY and (has_lower or has_upper):
            self._origin = lower if has_lower else upper
            self._width = (
                np.where(upper > lower, upper - lower, 1.0) if all((has_lower, has_upper)) else 1.0
            )

    @np.errstate(all="ignore")
    def interval(self, values: Array, errors: Array, z: float) -> Array:
        ends = self.link.wald_interval(self._standard(values), errors / self._width, z)
        return np.where(errors == 0, values, self._origin + self._width * np.array(ends))

    def is_outside(self, values: Array) -> Any:
        standard = self._standard(values)
        return (standard < self.link.lower) | (standard > self.link.upper)

    def is_saturated(self, values: Array) -> Any:
        standard = self._standard(values)
        is_near = (standard < _SATURATED[0]) | (standard > _SATURATED[1])
        return is_near & ~self.is_outside(values) & (self.link.upper == 1)

    def _standard(self, values: Array) -> Array:
        return (values - self._origin) / self._width
