"""The rows that a fit predicts: its own, or those of new data."""

from collections.abc import Collection, Mapping, Sized
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from probad._typing import Array, Mask
from probad.backends.arguments import Argument, Column, Constant, map_row_arrays
from probad.data.arguments import constant_value, read_item
from probad.data.columns import ParsedColumn
from probad.data.containers import column_names, column_of
from probad.data.dask.columns import holds_dask
from probad.data.design.factors import Factor
from probad.data.design.reading import has_column, holds_labels
from probad.data.groups.ragged import ParsedRagged
from probad.data.labels import AxisLabels
from probad.data.location import HOST
from probad.data.names import listing, suggestion
from probad.data.row_names import RowNames
from probad.distributions._core.family import Family
from probad.distributions._core.vector_family import VectorFamily
from probad.errors import DataError, ProbadError
from probad.inference.prediction.effects import why_no_new_level
from probad.modeling.density import Density
from probad.modeling.regression.fitted import (
    FittedRegression,
    RegressionRows,
    checked_new_rows,
    require_in_memory,
)


@dataclass(frozen=True)
class Needs:
    """What has to be known of each row.

    Attributes:
        parameters: The model's parameters that are used. None for all, with any points of entry.
        columns: Other columns, each with whether it is required.
        latent: Whether the rows have their levels' effects. If not, they need no grouping column.
    """

    parameters: Collection[str] | None = None
    columns: Mapping[str, bool] = field(default_factory=dict)
    latent: bool = True


@dataclass(frozen=True, eq=False)
class ModelRows:
    """Complete rows in memory. A fit without formulas has the same parameters in all of them.

    Attributes:
        arguments: The columns of `Needs` that were found, as a row function takes them.
        index, is_complete: The labels of all the data's rows, and the mask of these among them.
    """

    model: RegressionRows
    arguments: Mapping[str, Argument]
    index: Any
    is_complete: Mask | None = None

    def __len__(self) -> int:
        return len(self.model.index)

    def __getitem__(self, rows: Any) -> Self:
        """Select rows, by a slice or by their positions."""
        model, arguments = self.model.take(rows), list(self.arguments.values())
        taken = zip(self.arguments, map_row_arrays(arguments, lambda a: a[rows]), strict=True)
        return type(self)(model, dict(taken), model.index)

    def spread(self, values: Array) -> Array:
        """Return a row of `values` for each label of `index`, with NaN for an incomplete one."""
        if self.is_complete is None:
            return values
        table = np.full((len(self.index), *values.shape[1:]), np.nan)
        table[self.is_complete] = values
        return table


def family_of(density: Density) -> Family | VectorFamily | None:
    return density.regression.family if density.regression else density.family


def require_family(density: Density, what: str, remedy: str) -> Family | VectorFamily:
    """Return the family of the response, which a function of the user's does not have."""
    if (family := family_of(density)) is None:
        raise ProbadError(
            f"{density.name} has no {what}: probad has only its log-density, and does not know "
            f"which column is the response. {remedy}"
        )
    return family


def model_rows(density: Density, data: Any, needs: Needs, omit: bool = False) -> ModelRows:
    """Return the rows of new data, or the fitted ones for None. `omit` allows missing values."""
    return _fitted_rows(density, needs) if data is None else _new_rows(density, data, needs, omit)


def _needed_part(regression: FittedRegression, needs: Needs) -> FittedRegression:
    part = regression.only(needs.parameters)
    return part if needs.latent else part.without_effects()


def _fitted_rows(density: Density, needs: Needs) -> ModelRows:
    data = density.data
    require_in_memory(data.rows)
    density.require_unchanged()
    if density.regression:
        model = _needed_part(density.regression, needs).fitted_rows()
    else:
        response = data.rows.columns if density.family else []
        model = RegressionRows.without_formulas(data.rows, response)
    known: dict[str, Any] = {
        name: each if isinstance(each, Factor) else Column(each)
        for name, each in model.variables.items()
    }
    known |= {name: data.arguments[name] for name in data.given_names}
    for name, is_required in needs.columns.items():
        if isinstance(known.get(name), Factor):
            raise _holds_labels(name)
        if is_required and name not in known:
            raise _unknown(density, name, "the columns that the fit kept", known, True)
    found = {name: known[name] for name in needs.columns if name in known}
    on_host = map_row_arrays(list(found.values()), np.asarray)
    return ModelRows(model, dict(zip(found, on_host, strict=True)), model.index)


def _new_rows(density: Density, data: Any, needs: Needs, omit: bool) -> ModelRows:
    if isinstance(data, dict):
        data = _with_scalars_repeated(density, data, needs)
    data = HOST.wrap_data(data)
    if column_names(data) is None and not density.regression:  # one column, as `fit` takes it
        data = {next(iter(needs.columns), "data"): data}
    items = {n: item for n in needs.columns if (item := _read(density, data, n, needs)) is not None}
    columns = {name: item for name, item in items.items() if isinstance(item, ParsedColumn)}
    if density.regression:
        model = _needed_part(density.regression, needs).new_rows(data, columns, omit)
    else:
        model = RegressionRows.without_formulas(checked_new_rows(data, {}, columns, omit), [])
    own = zip(columns.items(), model.checked.columns[-len(columns) :], strict=False)
    arguments: dict[str, Any] = items | {name: each.argument(kept) for (name, each), kept in own}
    return ModelRows(model, arguments, *model.checked.with_omitted())


def _with_scalars_repeated(density: Density, data: dict[Any, Any], needs: Needs) -> dict[Any, Any]:
    """Repeat each single value that stands for a column of the fit, as a DataFrame would."""
    from pandas.api.types import is_scalar

    arguments = density.data.arguments
    columns = {name for name, each in arguments.items() if isinstance(each, Column)}
    columns.update(density.regression.state.names.levels if density.regression else ())
    if not (scalars := [name for name in data if name in columns and is_scalar(data[name])]):
        return data
    lengths = (
        len(data[name])
        for name in sorted(data, key=lambda name: not (name in columns or name in needs.columns))
        if isinstance(data[name], Sized) and not isinstance(arguments.get(name), Constant)
        if not (is_scalar(data[name]) or holds_dask(data[name]))
        if getattr(data[name], "shape", None) != ()
    )
    count = next(lengths, 1)
    return data | {name: np.full(count, data[name]) for name in scalars}


def _read(density: Density, data: Any, name: str, needs: Needs) -> ParsedColumn | Constant | None:
    """Read an item of new data as the fit did. A constant of the fit need not be given again.

    Where only latents have a column's levels, an unseen one gets the code after the last.
    """
    fitted, levels = density.data, density.data.levels.get(name)
    refusal = None
    if name in density.grouping_columns():
        refusal = why_no_new_level(density, needs.parameters or (), name, needs.latent)
    if not has_column(data, name):
        if name in fitted.given_names and isinstance(old := fitted.arguments[name], Constant):
            return old
        if levels and refusal == "" and not needs.latent:
            return Constant(len(levels.values))
        if needs.columns[name]:
            raise _unknown(density, name, "the data's columns", column_names(data) or (), False)
        return None
    given = column_of(data, name)
    if levels is None and name not in fitted.given_names and holds_labels(given):
        raise _holds_labels(name)
    item, is_column = read_item(given, name, omit=False, has_levels=levels is not None)
    item.require_in_memory(item.label, "its rows are needed in memory")
    item = item if levels is None else _with_fitted_codes(item, levels, refusal)
    return item if is_column else Constant(constant_value(item, name))


def _with_fitted_codes(
    column: ParsedColumn, fitted: AxisLabels, refusal: str | None
) -> ParsedColumn:
    """Recode a column. `refusal` is "" to allow unseen levels, or else may say why not."""
    levels, own = tuple(fitted.values), column.levels or ()
    if own == levels:
        return column
    if isinstance(column, ParsedRagged):
        raise DataError(f"{column.label} is ragged, so it must have just the levels of the fit.")
    positions = Factor(column.values, own).positions_in(levels)
    if (positions < 0).any() and refusal == "":
        if any(isinstance(each, str) for each in own) != any(isinstance(n, str) for n in levels):
            raise DataError(  # or else every level would pass for new
                f"{column.label} had labels such as {levels[0]!r} in the fit, but has {own[0]!r}. "
                "Text never equals a number."
            )
        positions[positions < 0] = len(levels)
    elif (positions < 0).any():
        first = int(positions.argmin())
        has_it = (column.values == first) & (True if column.null is None else ~column.null)
        problem = f"{column.label} has the unknown level {own[first]!r}"
        remedy = f"Its levels are {listing(map(repr, levels))}. {refusal or ''}".rstrip()
        RowNames(column.index).reject(has_it, np.asarray, problem, remedy)
    return replace(column, values=np.append(positions, 0)[column.values], levels=levels)


def _holds_labels(name: str) -> DataError:
    return DataError(
        f"The function takes {name!r}, which holds text or categories. Pass data with a column of "
        f"numbers in its place, such as data[{name!r}] == level."
    )


def _unknown(
    density: Density, name: str, what: str, columns: Collection[Any], is_fitted: bool
) -> DataError:
    names = parameter_names(density)
    return DataError(
        f"The function's argument {name!r} is not among the parameters ({listing(names)}) or "
        f"{what} ({listing(columns)}).{suggestion(name, [*names, *columns])}"
        + " For another column, pass the data to predict."
        * is_fitted
    )


def parameter_names(density: Density) -> list[str]:
    """Return the parameters of the family or likelihood, and then any coefficients."""
    own = density.regression.state.specification if density.regression else None
    return [*([*own.terms, *own.columns] if own else ()), *density.layout.parameters]
