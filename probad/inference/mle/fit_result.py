"""The result of `fit`."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from probad._caching import cached_property
from probad._typing import Array
from probad.inference.intervals import confint, derived
from probad.inference.io.records import ModelInfo, Record, require_density, typed
from probad.inference.optimum import Optimum, PointEstimate
from probad.inference.report.figures import FitFigure, profile_figure
from probad.inference.report.text import Report, observations
from probad.inference.results import PointResult, standard_errors
from probad.modeling.density import Density
from probad.modeling.layout import Value
from probad.modeling.terms import TermRole

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Criteria(NamedTuple):
    """The log-likelihood of a fit, its log-posterior, and its information criteria."""

    loglik: float
    logp: float
    aic: float
    bic: float | None

    @classmethod
    def of(cls, optimum: Optimum, density: Density) -> "Criteria":
        theta, logp = optimum.theta, float(optimum.logp)
        # Without a maximum there is nothing to compare.
        size = optimum.x.size - optimum.redundant if optimum.is_supremum else math.nan
        if optimum.design_size is not None:  # the design-based AIC, with weights of mean 1
            scaled = sum(
                term.value(theta) for term in density.terms_with(TermRole.ROWS, TermRole.ONCE)
            )
            aic = 2 * optimum.design_size * size / max(optimum.x.size, 1) - 2 * scaled
            return cls(density.loglik(theta), density.logp(theta), aic, None)
        loglik = density.loglik(theta) if density.has_prior else logp
        bic = None if density.nobs is None else size * math.log(density.nobs) - 2 * loglik
        return cls(loglik, logp, 2 * size - 2 * loglik, bic)


class FitResult(PointResult):
    """Estimates and their uncertainty, on the scale on which the parameters were declared.

    Attributes:
        params: Every parameter by name, the fixed ones too.
        stderr: The standard errors of the free parameters by name. NaN where one is meaningless,
            and 0 for an entry that is fixed, or that its constraint makes constant.
        loglik: The log-likelihood at `params`, with the `once` term and without the prior.
        logp: The log-density that was maximised: `loglik` plus the log prior.
        nobs: The number of rows, or the sum of the weights. None if the model has no rows.
        n_omitted: The number of rows that `nan_policy="omit"` dropped.
        aic, bic: Akaike's and the Bayesian information criterion. `bic` is None without rows.
            With sampling weights it is None too, and `nobs` counts the rows that have weight.
        converged: Whether `params` is a local maximum, which may lie at a bound.
        problems: Reasons for doubt, each with a `code`, its `parameters` and a `message`.
    """

    _KIND, _HEADING = "fit", "estimate"

    def __init__(
        self, model: ModelInfo, optimum: PointEstimate, cov: Array | None, criteria: Criteria
    ) -> None:
        super().__init__(model, optimum.problems, optimum.theta, cov)
        self._optimum, self._criteria = optimum, criteria
        self.params: dict[str, Value] = self._layout.values(optimum.theta)
        self.loglik, self.logp, self.aic, self.bic = criteria
        self.nobs, self.converged = self._model.nobs, optimum.converged

    @cached_property
    def corr(self) -> "pd.DataFrame":
        """The correlation of the free entries."""
        return self._matrix_frame(correlation=True)

    @property
    def distribution(self) -> Any:
        """The family frozen at the estimates. None if the model is not a family."""
        family, values = self._model.family, self._layout.values(self._theta)
        return None if family is None else family(**values)

    def conf_int(
        self, names: str | Iterable[str] | None = None, *, level: float = 0.95, method: str = "wald"
    ) -> "pd.DataFrame":
        """Return confidence intervals: `lower` and `upper`, with a row for each entry.

        Args:
            names: A parameter, an entry such as "beta[0]", or a list. By default all free ones.
            level: The confidence level.
            method: "wald" uses the standard errors, on a scale that respects the bounds.
                "profile" follows the likelihood itself, and needs no standard error.
        """
        return confint.conf_int(self._optimum, names, level, method)

    def derived(
        self, func: Callable[..., Any], *, level: float = 0.95, method: str = "wald"
    ) -> "pd.Series | pd.DataFrame":
        """Return the `estimate`, `stderr`, `lower` and `upper` of a function of the parameters.

        The arguments of `func` are named after parameters. The result is a Series if it returns a
        number, and a DataFrame with a row for each entry if it returns an array or a tuple. The
        standard error is the delta method's. The interval is symmetric for "wald", and follows
        the likelihood for "profile".
        """
        return derived.derived(self._optimum, func, level, method)

    def plot(self, *, level: float = 0.95) -> "Figure":
        """Plot the data against the fit, with a pointwise confidence band, and a Q-Q panel.

        It draws a family, or the density of a function of one column. Censored data get a
        survival curve. This needs matplotlib.
        """
        return FitFigure(*self._with_model("A plot of the data"), level).draw()

    def plot_profile(self, name: str, *, level: float = 0.95) -> "Figure":
        """Plot the profile likelihood of one entry, such as "beta[0]", with its interval."""
        return profile_figure(*self._with_model("A profile"), name, level)

    def _with_model(self, purpose: str) -> tuple[Density, Optimum]:
        return require_density(self._model, purpose), self._optimum.with_objective(purpose)

    def _saved_fields(self) -> tuple[dict[str, Any], dict[str, Any]]:
        scalars = {"converged": self.converged, **self._criteria._asdict()}
        scalars |= {"sandwich": True} if self._optimum.is_robust else {}
        factor = self._optimum.theta_cov_factor
        return scalars, {"theta": self._theta, "cov": self._cov, "root": factor}

    @classmethod
    def _from_record(cls, record: Record) -> "FitResult":
        model, header, problems = record.model, record.header, record.problems
        theta, cov = record.estimates()
        loglik, logp, aic = map(record.number, ("loglik", "logp", "aic"))
        criteria = Criteria(loglik, logp, aic, record.number_or_none("bic"))
        is_robust = typed({"sandwich": False, **header}, "sandwich", bool)
        factor, converged = record.array("root", theta.size, None), typed(header, "converged", bool)
        is_trusted = ~np.isnan(standard_errors(theta, cov))
        optimum = PointEstimate(
            model.name, model.layout, theta, factor, is_trusted, problems, converged, is_robust
        )
        return cls(model, optimum, cov, criteria)

    def _report(self) -> Report:
        title = f"Fit of {self._model.name}"
        if self.nobs is not None:
            title += f" to {observations(self.nobs, self.n_omitted)}"
        title += ": converged" if self.converged else ": NOT CONVERGED"
        criteria = f"log-likelihood {self.loglik:.3f}, AIC {self.aic:.3f}"
        if self.bic is not None:
            criteria += f", BIC {self.bic:.3f}"
        if abs(self.logp - self.loglik) > 0:
            criteria += f", with the prior {self.logp:.3f}"
        if self._optimum.is_robust:
            criteria += ", sandwich errors"
        return self._table_report(title, [criteria])
