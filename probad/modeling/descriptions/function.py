"""The description of a model that the user wrote as a function."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from probad.backends.predictors import product_operands
from probad.data.censored import as_censored
from probad.data.checked_rows import Table
from probad.data.dataset import Data
from probad.data.groups.comparisons import require_no_label_comparison
from probad.data.labels import AxisLabels, parameter_of
from probad.data.names import listing, require_known, suggestion
from probad.data.signature import Signature
from probad.engine.fingerprint import fingerprint
from probad.errors import DataError
from probad.modeling.descriptions.base import Declarations, ModelDescription
from probad.modeling.descriptions.narrow_arrays import flatten_columns
from probad.modeling.layout import Layout
from probad.modeling.options import Options
from probad.modeling.parameters import Parameter
from probad.modeling.terms import BoundFunction, Term, TermRole, function_term, match_arguments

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
        latents = {name: p.latent for name, p in declared.items() if p.latent}
        in_latents = tuple(name for each in latents.values() for name in each.names)
        names = dict.fromkeys(row.arguments + once_names + in_latents + options.prior.names)
        for name, each in latents.items():
            what = f"the parameters of {row.name}"
            require_known(f"The distribution of {name}", each.required, declared, what)
        for name in declared:
            if name not in names:
                raise ValueError(
                    f"The parameter {name!r} is declared, but is not among the arguments of "
                    f"{row.name}: {listing(row.arguments)}.{suggestion(name, names)}"
                )
        self.name, self._has_rows = row.name, has_rows
        self.parameter_names = [name for name in names if name in declared]
        self.row, self._once, self.declared = row, once, declared

    @classmethod
    def undeclared(cls, row: Signature, options: Options) -> Self:
        """Describe a plain function, whose parameters are the keys of `start` and `fixed`."""
        if not (given := {**options.start, **options.fixed}):
            raise ValueError(
                f"Say which arguments of {row.name}({listing(row.arguments)}) are parameters: "
                "pass start={name: value, ...}, or declare them with @probad.likelihood."
            )
        known = dict.fromkeys(row.arguments + options.prior.names)
        for option, keys in (("start", options.start), ("fixed", options.fixed)):
            require_known(option, map(parameter_of, keys), known, f"the arguments of {row.name}")
            for key in keys:
                if (name := parameter_of(key)) not in given:
                    raise ValueError(
                        f"{option} names {key!r}, but the shape of {name} is unknown. "
                        f"Give the whole of {name} in start too."
                    )
        shapes = {name: np.shape(value) for name, value in given.items() if name in known}
        return cls(row, {name: Parameter(shape=shape) for name, shape in shapes.items()}, options)

    def latent_names(self) -> list[str]:
        return [name for name, p in self.declared.items() if p.latent]

    def read(
        self, data: Any, options: Options, extra: Table | None = None
    ) -> tuple[Data, Declarations]:
        if as_censored(data, has_weights=False) is not None:
            raise DataError(
                "Censored data is for a family. In a function of your own, pass the ends as "
                "columns and use the family's logsf, logcdf or log_mass."
            )
        declared = self.declared
        checked = Data(
            data,
            self.row,
            [name for name in self.row.arguments if name not in declared],
            options.weights,
            nan_policy=options.nan_policy,
            has_rows=self._has_rows,
            location=options.location,
            references=options.references(declared),
            extra=extra,
        )
        if checked.levels:
            coded = {name: each for name, each in checked.levels.items() if name not in declared}
            require_no_label_comparison(self.row.function, coded)
        sized = {name: declared[name].with_data(name, checked) for name in self.parameter_names}
        if checked.has_only_arrays:
            return checked, sized
        return checked, {**sized, **_labelled_by_matrices(self.row, sized, checked)}

    def has_many_peaks(self, layout: Layout, options: Options) -> bool | None:
        used = fingerprint(self.row.positional).attribute_names  # by its helpers too
        return None if _MULTIMODAL_NAMES.isdisjoint(used) else True

    def terms(self, data: Data, layout: Layout) -> list[Term]:
        flatten_columns(data, self.row, layout)
        rows = function_term(TermRole.ROWS, self.row, layout, data)
        return [rows, *self.once_terms(data, layout)]

    def once_terms(self, data: Data, layout: Layout) -> list[Term]:
        if (once := self._once) is None:
            return []
        known = dict.fromkeys([*self.declared, *data.item_names])
        require_known("once", once.required, known, f"the parameters of {self.name} or its data")
        wanted = [name for name in once.arguments if name in known and name not in self.declared]
        whole = {name: data.whole(name, "once") for name in wanted}
        function = BoundFunction.of(once, wanted)
        return [Term(TermRole.ONCE, function, *match_arguments(once, layout, whole))]


def _labelled_by_matrices(row: Signature, declared: Declarations, data: Data) -> Declarations:
    """Give each unlabelled vector in a product such as `X @ beta` the table's column names."""
    vectors = [name for name, p in declared.items() if len(p.shape or ()) == 1 and not p.labels]
    if not vectors:
        return {}
    found: dict[str, set[AxisLabels | None]] = {}
    for pair in product_operands(row.function):
        for matrix, vector in (pair, pair[::-1]) if data.has_rows else (pair,):
            if vector in vectors and matrix in data.given_names:
                found.setdefault(vector, set()).add(data.labels(f"{matrix}.1"))
    return {
        name: replace(declared[name], labels=(own,))
        for name, (own, *others) in found.items()
        if own and not others and declared[name].shape == (len(own.values),)
    }
