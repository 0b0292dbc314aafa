"""What `fit` returns."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from probad.errors import ProbadError
from probad.inference import derived, intervals
from probad.inference.formatting import aligned, estimate_and_error, wrapped
from probad.inference.many import MOST_DENSE, too_many
from probad.inference.optimum import Optimum
from probad.inference.sandwich import design_aic
from probad.modeling.layout import Value
from probad.modeling.names import entry_names
from probad.optim.objective import Array

if TYPE_CHECKING:
    import pandas as pd


class FitResult:
    """Estimates and their uncertainty, on the scale on which the parameters were declared.

    Attributes:
        params: Every parameter by name, the fixed ones too.
        stderr: The standard errors of the free parameters by name. NaN where one is meaningless,
            and 0 for an entry that its constraint makes constant.
        loglik: The log-likelihood at `params`, with the `once` term and without the prior.
        logp: The log-density that was maximised: `loglik` plus the log prior.
        nobs: The number of rows, or the sum of the weights. None if the model has no rows.
        n_omitted: The number of rows that `nan_policy="omit"` dropped.
        aic, bic: Akaike's and the Bayesian information criterion. `bic` is None without rows.
            With sampling weights it is None too, and `nobs` counts the rows that have weight.
        converged: Whether `params` is a local maximum, which may lie at a bound.
        problems: Reasons for doubt, each with a `code`, its `parameters` and a `message`.
    """

    def __init__(self, optimum: Optimum) -> None:
        density, theta, cov = optimum.chart.density, optimum.theta, optimum.covariance()
        degrees_of_freedom = optimum.x.size
        self._optimum = optimum
        self._name, self._family = density.name, density.family
        self._layout, self._theta, self._cov = density.layout, theta, cov
        self.params: dict[str, Value] = self._layout.values(theta)
        self.stderr: dict[str, Value] = self._layout.split(np.sqrt(cov.diagonal()))
        self._has_prior = density.has_prior
        self.logp = float(optimum.logp)
        self.loglik = density.loglik(theta) if density.has_prior else self.logp
        self.nobs, self.n_omitted = density.nobs, density.n_omitted
        self.aic = 2 * degrees_of_freedom - 2 * self.loglik
        self.bic = None
        if self.nobs is not None:
            self.bic = degrees_of_freedom * math.log(self.nobs) - 2 * self.loglik
        if density.weight_kind == "sampling":
            self.loglik, self.logp = density.loglik(theta), density.logp(theta)
            self.aic, self.bic = design_aic(optimum), None
        self.converged = optimum.converged
        self.problems = optimum.problems

    @functools.cached_property
    def cov(self) -> "pd.DataFrame":
        """The covariance of the free entries, which have names like `sigma` and `beta[0]`."""
        self._require_dense()
        return self._square(self._cov)

    @functools.cached_property
    def corr(self) -> "pd.DataFrame":
        """The correlation of the free entries."""
        self._require_dense()
        errors = np.sqrt(self._cov.diagonal())
        with np.errstate(invalid="ignore"):  # the constant entries, which are left out
            corr = (self._cov / np.outer(errors, errors)).clip(-1, 1)
            np.fill_diagonal(corr, errors / errors)  # exactly 1, or NaN with the error
        return self._square(corr)

    @property
    def distribution(self) -> Any:
        """The family frozen at the estimates. None if the model is not a family."""
        return None if self._family is None else self._family(**self._layout.values(self._theta))

    def summary(self) -> "pd.DataFrame":
        """A row for each entry, with its `estimate`, its `stderr` and whether it was `fixed`."""
        import pandas as pd

        columns = ["parameter", "estimate", "stderr", "fixed"]
        return pd.DataFrame(self._entries(), columns=columns).set_index("parameter")

    def conf_int(
        self, names: str | Iterable[str] | None = None, *, level: float = 0.95, method: str = "wald"
    ) -> "pd.DataFrame":
        """Confidence intervals: `lower` and `upper`, with a row for each entry.

        Args:
            names: A parameter, an entry such as "beta[0]", or a list. By default all free ones.
            level: The confidence level.
            method: "wald" uses the standard errors, on a scale that respects the bounds.
                "profile" follows the likelihood itself, and needs no standard error.
        """
        return intervals.conf_int(self._optimum, names, level, method)

    def derived(
        self, func: Callable[..., Any], *, level: float = 0.95, method: str = "wald"
    ) -> "pd.Series | pd.DataFrame":
        """The `estimate`, `stderr`, `lower` and `upper` of a function of parameters by name.

        They are a Series if `func` returns a number, and a DataFrame with a row for each entry if
        it returns an array or a tuple. The error is the delta method's. The interval is symmetric
        for "wald", and follows the likelihood for "profile".
        """
        return derived.derived(self._optimum, func, level, method)

    def __repr__(self) -> str:
        title = f"Fit of {self._name}"
        criteria = f"log-likelihood {self.loglik:.3f}, AIC {self.aic:.3f}"
        if self.nobs is not None:
            title += f" to {self.nobs:,.12g} observation{'' if self.nobs == 1 else 's'}"
        if self.bic is not None:
            criteria += f", BIC {self.bic:.3f}"
        if self.n_omitted:
            title += f" ({self.n_omitted:,} incomplete row{'s' * (self.n_omitted > 1)} omitted)"
        if self._has_prior:
            criteria += f", with the prior {self.logp:.3f}"
        table = [("", "estimate", "stderr")]
        for entry, estimate, error, is_fixed in self._entries():
            cells = (
                (f"{estimate:.12g}", "fixed") if is_fixed else estimate_and_error(estimate, error)
            )
            table.append((entry, *cells))
        lines = [f"{title}: {'converged' if self.converged else 'NOT CONVERGED'}", criteria, ""]
        lines += aligned(table)
        for problem in self.problems:
            lines += ["", wrapped(f"{problem.code}: {problem.message}")]
        return "\n".join(lines)

    def _entries(self) -> list[tuple[str, float, float, bool]]:
        errors = self._layout.split(np.sqrt(self._cov.diagonal()))
        entries = []
        for name, value in self._layout.values(self._theta).items():
            shape, constant = np.shape(value), self._layout.slots[name].is_constant()
            error = np.broadcast_to(errors.get(name, math.nan), shape)
            columns = entry_names(name, shape), np.ravel(value), error.flat, constant.flat
            entries += [
                (entry, float(x), float(dx), bool(is_fixed))
                for entry, x, dx, is_fixed in zip(*columns, strict=True)
            ]
        return entries

    def _require_dense(self) -> None:
        if self._cov.strides == (0, 0) and len(self._cov) > MOST_DENSE:
            raise ProbadError(too_many(len(self._cov)))

    def _square(self, matrix: Array) -> "pd.DataFrame":
        import pandas as pd

        varying = self._layout.varying()
        names = list(itertools.compress(self._layout.entry_names(), varying))
        return pd.DataFrame(matrix[np.ix_(varying, varying)], index=names, columns=names)
