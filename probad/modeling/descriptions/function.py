"""The description of a model that the user wrote as a function."""

from typing import Any, Self

import numpy as np

from probad.data.censored import as_censored
from probad.data.dataset import Data
from probad.data.names import listing, require_known, suggestion
from probad.data.signature import Signature
from probad.engine.fingerprint import fingerprint
from probad.errors import DataError
from probad.modeling.descriptions.base import Declarations, ModelDescription
from probad.modeling.descriptions.narrow_arrays import flatten_columns
from probad.modeling.layout import Layout
from probad.modeling.options import Options
from probad.modeling.parameters import Parameter
from probad.modeling.terms import Term, TermRole, function_term

# Functions and families whose use often gives a likelihood several peaks.
_MULTIMODAL_NAMES = frozenset(["sin", "cos", "sinc", "vonmises", "cauchy"])


class FunctionDescription(ModelDescription[Data]):
    """A log-density function with declared parameters. Its other arguments are data."""

    def __init__(
        self,
        row: Signature,
        declared: Declarations,
        options: Options,
        once: Signature | None = None,
        has_rows: bool = True,
    ) -> None:
        once_names = once.arguments if once else ()
        names = dict.fromkeys(row.arguments + once_names + options.prior.names)
        for name in declared:
            if name not in names:
                raise ValueError(
                    f"The parameter {name!r} is declared, but is not among the arguments of "
                    f"{row.name}: {listing(row.arguments)}.{suggestion(name, names)}"
                )
        if once is not None:
            require_known("once", once.required, declared, f"the parameters of {row.name}")
        self.name, self._has_rows = row.name, has_rows
        self.parameter_names = [name for name in names if name in declared]
        self._row, self._once, self._declared = row, once, declared

    @classmethod
    def undeclared(cls, row: Signature, options: Options) -> Self:
        """Describe a plain function, whose parameters are the keys of `start` and `fixed`."""
        if not (given := {**options.start, **options.fixed}):
            raise ValueError(
                f"Say which arguments of {row.name}({listing(row.arguments)}) are parameters: "
                "pass start={name: value, ...}, or declare them with @probad.likelihood."
            )
        known = dict.fromkeys(row.arguments + options.prior.names)
        for option, names in (("start", options.start), ("fixed", options.fixed)):
            require_known(option, names, known, f"the arguments of {row.name}")
        return cls(row, {name: Parameter(shape=np.shape(given[name])) for name in given}, options)

    def read(self, data: Any, options: Options) -> tuple[Data, Declarations]:
        if as_censored(data, has_weights=False) is not None:
            raise DataError(
                "Censored data is for a family. In a function of your own, pass the ends as "
                "columns and use the family's logsf, logcdf or log_mass."
            )
        declared = self._declared
        checked = Data(
            data,
            self._row,
            [name for name in self._row.arguments if name not in declared],
            options.weights,
            nan_policy=options.nan_policy,
            has_rows=self._has_rows,
            location=options.location,
            shape_names=[name for each in declared.values() for name in each.data_names],
        )
        return checked, {n: declared[n].sized(n, checked.size) for n in self.parameter_names}

    def has_many_peaks(self, layout: Layout, options: Options) -> bool | None:
        used = fingerprint(self._row.positional).attribute_names  # by its helpers too
        return None if _MULTIMODAL_NAMES.isdisjoint(used) else True

    def terms(self, data: Data, layout: Layout) -> list[Term]:
        flatten_columns(data, self._row, layout)
        once = [function_term(TermRole.ONCE, self._once, layout)] if self._once else []
        return [function_term(TermRole.ROWS, self._row, layout, data), *once]
