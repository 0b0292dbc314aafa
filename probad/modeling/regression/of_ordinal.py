"""The description of a regression on `ordered_logit`, whose cuts take the place of an intercept."""

from dataclasses import replace
from typing import Any

from probad.data.columns import ParsedColumn
from probad.data.containers import unpack
from probad.data.design.reading import find_column, holds_labels
from probad.data.ordinal import read_ordinal
from probad.data.sample import category_rows
from probad.distributions._ordered_logit import ordered_logit
from probad.errors import DataError
from probad.modeling.descriptions.base import Declarations
from probad.modeling.descriptions.ordered_logit import ROW, count_cuts, start_of_cuts
from probad.modeling.layout import Layout
from probad.modeling.options import Options
from probad.modeling.parameters import ordered, real
from probad.modeling.regression.description import RegressionData, RegressionDescription, in_theta
from probad.modeling.regression.effects import TYPICAL_SD
from probad.modeling.regression.rows import inverse_of
from probad.modeling.regression.specification import Specification, coefficients_of
from probad.modeling.regression.starts import SampledPredictor
from probad.modeling.terms import BoundFunction, Term

DECLARED = {"eta": real(), "cuts": ordered(1)}  # the data gives the number of cuts


class OrdinalRegression(RegressionDescription):
    """An ordinal response: codes from 0, or an ordered categorical."""

    _drops_intercept = True

    def __init__(self, name: str, specification: Specification) -> None:
        super().__init__(name, DECLARED, specification)

    def read(self, data: Any, options: Options) -> tuple[RegressionData, Declarations]:
        response = self._specification.response
        assert response is not None
        parsed, categories = {}, None
        if response.parts[0].is_name:
            given = find_column(data, response.text)
            if holds_labels(given) and (
                isinstance(given, ParsedColumn) or not unpack(given).is_categorical
            ):
                raise DataError(
                    f"{response.label} must be an ordered categorical in memory, as from "
                    "pd.Categorical(values, categories, ordered=True), or codes from 0."
                )
            parsed[response.text], categories = read_ordinal(given, response.label)
        found = self._read(data, options, ordered_logit, parsed)
        found.fitted = replace(found.fitted, categories=categories)
        compute = found.fitted.state.response_columns
        found.observed = found.raw.with_columns(found.responses, compute, category_rows)
        cuts = ordered(count_cuts(found.observed, response.label, categories, options))
        found.declared = {**DECLARED, "cuts": cuts}
        return found, self._declarations(found, options)

    def starts(self, data: RegressionData, layout: Layout, options: Options) -> list[Layout]:
        slopes, cuts = layout.parameters[coefficients_of("eta")], layout.parameters["cuts"]
        if not (cuts.is_fixed or "cuts" in options.start):
            codes, weights = data.observed.rows.columns[0], data.observed.weights
            centre = SampledPredictor.of(data.predictor("eta"), data.checked).centre(slopes.value)
            cuts = replace(cuts, value=centre + start_of_cuts(codes, weights, cuts.value.size))
        found = layout.parameters | {slopes.name: in_theta(slopes), "cuts": cuts}
        found |= self._start_of_effects(data, "eta", layout, options, TYPICAL_SD)
        return [Layout(list(found.values()))]

    def terms(self, data: RegressionData, layout: Layout) -> list[Term]:
        arguments = {name: data.checked.arguments[name] for name in data.responses}
        others = {"eta": data.parameters["eta"], "cuts": layout.parameters["cuts"].argument()}
        inverses = {"eta": inverse_of(data.fitted.state.links["eta"])}
        return [
            self._row_term(data, layout, BoundFunction.of(ROW), {**arguments, **others}, inverses)
        ]
