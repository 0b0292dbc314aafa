"""A point with its covariance on the declared scale, by name and in tables."""

import itertools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from probad._typing import Array
from probad.data.names import entry_names
from probad.errors import ProbadError
from probad.inference.io.records import Record
from probad.inference.optimum import Optimum
from probad.inference.report.formatting import estimate_and_error
from probad.inference.report.report import abridged
from probad.inference.search.hessian_free import MOST_DENSE, too_many
from probad.modeling.layout import Layout, Value

if TYPE_CHECKING:
    import pandas as pd

Row = tuple[str, float, float, bool]  # an entry, its value, its error, and whether it is fixed


@dataclass(frozen=True, eq=False)
class Estimates:
    layout: Layout
    theta: Array
    cov: Array | None  # None if there are too many entries for a matrix

    @classmethod
    def of(cls, optimum: Optimum) -> "Estimates":
        cov = optimum.covariance() if optimum.x.size <= MOST_DENSE else None
        return cls(optimum.chart.density.layout, optimum.theta, cov)

    @classmethod
    def from_record(cls, record: Record) -> "Estimates":
        size = record.model.layout.start.size
        has_cov = "cov" in record.arrays or size <= MOST_DENSE
        cov = record.array("cov", size, size) if has_cov else None
        return cls(record.model.layout, record.array("theta", size), cov)

    def variances(self) -> Array:
        return np.full(self.theta.size, math.nan) if self.cov is None else self.cov.diagonal()

    def values(self) -> dict[str, Value]:
        return self.layout.values(self.theta)

    def errors(self) -> dict[str, Value]:
        return self.layout.split(np.sqrt(self.variances()))

    def cov_frame(self) -> "pd.DataFrame":
        return self._square(self._dense())

    def corr_frame(self) -> "pd.DataFrame":
        cov, errors = self._dense(), np.sqrt(self.variances())
        with np.errstate(invalid="ignore"):  # the constant entries, which are left out
            corr = (cov / np.outer(errors, errors)).clip(-1, 1)
            np.fill_diagonal(corr, errors / errors)  # exactly 1, or NaN with the error
        return self._square(corr)

    def summary(self, heading: str) -> "pd.DataFrame":
        import pandas as pd

        columns = ["parameter", heading, "stderr", "fixed"]
        return pd.DataFrame(self._rows(), columns=columns).set_index("parameter")

    def table(self, heading: str) -> list[list[str]]:
        """The cells to print, rounded to the errors and abridged."""
        rows, spans, first = self._rows(), {}, 0
        for name, parameter in self.layout.parameters.items():
            spans[name] = range(first, first := first + parameter.value.size)
        shown = ([i] if isinstance(i, str) else _cells(*rows[i]) for i in abridged(spans))
        return [["", heading, "stderr"], *shown]

    def notes(self) -> list[str]:
        """Why there are no errors at all, where no problem will say so."""
        return [] if self.cov is not None else [f"No standard errors. {too_many(self.theta.size)}"]

    def _rows(self) -> list[Row]:
        errors, rows = self.errors(), []
        for name, value in self.values().items():
            shape, constant = np.shape(value), self.layout.parameters[name].is_constant()
            error = np.broadcast_to(errors.get(name, math.nan), shape)
            columns = entry_names(name, shape), np.ravel(value), error.flat, constant.flat
            rows += [
                (entry, float(x), float(dx), bool(is_fixed))
                for entry, x, dx, is_fixed in zip(*columns, strict=True)
            ]
        return rows

    def _dense(self) -> Array:
        if self.cov is None:
            raise ProbadError(too_many(self.theta.size))
        return self.cov

    def _square(self, matrix: Array) -> "pd.DataFrame":
        import pandas as pd

        varying = self.layout.varying()
        names = list(itertools.compress(self.layout.entry_names(), varying))
        return pd.DataFrame(matrix[np.ix_(varying, varying)], index=names, columns=names)


def _cells(entry: str, value: float, error: float, is_fixed: bool) -> list[str]:
    return [entry, *((f"{value:.12g}", "fixed") if is_fixed else estimate_and_error(value, error))]
