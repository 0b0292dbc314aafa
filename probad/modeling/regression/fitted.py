"""A regression that is bound to its data, which also gives its predictors for new data."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.backends.arguments import Argument, Column, Predictor, row_arrays
from probad.backends.design_matrix import linear_values, sparse_matrix
from probad.data.checked_rows import CheckedRows, Table
from probad.data.columns import ParsedColumn
from probad.data.containers import column_of, row_labels
from probad.data.design.design import Design
from probad.data.design.effects import EffectDesign, EffectRows
from probad.data.design.expressions import States, Variables
from probad.data.design.factors import Factor
from probad.data.design.reading import has_column, read_variables, table_columns
from probad.data.design.summaries import ColumnNames, NamedRows
from probad.data.location import HOST, Location
from probad.data.row_names import Columns
from probad.distributions._core.family import Family
from probad.distributions._core.vector_family import VectorFamily
from probad.errors import DataError
from probad.modeling.links import Link
from probad.modeling.regression.specification import Specification, coefficients_of

_IN_MEMORY = Location(needs_memory="its rows are needed in memory")
_ABOVE_ZERO = 1e-100  # a density's second derivatives could overflow at the least positive float


@dataclass(frozen=True, eq=False)
class RegressionState:
    """All that turns a table's columns into the arguments of a regression. It holds no rows."""

    specification: Specification
    names: ColumnNames
    designs: Mapping[str, Design]
    effects: Mapping[str, Mapping[str, EffectDesign]]  # by parameter, and by the latent's name
    links: Mapping[str, Link]
    response_states: States
    is_discrete: bool
    has_atom: bool  # whether the response is continuous, but for a point mass at 0

    def ends(self, variables: Variables) -> list[NDArray[Any]]:
        """Return the response, or the two ends of a censored one. A `@likelihood` has none."""
        if (response := self.specification.response) is None:
            return []
        return response.ends(variables, self.response_states, self._least_above)

    def _least_above(self, time: Array) -> Array:
        """Return the lower end, which is included, of the values that exceed a time."""
        if self.is_discrete:
            return np.floor(time) + 1
        return np.where(time == 0, _ABOVE_ZERO, time) if self.has_atom else time

    def parameters(self, variables: Variables) -> dict[str, Argument]:
        """Return the predictor or the column of each parameter that differs between rows.

        A predictor's last blocks are those of its effects, one for each group.
        """
        found: dict[str, Argument] = {n: Column(c) for n, c in self.columns(variables).items()}
        for name, design in self.designs.items():
            own = design.predictor(variables)
            effects = [each.rows(variables).block() for each in self.effects[name].values()]
            found[name] = Predictor([*own.blocks, *effects], own.offset) if effects else own
        return found

    def columns(self, variables: Variables) -> dict[str, Array]:
        """Return the values of each parameter that a column gives."""
        return {name: _floats(variables[c]) for name, c in self.specification.columns.items()}

    def all_designs(self) -> list[Design | EffectDesign]:
        effects = (each for own in self.effects.values() for each in own.values())
        return [*self.designs.values(), *effects]

    def response_columns(self, columns: Columns) -> list[NDArray[Any]]:
        return self.ends(self.names.variables(columns))

    def row_columns(self, columns: Columns) -> list[NDArray[Any]]:
        """Return the arrays of a row function: the ends, the time of entry, and the parameters'."""
        variables = self.names.variables(columns)
        ends = list(map(_floats, self.ends(variables)))  # so that one kernel serves every type
        if self.specification.entry is not None:
            entry = _floats(variables[self.specification.entry])
            ends = [np.maximum(ends[0], entry), ends[1], entry] if ends[1:] else [*ends, entry]
        return [*ends, *row_arrays(list(self.parameters(variables).values()))]


@dataclass(frozen=True, eq=False)
class RegressionRows:
    """The rows of a fit, or new ones, in memory. `params` below are those of a result.

    Attributes:
        checked: The `InMemoryRows` that these were taken from.
        index: The data's pandas index, or the rows' positions, less any rows that were omitted.
        variables: Each column that was read, as an array or a `Factor`.
        predictors, links: Those of each parameter that has a formula. A predictor has only the
            coefficients and the offset.
        columns: The values of each parameter that a column gives.
        response: Nothing for new rows or a `@likelihood`. Otherwise the values, or the two ends
            of censored values, with both included.
        entry: The points of left truncation, if the model and these rows have them.
        effects: For each of `predictors`, the part of each group, by the name of its effects.
        generated: The names of the coefficients, the effects and their parameters.
    """

    checked: Any
    index: Any
    variables: Variables
    predictors: Mapping[str, Predictor]
    links: Mapping[str, Link]
    columns: Mapping[str, Array]
    response: list[Array]
    entry: Array | None
    weights: Array | None
    effects: Mapping[str, Mapping[str, EffectRows]] = field(default_factory=dict)
    generated: Collection[str] = ()

    @classmethod
    def without_formulas(cls, rows: Any, response: Columns) -> Self:
        """Return the rows of a model that is not a regression."""
        ends = [_floats(np.asarray(each)) for each in response]
        return cls(rows, rows.index(), {}, {}, {}, {}, ends, None, None)

    def take(self, rows: Any) -> Self:
        """Select rows by a slice, a mask or their positions, and leave out the `variables`."""
        return replace(
            self,
            index=self.index[rows],
            variables={},
            predictors={name: p.mapped(lambda a: a[rows]) for name, p in self.predictors.items()},
            columns={name: values[rows] for name, values in self.columns.items()},
            response=[end[rows] for end in self.response],
            entry=None if self.entry is None else self.entry[rows],
            weights=None if self.weights is None else self.weights[rows],
            effects={
                name: {latent: each.take(rows) for latent, each in own.items()}
                for name, own in self.effects.items()
            },
        )

    def design(self, name: str) -> Any:
        """Return the derivative of a predictor in its coefficients, as a SciPy sparse array."""
        return sparse_matrix(self.predictors[name], len(self.index))

    def effect_design(self, name: str, latent: str) -> Any:
        """Return the same in the entries of one group's effects. An unseen level has none."""
        return sparse_matrix(Predictor([self.effects[name][latent].block()]), len(self.index))

    def linear(self, name: str, params: Mapping[str, Any]) -> Array:
        """Return a predictor in each row, with its offset, and its `effects` at seen levels."""
        count = len(self.index)
        total = linear_values(self.predictors[name], params[coefficients_of(name)], count)
        for latent, each in self.effects[name].items():
            total += linear_values(Predictor([each.block()]), np.ravel(params[latent]), count)
        return total

    def values(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return every parameter of the family or likelihood, in each row if it differs by row."""
        return {
            **{name: value for name, value in params.items() if name not in self.generated},
            **self.columns,
            **{name: link.inverse(self.linear(name, params)) for name, link in self.links.items()},
        }


@dataclass(frozen=True, eq=False)
class FittedRegression:
    """What a `Density` has as its `regression`.

    Attributes:
        family: None for a `@likelihood`.
        categories: Those of an ordinal response, by code, if it was categorical.
    """

    state: RegressionState
    data: NamedRows
    family: Family | VectorFamily | None
    categories: list[Any] | None = None

    def only(self, parameters: Collection[str] | None) -> Self:
        """Return it with the formulas and columns of some parameters alone, and with no entry."""
        if parameters is None:
            return self

        def kept(by_name: Mapping[str, Any]) -> dict[str, Any]:
            return {name: each for name, each in by_name.items() if name in parameters}

        state, own = self.state, self.state.specification
        own = replace(own, columns=kept(own.columns), entry=None)
        parts: Any = {name: kept(getattr(state, name)) for name in ("designs", "effects", "links")}
        return replace(self, state=replace(state, specification=own, **parts))

    def without_effects(self) -> Self:
        """Return it with every random effect at 0, so that new rows need none of their columns."""
        return replace(self, state=replace(self.state, effects={n: {} for n in self.state.effects}))

    def fitted_rows(self) -> RegressionRows:
        """Return the rows that were fitted. Call `Density.require_unchanged` first."""
        require_in_memory(self.data.rows)
        return self._rows(self.data, has_response=True)

    def covariates(self) -> dict[str, NDArray[Any]]:
        """Return the columns that the terms and keywords name, if the rows are in memory."""
        specification = self.state.specification
        used = {*specification.columns.values(), specification.entry}
        used.update(*(design.names() for design in self.state.all_designs()))
        return {
            name: np.array(c.levels)[c.codes] if isinstance(c, Factor) else np.asarray(c)
            for name, c in self.data.names.variables(self.data.rows.columns).items()
            if name in used
        }

    def new_rows(self, data: Any, also: Table | None = None, omit: bool = False) -> RegressionRows:
        """Check a new table and return its rows. The columns `also` end those of `checked`."""
        state, entry = self.state, self.state.specification.entry
        data, known = HOST.wrap_data(data), list(state.specification.columns.values())
        known += [entry] if entry is not None and has_column(data, entry) else []
        in_terms = itertools.chain(*(design.names() for design in state.all_designs()))
        names = [*(name for name in in_terms if name in state.names.levels), *known]
        factors = {name: levels for name, levels in state.names.levels.items() if levels}
        numbered = [name for name, levels in factors.items() if not isinstance(levels[0], str)]
        for name in state.specification.grouping_columns():
            if name in names and not has_column(data, name):
                raise DataError(
                    f"The new data has no column {name!r}, which the random effects need. To "
                    "predict without them, pass latent=False."
                )
        table = read_variables(data, names, _IN_MEMORY, factors, numbered)
        levels = {name: column.levels for name, column in table.items()}
        rows = NamedRows(checked_new_rows(data, table, also or {}, omit), ColumnNames(levels))
        require_numbers(rows, known)
        for design in state.all_designs():
            design.require_suitable(rows)
        return self._rows(rows, has_response=False)

    def _rows(self, data: NamedRows, has_response: bool) -> RegressionRows:
        rows: Any = data.rows
        variables = {
            name: each if isinstance(each, Factor) else np.asarray(each)  # it may be on a GPU
            for name, each in data.names.variables(rows.columns).items()
        }
        state, specification = self.state, self.state.specification
        entry = None if specification.entry is None else variables.get(specification.entry)
        return RegressionRows(
            rows,
            rows.index(),
            variables,
            {name: design.predictor(variables) for name, design in state.designs.items()},
            state.links,
            state.columns(variables),
            list(map(_floats, state.ends(variables))) if has_response else [],
            None if entry is None else _floats(entry),
            None if rows.weights is None else np.asarray(rows.weights),
            {
                name: {latent: each.rows(variables) for latent, each in own.items()}
                for name, own in state.effects.items()
            },
            {each for name in specification.terms for each in specification.generated(name)},
        )


def require_in_memory(fitted: CheckedRows) -> None:
    if not fitted.is_in_memory:
        raise DataError(
            "The fitted data is a Dask collection, and probad never gathers one. Pass predict or "
            "simulate rows that are in memory. For residuals, fit to the collection's .compute()."
        )


def checked_new_rows(data: Any, table: Table, also: Table, omit: bool) -> CheckedRows:
    """Check two sets of columns of new data together. Without any, only its rows are counted."""
    columns = {repr(name): column for name, column in table.items()}
    columns |= {repr(name) + " as an argument" * (name in table): c for name, c in also.items()}
    return _IN_MEMORY.check_rows(columns or {"": _no_values(data)}, omit, None)


def require_numbers(data: NamedRows, names: Iterable[str]) -> None:
    """Raise unless each of some columns has one number in each row."""
    variables = data.names.variables(data.rows.columns)
    for name in names:
        if isinstance(variables[name], Factor) or variables[name].ndim != 1:
            raise DataError(f"Column {name!r} must hold one number in each row.")


def _floats(values: Any) -> Array:
    return values.astype(np.float64, copy=False)


def _no_values(data: Any) -> ParsedColumn:
    """Return a column of zeros with the rows of a table, for a model that reads none of its own."""
    names = table_columns(data)
    rows = column_of(data, names[0]) if names else data
    if isinstance(rows, ParsedColumn):
        _IN_MEMORY.require_usable(rows.labelled("The data"))
    return ParsedColumn("", np.zeros(len(rows)), index=row_labels(rows))
