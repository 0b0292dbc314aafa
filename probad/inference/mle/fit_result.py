"""The result of `fit`."""

from collections.abc import Callable, Iterable
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from probad._caching import cached_property
from probad._typing import Array
from probad.data.labels import parameter_of
from probad.errors import DataError
from probad.inference.intervals import coefficients, confint, derived
from probad.inference.io.records import ModelInfo, Record, require_density, typed
from probad.inference.marginal.integration import Integration
from probad.inference.marginal.joint_estimate import JointEstimate
from probad.inference.mle import by_row
from probad.inference.mle.criteria import Criteria
from probad.inference.mle.fitted_data import FittedData
from probad.inference.optimum import Optimum, PointEstimate
from probad.inference.prediction import predict, responses
from probad.inference.report.figures import FitFigure, profile_figure
from probad.inference.report.residual_figure import residual_figure
from probad.inference.report.text import Report, observations
from probad.inference.results import PointResult, standard_errors
from probad.modeling.density import Density
from probad.modeling.latent.coordinates import MarginalObjective
from probad.modeling.resolved import Value

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class FitResult(PointResult):
    """Estimates and their uncertainty, on the scale on which the parameters were declared.

    Attributes:
        params: Every parameter by name, the fixed ones too. Latent variables are in `latent`.
        stderr: The standard errors of the free parameters by name. NaN where one is meaningless,
            and 0 for an entry that is fixed, or that its constraint makes constant.
        loglik: The log-likelihood at `params`, with the `once` term and without the prior.
            It is the marginal one if there are latent variables, and the restricted one for REML.
        logp: The log-density that was maximised: `loglik` plus the log prior.
        nobs: The number of rows, or the sum of the weights. None if the model has no rows.
        n_omitted: The number of rows that `nan_policy="omit"` dropped.
        n_params: The degrees of freedom of the free parameters, less any that are redundant.
        aic, bic: Akaike's and the Bayesian information criterion. `bic` is None without rows.
            With sampling weights it is None too, and `nobs` counts the rows that have weight.
        converged: Whether `params` is a local maximum, which may lie at a bound.
        problems: Reasons for doubt, each with a `code`, its `parameters` and a `message`.
    """

    _KIND, _HEADING = "fit", "estimate"

    def __init__(
        self,
        model: ModelInfo,
        optimum: PointEstimate,
        cov: Array | None,
        criteria: Criteria,
        integration: Integration | None = None,
    ) -> None:
        """`integration` is given for a loaded fit, whose `optimum` has no objective to tell it."""
        if isinstance(optimum, Optimum) and isinstance(optimum.objective, MarginalObjective):
            integration = Integration.of(optimum, optimum.objective.marginal)
        integration = integration or Integration()
        super().__init__(model, optimum.problems, optimum.theta, cov, optimum.layout, integration)
        self._optimum, self._criteria = optimum, criteria
        self.params: dict[str, Value] = self._layout.values(optimum.theta)
        self.loglik, self.logp, self.aic, self.bic, self.n_params, _ = criteria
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

    def coef_table(self, *, level: float = 0.95) -> "pd.DataFrame":
        """Tabulate each free entry's `estimate`, `stderr`, `z`, `p_value`, `lower` and `upper`.

        The index is (parameter, label), where an entry without a label has its position, and a
        scalar has "". `z` and `p_value` are those of the two-sided Wald test of 0, and are NaN
        unless 0 is strictly within the bounds. The interval is the Wald interval of `conf_int`.
        """
        return coefficients.coef_table(self._optimum, self._errors, level)

    def conf_int(
        self, names: str | Iterable[str] | None = None, *, level: float = 0.95, method: str = "wald"
    ) -> "pd.DataFrame":
        """Return confidence intervals: `lower` and `upper`, with a row for each entry.

        Args:
            names: A parameter, an entry such as "beta[0]", or a list. By default all free ones.
            level: The confidence level.
            method: "wald" uses the standard errors, on a scale that respects the bounds.
                "profile" follows the likelihood itself, and needs no standard error. It leaves
                out the coefficients that REML has integrated out, which have no profile.
        """
        for name in map(parameter_of, names if isinstance(names, list | tuple) else [names]):
            if isinstance(name, str) and name in self.latent and method == "wald":
                raise ValueError(
                    f"{name} is latent, so its errors are in result.latent[{name!r}]. derived() "
                    "gives intervals for any function of it."
                )
        return confint.conf_int(self._optimum, names, level, method)

    def derived(
        self,
        func: Callable[..., Any],
        *,
        level: float = 0.95,
        method: str = "wald",
        link: str | None = None,
    ) -> "pd.Series | pd.DataFrame":
        """Return the `estimate`, `stderr`, `lower` and `upper` of a function of the parameters.

        The arguments of `func` are named after parameters. The result is a Series if it returns a
        number, and a DataFrame with a row for each entry if it returns an array or a tuple. The
        standard error is the delta method's. The interval follows the likelihood for "profile".
        For "wald" it is symmetric on the scale of `link`: "identity", the default; "log" for a
        positive quantity; or "logit", "probit" or "cloglog" for a probability.

        `func` may take latent variables, which are at their modes. They have no profile.
        """
        return derived.derived(self._joint, self.latent, func, level, method, link)

    def predict(
        self,
        data: Any = None,
        what: str | Callable[..., Any] = "mean",
        *,
        level: float = 0.95,
        link: str | None = None,
        latent: bool = True,
    ) -> "pd.DataFrame":
        """Return the `estimate`, `stderr`, `lower` and `upper` of a quantity in each row.

        Args:
            data: A table with the columns that the quantity needs. By default, the fitted rows.
                The result has its index, with NaN in a row that has a missing value.
            what: "mean" for the response's, with any inflation, truncation or late entry; the name
                of a parameter; or a function of one row's parameters and columns, by name.
            level: The confidence level. The interval is for the quantity, not for a new response.
            link: The scale on which the interval is symmetric, as in `derived`. By default it is
                that of the range for a mean or a parameter, and the identity for a function.
            latent: True puts latent variables at their modes. A level that the fit did not see has
                the effect 0, and adds its variance to the error. False sets all effects to 0, and
                needs no grouping column; that is a typical level, and not the mean over levels. For
                a `latent` whose frozen distribution has a `loc` or `mean`, that replaces the 0.

        The error is the delta method's, from the covariance of the parameters and any latents. It
        is NaN if the data does not determine the quantity, or if that rests on a parameter which
        has no standard error.
        """
        density = require_density(self._model, "A prediction")
        return predict.predict(density, self._joint, data, what, level, link, latent)

    def residuals(self, *, seed: Any = None) -> "pd.Series":
        """Return the randomised quantile residuals, which are standard normal if the model is true.

        They are on the data's index, less any omitted rows. `seed` matters for counts, point
        masses and censored values, whose residual is drawn within the probability that they cover.
        They are conditional on the modes of any random effects, so in small groups they vary less.
        """
        density = require_density(self._model, "A residual")
        return responses.residuals(density, self._joint.theta, seed)

    def simulate(self, data: Any = None, *, draws: int = 1, seed: Any = None) -> NDArray[Any]:
        """Draw responses at the estimates, as a (draws, rows) array, for new or fitted rows.

        They are not censored, but are at least any point of entry. Categories are codes from 0.
        Each draw has new random effects, one for each level in the rows, whether seen or not.
        """
        density = require_density(self._model, "A simulation")
        return responses.simulate(density, self._joint.theta, data, draws, seed)

    def pointwise_loglik(self) -> "pd.Series":
        """Return each row's log-likelihood times its weight, on the data's index.

        They add up to `loglik`, less any `once` term. Omitted rows are left out. If the data has no
        index, the labels are the rows' positions in it.

        With latent variables there is a value for each independent block, and for each row that has
        none. The index has the levels if each block is one level of a latent, and else numbers.
        """
        return by_row.pointwise_loglik(*self._with_model("The pointwise log-likelihood"))

    def scores(self) -> "pd.DataFrame":
        """Return the gradient of each value of `pointwise_loglik`, with the columns of `cov`.

        For a simplex or a Cholesky factor, it is the part along which the parameter can move.
        Those of blocks are central differences, and NaN in an entry that has no standard error.
        """
        return by_row.scores(*self._with_model("A table of scores"))

    def plot(self, *, level: float = 0.95, ax: "Axes | None" = None) -> "Figure":
        """Plot the data against the fit, with a pointwise confidence band, and a Q-Q panel.

        It draws a family, or the density of a function of one column. Censored data get a
        survival curve, and a regression its `residuals` against the main linear predictor, both at
        the modes of any random effects. Given `ax`, it draws there, without the Q-Q panel. This
        needs matplotlib.
        """
        density, optimum = self._with_model("A plot of the data")
        if density.regression:
            return residual_figure(density, self._joint, level, ax)
        return FitFigure(density, optimum, level, ax).draw()

    def plot_profile(self, name: str, *, level: float = 0.95, ax: "Axes | None" = None) -> "Figure":
        """Plot the profile likelihood of one entry, such as "beta[0]", with its interval."""
        return profile_figure(*self._with_model("A profile"), name, level, ax)

    @property
    def _has_sampling_weights(self) -> bool:
        return self.bic is None and self.nobs is not None

    @property
    def _joint(self) -> JointEstimate:
        return JointEstimate.of(self._optimum, self._model)

    @cached_property
    def _fitted_data(self) -> FittedData | None:
        """The digests of the data. None if it was modified first, or a loaded file has none."""
        model, restricted = self._model, self._integration.restricted
        try:
            return FittedData.of(model, restricted) if isinstance(model, Density) else None
        except DataError:
            return None

    def _with_model(self, purpose: str) -> tuple[Density, Optimum]:
        return require_density(self._model, purpose), self._optimum.with_objective(purpose)

    def _saved_fields(self) -> tuple[dict[str, Any], dict[str, Any]]:
        scalars: dict[str, Any] = {"converged": self.converged, **self._criteria._asdict()}
        scalars |= {"sandwich": True} if self._optimum.is_robust else {}
        scalars |= {"clusters": count} if (count := self._optimum.n_clusters) else {}
        scalars |= {"digests": self._fitted_data.encoded()} if self._fitted_data else {}
        arrays = {"theta": self._theta, "cov": self._cov, "root": self._optimum.theta_cov_factor}
        method, tables = self._integration.saved_fields()
        return scalars | method, arrays | tables

    @classmethod
    def _from_record(cls, record: Record) -> "FitResult":
        model, header, problems = record.model, record.header, record.problems
        theta, cov = record.estimates()
        header = {"sandwich": False, "clusters": None, "digests": None, **header}
        is_robust, count = typed(header, "sandwich", bool), typed(header, "clusters", int, NoneType)
        factor, converged = record.array("root", theta.size, None), typed(header, "converged", bool)
        is_trusted = ~np.isnan(standard_errors(theta, cov))
        fields = model.name, model.layout, theta, factor, is_trusted, problems, converged, is_robust
        optimum = PointEstimate(*fields, n_clusters=count)
        result = cls(
            model, optimum, cov, Criteria.from_record(record), Integration.from_record(record)
        )
        if digests := typed(header, "digests", dict, NoneType):
            result._fitted_data = FittedData.decoded(digests)
        return result

    def _report(self) -> Report:
        is_reml = bool(self._integration.restricted)
        title = f"{'REML fit' if is_reml else 'Fit'} of {self._model.name}"
        if self.nobs is not None:
            title += f" to {observations(self.nobs, self.n_omitted)}"
        title += ": converged" if self.converged else ": NOT CONVERGED"
        criteria = f"{'restricted ' * is_reml}log-likelihood {self.loglik:.3f}, AIC {self.aic:.3f}"
        if self.bic is not None:
            criteria += f", BIC {self.bic:.3f}"
        if abs(self.logp - self.loglik) > 0:
            criteria += f", with the prior {self.logp:.3f}"
        if self._optimum.is_robust:
            criteria += ", sandwich errors"
        if self._optimum.n_clusters:
            criteria += f" from {self._optimum.n_clusters:,} clusters"
        return self._table_report(title, [criteria])
