"""The base classes of the results of `fit`, `laplace` and `sample`."""

import abc
import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from probad._caching import cached_property
from probad._typing import Array
from probad.errors import ProbadError
from probad.inference.io.archive import FilePath
from probad.inference.io.records import ModelInfo, Record, write_record
from probad.inference.marginal.integration import Integration
from probad.inference.problems import Problem
from probad.inference.report.latent_figure import latent_figure
from probad.inference.report.text import Report, abridged, estimate_and_error
from probad.inference.search.hessian_free import too_many
from probad.modeling.layout import Layout
from probad.modeling.resolved import Value

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Result(abc.ABC):
    """A result that has a model and problems, and can be printed and saved."""

    _KIND: ClassVar[str]  # its name in a saved file

    def __init__(
        self, model: ModelInfo, problems: Sequence[Problem], layout: Layout | None = None
    ) -> None:
        """`layout` is that of the parameters reported, if the model has latents besides."""
        self._model, self._layout = model, layout or model.layout
        self.problems, self.n_omitted = tuple(problems), model.n_omitted

    def __repr__(self) -> str:
        return self._report().text(self.problems)

    def _repr_html_(self) -> str:
        return self._report().html(self.problems)

    def save(self, path: FilePath) -> None:
        """Write a file for `probad.load`. It holds neither the model nor the data."""
        fields = self._saved_fields()
        write_record(path, self._KIND, self._model, self._layout, self.problems, *fields)

    @abc.abstractmethod
    def _report(self) -> Report: ...

    @abc.abstractmethod
    def _saved_fields(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the scalars and the arrays to save, each by its key in the file."""

    @classmethod
    @abc.abstractmethod
    def _from_record(cls, record: Record) -> Self: ...


class PointResult(Result):
    """A result that is a point estimate with a covariance, on the declared scale."""

    _HEADING: ClassVar[str]  # of the estimates in a table

    def __init__(
        self,
        model: ModelInfo,
        problems: Sequence[Problem],
        theta: Array,
        cov: Array | None,
        layout: Layout,
        integration: Integration,
    ) -> None:
        """`cov` is None if a dense matrix would be too large."""
        super().__init__(model, problems, layout)
        self._integration = integration
        self._theta, self._cov, self._errors = theta, cov, standard_errors(theta, cov)
        self.stderr: dict[str, Value] = self._layout.split(self._errors)

    @cached_property
    def cov(self) -> "pd.DataFrame":
        """The covariance of the free entries, which have names like `sigma` and `beta[0]`."""
        return self._matrix_frame(correlation=False)

    @property
    def latent(self) -> Mapping[str, "pd.DataFrame"]:
        """For each latent variable, a table of `mode`, `conditional_sd` and `stderr` by entry.

        `conditional_sd` holds the other parameters at their estimates, but for those that REML
        integrates out. `stderr` adds their uncertainty, and is NaN if they have no sound errors.
        """
        return self._integration.tables

    def plot_latent(
        self, name: str | None = None, *, level: float = 0.95, ax: Any = None
    ) -> "Figure":
        """Plot the modes of one latent variable, or of all, with intervals from their `stderr`.

        Effects with labels are sorted, in a panel for each term. Those without, such as states in
        time, are a line with a band. `ax` is an Axes, or a list with one for each panel. This needs
        matplotlib.
        """
        codes, tables = [each.code for each in self.problems], self._integration.tables
        return latent_figure(self._model.name, codes, tables, name, level, ax)

    def _matrix_frame(self, *, correlation: bool) -> "pd.DataFrame":
        import pandas as pd

        if self._cov is None:
            raise ProbadError(too_many(self._theta.size))
        names, errors = self._layout.reported_part(self._errors)
        matrix = self._cov[np.ix_(*[self._layout.reported()] * 2)]
        if correlation:
            with np.errstate(invalid="ignore"):  # an error may be 0
                matrix = (matrix / np.outer(errors, errors)).clip(-1, 1)
                np.fill_diagonal(matrix, errors / errors)  # exactly 1, or NaN with the error
        return pd.DataFrame(matrix, index=names, columns=names)

    def summary(self) -> "pd.DataFrame":
        """Tabulate each entry's `estimate` (`mode` from `laplace`), `stderr` and `fixed`."""
        import pandas as pd

        rows = [row for group in self._rows() for row in group]
        # `set_index` would swap the process's warning filters, which is unsafe among threads.
        names = pd.Index([row[0] for row in rows], name="parameter")
        return pd.DataFrame([row[1:] for row in rows], names, [self._HEADING, "stderr", "fixed"])

    def _table_report(self, title: str, notes: list[str]) -> Report:
        """Build a report whose table has the estimates, rounded to their errors."""
        notes = [*notes, *self._integration.notes()]
        if self._cov is None:  # which no problem reports
            notes = [*notes, f"No standard errors. {too_many(self._theta.size)}"]
        rows = abridged(self._rows(display=True))
        shown = ([row] if isinstance(row, str) else _cells(*row) for row in rows)
        return Report(title, notes, [["", self._HEADING, "stderr"], *shown])

    def _rows(self, display: bool = False) -> list[list[tuple[str, float, float, bool]]]:
        """List each parameter's entries: name, value, standard error, and whether it is fixed."""
        errors, groups = self._layout.split(self._errors), []
        for name, value in self._layout.values(self._theta).items():
            shape, p = np.shape(value), self._layout.parameters[name]
            columns = value, np.broadcast_to(errors.get(name, np.nan), shape), p.is_constant()
            lists = (np.ravel(column).tolist() for column in columns)
            rows = zip(p.entry_names(display=display), *lists, strict=True)
            groups.append(list(itertools.compress(rows, ~p.is_implied().ravel())))
        return groups


def standard_errors(theta: Array, cov: Array | None) -> Array:
    """Return the standard error of each entry, or NaN for all if there is no covariance."""
    return np.full(theta.size, np.nan) if cov is None else np.sqrt(cov.diagonal())


def _cells(entry: str, value: float, error: float, is_fixed: bool) -> list[str]:
    return [entry, *((f"{value:.12g}", "fixed") if is_fixed else estimate_and_error(value, error))]
