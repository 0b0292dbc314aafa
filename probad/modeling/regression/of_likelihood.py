"""The description of a regression on a user's `@likelihood`, which reads its own columns."""

from typing import Any

from probad.backends.arguments import Argument
from probad.data.checked_rows import Table
from probad.data.dataset import Data
from probad.modeling.descriptions.base import Declarations
from probad.modeling.descriptions.function import FunctionDescription
from probad.modeling.descriptions.narrow_arrays import flatten_columns
from probad.modeling.layout import Layout
from probad.modeling.options import Options
from probad.modeling.regression.description import RegressionData, RegressionDescription
from probad.modeling.regression.rows import inverse_of
from probad.modeling.regression.specification import Specification
from probad.modeling.terms import BoundFunction, Term


class LikelihoodRegression(RegressionDescription):
    """A function of one row, some of whose scalar parameters follow formulas or columns."""

    def __init__(
        self, name: str, function: FunctionDescription, specification: Specification
    ) -> None:
        self._function = function
        self._own_columns = [n for n in function.row.arguments if n not in function.declared]
        super().__init__(
            name, {n: function.declared[n] for n in function.parameter_names}, specification
        )

    def read(self, data: Any, options: Options) -> tuple[RegressionData, Declarations]:
        found = self._read(data, options, None, {})
        return found, self._declarations(found, options)

    def _read_raw(self, data: Any, options: Options, table: Table) -> tuple[Data, Declarations]:
        return self._function.read(data, options, table)

    def starts(self, data: RegressionData, layout: Layout, options: Options) -> list[Layout]:
        return [self._from_marginal(data, layout, self._marginal_layout(data, layout), options)]

    def has_many_peaks(self, layout: Layout, options: Options) -> bool | None:
        return self._function.has_many_peaks(layout, options)

    def terms(self, data: RegressionData, layout: Layout) -> list[Term]:
        row = self._function.row
        flatten_columns(data.checked, row, self._marginal_layout(data, layout))
        arguments: dict[str, Argument] = {}
        for name in row.arguments:
            if name in data.parameters:
                arguments[name] = data.parameters[name]
            elif name in layout.parameters:
                arguments[name] = layout.parameters[name].argument()
            else:
                arguments[name] = data.checked.arguments[name]
        function = BoundFunction.of(row, data.checked.given_names)
        links = data.fitted.state.links
        # Unlike a family, a user's function may give a finite value outside the declared range.
        checked = [n for n, link in links.items() if (link.lower, link.upper) != data.range_of(n)]
        inverses = {
            name: link.inverse_function if name in checked else inverse_of(link)
            for name, link in links.items()
        }
        rows = self._row_term(data, layout, function, arguments, inverses, checked)
        return [rows, *self._function.once_terms(data.checked, layout)]
