"""The description of a regression on a family of scalar distributions."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from probad._typing import Array
from probad.backends.arguments import Argument, Constant, Variable
from probad.data.design.expressions import Variables
from probad.data.row_names import Mask
from probad.data.sample import extreme_rows
from probad.distributions._core.family import Family
from probad.distributions._core.parameters import FamilyParameter
from probad.errors import DataError
from probad.modeling.descriptions.base import Declarations
from probad.modeling.descriptions.family import FamilyDescription, FamilyKernel
from probad.modeling.descriptions.observations import Observations, generic_points
from probad.modeling.layout import Layout
from probad.modeling.options import Options
from probad.modeling.regression.description import ENTRY, RegressionData, RegressionDescription
from probad.modeling.regression.fitted import RegressionState
from probad.modeling.regression.rows import LateEntry, inverse_of, with_twin
from probad.modeling.regression.specification import Specification, coefficients_of
from probad.modeling.regression.starts import SampledPredictor
from probad.modeling.terms import FunctionSource, Term


class FamilyRegression(RegressionDescription):
    """A family whose response may be censored or left-truncated."""

    def __init__(self, name: str, family: Family, specification: Specification) -> None:
        self._family, self._marginal = family, FamilyDescription(family)
        super().__init__(name, self._marginal.declared, specification)

    def with_defaults(self, options: Options) -> Options:
        options, specification = super().with_defaults(options), self._specification
        for name in (p.name for p in self._family._definition.parameters if p.is_integer):
            if name not in {*options.fixed, *specification.columns}:
                raise ValueError(
                    f"{self.name} cannot fit the whole number {name}. Give regression its column, "
                    f'as in {name}="trials", or its value.'
                )
        # The family must see that a column gives a value, and that a formula frees a parameter.
        known = dict.fromkeys(specification.columns) | dict(options.fixed)
        own = replace(options, fixed=known, free=(*options.free, *specification.terms))
        fixed = self._marginal.with_defaults(own).fixed
        return replace(
            options, fixed={k: fixed[k] for k in fixed if k not in specification.columns}
        )

    def read(self, data: Any, options: Options) -> tuple[RegressionData, Declarations]:
        response = self._specification.response
        assert response is not None
        found = self._read(data, options, self._family, response.read_ends(data))
        alone = found.raw.with_columns(
            found.responses, found.fitted.state.response_columns, extreme_rows
        )
        found.observed = Observations(self._family, alone, response.label)
        self._require_valid_columns(found)
        return found, self._declarations(found, options)

    def starts(self, data: RegressionData, layout: Layout, options: Options) -> list[Layout]:
        marginal = self._marginal_layout(data, layout)
        self._marginal.require_possible(data.observed, marginal)
        if self._specification.columns:
            self._require_in_own_support(data, marginal)
            marginal = self._with_typical_columns(data, marginal)
        slopes, sample = {}, None
        if self._has_plain_location(data, options) and (found := _explained(data, self._family)):
            slopes["loc"], sample = found[0], found[1:]
        sample = sample or data.observed.representative_values(marginal)
        starts = self._marginal.estimated_starts(sample, marginal, options)
        deviations = _deviations_of_locations(data, *sample)
        return [self._from_marginal(data, layout, s, options, slopes, deviations) for s in starts]

    def has_many_peaks(self, layout: Layout, options: Options) -> bool | None:
        free = [*layout.positions, *self._specification.terms]
        return self._marginal.peaks_with(free, options)

    def terms(self, data: RegressionData, layout: Layout) -> list[Term]:
        family, links = self._family, data.fitted.state.links
        inverses = {name: inverse_of(link) for name, link in links.items()}
        if (last := family._definition.parameters[-1].name) in links:
            family, inverses[last] = with_twin(family, links[last])
        at = ("x",) if len(data.responses) == 1 else ("lower", "upper")
        function: FunctionSource = FamilyKernel(family, data.observed.kernel, at)
        leading = data.responses
        if self._specification.entry is not None:
            beyond = FamilyKernel(family, "right_censored", ("lower", "upper"))
            function, leading = LateEntry(function, beyond, len(at)), [*leading, ENTRY]
        arguments: dict[Any, Argument] = {name: data.checked.arguments[name] for name in leading}
        for position, entry in enumerate(self._family._definition.entries):
            if isinstance(entry, float):
                arguments[position] = Constant(entry)
            elif entry.name in data.parameters:
                arguments[entry.name] = data.parameters[entry.name]
            else:
                p = layout.parameters[entry.name]
                for k, value in enumerate(p.value.flat):
                    arguments[p.name, k] = Constant(float(value)) if p.is_fixed else Variable()
        return [self._row_term(data, layout, function, arguments, inverses)]

    def _has_plain_location(self, data: RegressionData, options: Options) -> bool:
        """Tell whether a predictor that the user left alone shifts a family with no lower end."""
        definition, link = self._family._definition, data.fitted.state.links.get("loc")
        is_end = "loc" in definition.default_fixed or "loc" in definition.must_specify
        is_named = coefficients_of("loc") in {*options.start, *options.fixed, *options.with_entries}
        is_special = is_end or definition.is_circular or definition.formulas.has_atom
        return link is not None and link.name == "identity" and not (is_special or is_named)

    def _require_valid_columns(self, data: RegressionData) -> None:
        """Check the columns that give parameters, and that no row ends before it enters."""
        specification, rows = self._specification, data.fitted.data
        for p in self._family._definition.parameters:
            column = specification.columns.get(p.name)
            if column and (bad := rows.find(functools.partial(_is_invalid, p, column), column)):
                kind = "a whole number in" if p.is_integer else "within"
                raise DataError(
                    f"Column {column!r} is {bad.values[0]} {bad.where()}, but it gives "
                    f"the {p.name} of {self._family.name}, which must be {kind} "
                    f"({p.lower:g}, {p.upper:g})."
                )
        is_early = functools.partial(_ends_before_entry, data.fitted.state)
        if specification.entry is not None and (bad := rows.find(is_early, specification.entry)):
            raise DataError(
                f"The response comes before the entry {bad.where()}, where {specification.entry} "
                f"is {bad.values[0]}. Measure both from the same origin."
            )

    def _require_in_own_support(self, data: RegressionData, marginal: Layout) -> None:
        """Check the ends of the support that a column sets, such as a number of trials."""
        test = functools.partial(
            _is_outside, data.fitted.state, self._family, generic_points(marginal)
        )
        columns = self._specification.columns.values()
        if bad := data.fitted.data.find(test, *columns):
            given = " and ".join(map("{} is {}".format, columns, bad.values))
            raise DataError(
                f"{data.observed.label} is outside the support of {self._family.name} "
                f"{bad.where()}, where {given}. Drop or correct such rows."
            )

    def _with_typical_columns(self, data: RegressionData, marginal: Layout) -> Layout:
        """Fix each parameter that a column gives at the column's mean."""
        found = dict(marginal.parameters)
        for p in self._family._definition.parameters:
            if p.name in self._specification.columns:
                column: Any = data.parameters[p.name]
                mean = np.average(np.asarray(column.values), weights=data.checked.weights)
                value = np.array(np.ceil(mean) if p.is_integer else mean)
                found[p.name] = replace(found[p.name], value=value, is_fixed=True)
        return Layout(list(found.values()))


def _explained(data: RegressionData, family: Family) -> tuple[Array, Array, Array] | None:
    """Fit the location on its own, to the middle or the finite end of a censored value."""
    has_kink = any(p.has_kink and p.name == "loc" for p in family._definition.parameters)
    sample = SampledPredictor.of(data.predictor("loc"), data.checked)
    columns: Any = [data.checked.arguments[name] for name in data.responses]
    lower, upper = (np.asarray(columns[k].values)[sample.rows] for k in (0, -1))
    lower, upper = np.where(np.isinf(lower), upper, lower), np.where(np.isinf(upper), lower, upper)
    with np.errstate(invalid="ignore"):  # a row may be open at both ends
        return sample.explain(lower / 2 + upper / 2, is_median=has_kink)


def _deviations_of_locations(data: RegressionData, values: Any, weights: Any) -> dict[str, float]:
    """Return a part of some responses' spread, for each predictor with effects in their units."""
    state = data.fitted.state
    names = [
        name
        for name, link in state.links.items()
        if state.effects[name] and link.name == "identity" and name.partition("_")[0] == "loc"
    ]
    if not names:
        return {}
    values = np.asarray(values, dtype=float)[
        slice(None) if weights is None else np.asarray(weights) > 0
    ]
    distances = np.abs(values - np.median(values))
    return dict.fromkeys(names, float(np.median(distances) or distances.mean()))


def _is_invalid(parameter: FamilyParameter, column: str, variables: Variables) -> Mask:
    values, (lowest, highest) = np.asarray(variables[column], dtype=float), parameter.extremes
    return (values < lowest) | (values > highest) | (parameter.is_integer & (values % 1 != 0))


def _ends_before_entry(state: RegressionState, variables: Variables) -> Mask:
    specification, ends = state.specification, list(map(np.asarray, state.ends(variables)))
    assert specification.entry is not None and specification.response is not None
    entry = np.asarray(variables[specification.entry])
    if specification.response.kind != "censored":
        return ends[0] < entry
    return (ends[1] < entry) | ((ends[1] == entry) & (ends[0] < entry) & (not state.is_discrete))


def _is_outside(
    state: RegressionState, family: Family, points: list[dict[str, Any]], variables: Variables
) -> Mask:
    """Mark the rows beyond an end of the support that is the same at two generic points."""
    known = {name: np.asarray(variables[c]) for name, c in state.specification.columns.items()}
    (low, high), (other_low, other_high) = (family.support(**each | known) for each in points)
    ends = list(map(np.asarray, state.ends(variables)))
    return ((low == other_low) & (ends[-1] < low)) | ((high == other_high) & (ends[0] > high))
