"""The figures of results: a posterior's draws, a profile, and the data against a fit."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array, Mask
from probad.backends.arguments import Column
from probad.data.names import listing
from probad.distributions._core.family import Family
from probad.errors import ProbadError
from probad.inference.intervals.confint import profile_curve
from probad.inference.intervals.options import normal_quantile
from probad.inference.optimum import Optimum
from probad.inference.optional_imports import require_matplotlib
from probad.inference.report.text import percent
from probad.modeling.density import Density
from probad.modeling.descriptions.family import family_term
from probad.modeling.layout import Layout
from probad.modeling.terms import Term, TermRole
from probad.plotting import panels
from probad.plotting.nonparametric import WeightedSample, survival

_POINTS = 400
# The mass over the data's range that a function can have if it is a density.
_PLAUSIBLE_MASS = (0.3, 1.05)
_PROFILE_MARGIN = 0.6  # standard errors past its interval that a profile is drawn
_MAX_BY_DEFAULT, _MAX_ENTRIES = 12, 100  # in one figure


def draws_figure(
    title: str, codes: list[str], layout: Layout, theta: Array, diverging: Mask, names: Any
) -> Any:
    """Return the figure of `Posterior.plot`. `codes` are those of its problems."""
    chosen = layout.chosen_entries(names)
    if not chosen or not theta.size:
        raise ProbadError("There is nothing to draw: no parameter has draws that vary.")
    if names is None and len(chosen) > _MAX_BY_DEFAULT:
        title += f": {_MAX_BY_DEFAULT} of {len(chosen):,} entries"
        # The first entry of every parameter is preferred to the second of any.
        offsets = [offset for span in layout.positions.values() for offset in range(len(span))]
        chosen = sorted(sorted(chosen, key=lambda index: offsets[index])[:_MAX_BY_DEFAULT])
    if len(chosen) > _MAX_ENTRIES:
        raise ValueError(
            f"A figure holds at most {_MAX_ENTRIES} entries, not {len(chosen):,}. "
            "Name single ones, as in plot(['beta[0]', 'beta[1]'])."
        )
    require_matplotlib()
    figure, grid = panels.new_figure(title, codes, len(chosen), 2, height=1.6)
    labels = layout.entry_names(display=True)
    for (density, trace), index in zip(grid, chosen, strict=True):
        panels.draw_chains(density, trace, theta[..., index], diverging)
        density.set_ylabel(labels[index])
    grid[-1, 1].set_xlabel("draw")
    if diverging.any():
        grid[0, 0].legend(frameon=False)
    return figure


def profile_figure(density: Density, optimum: Optimum, name: str, level: float, ax: Any) -> Any:
    """Return the figure of `FitResult.plot_profile`."""
    z = normal_quantile(level)
    require_matplotlib()
    if not optimum.is_supremum:
        raise ProbadError("The fit found no maximum, so there is no profile. See its problems.")
    wider = min(math.erf((z + _PROFILE_MARGIN) / math.sqrt(2)), 1 - 1e-15)
    values, drops = profile_curve(optimum, name, wider)
    (index,) = optimum.layout.chosen_entries(name)
    error = math.nan
    if optimum.is_trusted[index]:
        error = float(np.linalg.norm(optimum.theta_cov_factor[index]))
    what = "log-posterior" if density.has_prior else "log-likelihood"
    what = f"REML {what}" if optimum.restricted else what
    codes = [problem.code for problem in optimum.problems]
    figure, ((axes,),) = panels.new_figure(f"Profile {what} of {density.name}", codes, 1, 1, ax=ax)
    label = f"{percent(level)} interval"
    panels.draw_profile(axes, values, drops, optimum.theta[index], error, z**2 / 2, label)
    axes.set_xlabel(optimum.layout.entry_names(display=True)[index])
    return figure


class FitFigure:
    """The figure of `FitResult.plot`. Its confidence band is from the delta method."""

    def __init__(self, density: Density, optimum: Optimum, level: float, ax: Any) -> None:
        if density.latents:
            raise ProbadError(
                f"plot() draws one distribution for all the rows, but {density.name} has the "
                f"latent {listing(density.latents)}. plot_latent() draws that, and predict() or "
                "derived() gives the values for a curve of your own."
            )
        self._density, self._ax = density, ax
        self._optimum, self._level, self._z = optimum, level, normal_quantile(level)
        self._theta, self._cov_factor = optimum.theta, optimum.theta_cov_factor
        self._band_label = f"{percent(level)} confidence"
        self._family = density.family if isinstance(density.family, Family) else None
        arguments = density.data.arguments.items()
        self._columns = {name: a.values for name, a in arguments if isinstance(a, Column)}
        self._is_subsample = density.data.rows.is_sample
        if self._family is None and [c.ndim for c in self._columns.values()] != [1]:
            has = f"the columns {listing(self._columns)}" if self._columns else "no rows"
            has += ", with several numbers in a row" if len(self._columns) == 1 else ""
            raise ProbadError(
                f"plot() draws a family, or a function of one column of numbers, but "
                f"{density.name} has {has}. For a curve of your own, derived() gives values with "
                "their intervals. plot_profile(name) draws any fit's profile."
            )
        require_matplotlib()

    @np.errstate(all="ignore")
    def draw(self) -> Any:
        ends = list(self._columns.values())
        if self._family is None:
            return self._of_function(*next(iter(self._columns.items())))
        fitted = self._family(**self._density.layout.values(self._theta))
        is_discrete = self._family._definition.formulas.is_discrete
        # A histogram cannot show a point mass, but a survival curve can.
        if self._family._definition.formulas.has_atom or (ends[0] != ends[-1]).any():
            lower, upper = (end.astype(np.float64, copy=False) for end in (ends[0], ends[-1]))
            return self._of_censored(fitted, lower, upper, is_discrete=is_discrete)
        return self._of_family(fitted, ends[0], is_discrete)

    def _of_family(self, fitted: Any, values: NDArray[Any], is_discrete: bool) -> Any:
        from scipy.special import betaincinv

        if fitted._family._definition.is_circular and np.isinf(fitted.support()).all():
            values = _wrapped(values, fitted)
        sample = self._empirical(values)
        histogram = sample.histogram(is_discrete)
        x = _grid(histogram.edges[0], histogram.edges[-1], is_discrete)
        term = self._family_term(fitted._family, "logpdf", x)
        curve = self._density_curve("fit", x, *self._log_values(term))
        observed, positions = sample.qq_points()
        tails = np.array([[1 - self._level], [1 + self._level]]) / 2
        ranks = sample.size * positions + 0.5, sample.size * (1 - positions) + 0.5
        quantiles, band = fitted.ppf(positions), fitted.ppf(betaincinv(*ranks, tails))

        figure, (left, *right) = self._figure(2)
        panels.draw_density(left, histogram, curve, is_discrete, "value")
        label = f"{percent(self._level)} range under the fit"
        for axes in right:
            panels.draw_quantiles(axes, quantiles, observed, None if is_discrete else band, label)
        return figure

    def _of_censored(self, fitted: Any, lower: Array, upper: Array, *, is_discrete: bool) -> Any:
        weights = self._density.data.weights
        weights = np.ones(len(lower)) if weights is None else weights
        estimate = survival(lower, upper, weights, is_discrete)
        ends = np.concatenate([lower[weights > 0], upper[weights > 0]])
        low, high = ends[np.isfinite(ends)].min(), ends[np.isfinite(ends)].max()
        margin = 0.05 * (high - low) or 0.5 * abs(low) or 0.5
        x = _grid(max(low - margin, fitted.support()[0]), high + margin, is_discrete)
        logs, gradients = self._log_values(self._family_term(fitted._family, "logsf", x))
        band = self._log_band(gradients)
        if band is not None:  # on the scale of the log of the cumulative hazard
            band = np.exp(logs * np.exp(np.nan_to_num(band / logs)))
        curve = panels.Curve("fit", x, np.exp(logs), band, self._band_label)
        middles = estimate.starts / 2 + estimate.ends / 2
        positions = np.cumsum(estimate.masses) - estimate.masses / 2
        min_mass = 0.1 * weights[weights > 0].min() / weights.sum()  # less is EM's residual error
        is_shown = np.isfinite(middles) & (estimate.masses > min_mass)
        shown = np.flatnonzero(is_shown)[:: 1 + is_shown.sum() // (5 * _POINTS)]
        quantiles = fitted.ppf(positions[shown]) if shown.size else np.zeros(0)

        figure, (left, *right) = self._figure(2)
        panels.draw_survival(left, estimate, curve, is_discrete)
        for axes in right:
            panels.draw_quantiles(axes, quantiles, middles[shown], None, "")
        return figure

    def _of_function(self, name: str, values: NDArray[Any]) -> Any:
        """Plot a function of one column. Integer data may be counts, so only integers are used."""
        if not np.isfinite(values).all():
            raise ProbadError(f"plot() cannot draw {name}, which has NaN or infinite values.")
        sample, (rows,) = self._empirical(values), self._density.terms_with(TermRole.ROWS)
        is_discrete = bool((sample.values % 1 == 0).all())
        histogram = sample.histogram(is_discrete)
        # Beyond the data it may be undefined.
        low, high = histogram.edges[[0, -1]].clip(*sample.values[[0, -1]])
        x = _grid(low, high, is_discrete)
        given = x if values.dtype.kind == "f" else x.astype(values.dtype)
        logs, gradients = self._log_values(rows.rebind({name: Column(given)}))
        widths = np.gradient(x) if len(x) > 1 else np.ones(1)
        peak = logs[np.isfinite(logs)].max(initial=-math.inf)
        masses = np.nan_to_num(np.exp(logs - peak), posinf=0.0) * widths
        log_mass, label = peak + np.log(masses.sum() / (1 - histogram.outside)), "fit"
        if not _PLAUSIBLE_MASS[0] < np.exp(log_mass) < _PLAUSIBLE_MASS[1]:
            # Constants were left out, or it is the intensity of an extended fit.
            logs, label = logs - log_mass, "fit, scaled to the data's area"
            gradients = gradients - masses @ gradients / masses.sum()
        figure, (axes,) = self._figure(1)
        curve = self._density_curve(label, x, logs, gradients)
        panels.draw_density(axes, histogram, curve, is_discrete, name)
        return figure

    def _figure(self, columns: int) -> tuple[Any, NDArray[Any]]:
        """Return the figure and its panels, of which a user's `ax` takes only the first."""
        title, codes = f"Fit of {self._density.name}", [p.code for p in self._optimum.problems]
        if self._is_subsample:
            title += f", with a sample of {len(next(iter(self._columns.values()))):,} rows"
        figure, grid = panels.new_figure(title, codes, 1, columns, ax=self._ax)
        return figure, grid[0]

    def _empirical(self, values: NDArray[Any]) -> WeightedSample:
        weights, size = self._density.data.weights, self._density.nobs or 0.0
        if weights is not None and (self._density.weight_kind == "sampling" or self._is_subsample):
            size = 1 / np.square(weights / weights.sum()).sum()  # Kish's effective size
        return WeightedSample(values.astype(np.float64, copy=False), weights, size)

    def _family_term(self, family: Family, kernel: str, x: Array) -> Term:
        variate = "k" if family._definition.formulas.is_discrete else "x"
        return family_term(family, kernel, self._density.layout, {variate: Column(x)})

    def _log_values(self, term: Term) -> tuple[Array, Array]:
        """Return each row's value, and its gradient times the covariance factor."""
        theta = self._theta[term.entries]
        logs = term.row_sum.row_values(theta)
        gradients = np.zeros((len(logs), self._cov_factor.shape[1]))
        if theta.size and self._optimum.is_trusted.all():
            jacobian = term.row_sum.row_gradients(theta, range(len(logs)))
            gradients = jacobian @ self._cov_factor[term.entries]
        return logs, np.where(np.isfinite(logs)[:, None], gradients, 0.0)

    def _log_band(self, gradients: Array) -> Array | None:
        """Return the offsets of a logarithm's Wald interval, or None if an error is undefined."""
        if not (gradients.size and self._optimum.is_trusted.all()):
            return None
        return np.outer([-self._z, self._z], np.linalg.norm(gradients, axis=1))

    def _density_curve(self, label: str, x: Array, logs: Array, gradients: Array) -> panels.Curve:
        """Make the band symmetric, since the log's error is unbounded at the support's edge."""
        y, offsets = np.exp(logs), self._log_band(gradients)
        band = None if offsets is None else (y * (1 + offsets)).clip(0)
        return panels.Curve(label, x, y, band, self._band_label)


def _grid(low: float, high: float, is_discrete: bool) -> Array:
    if is_discrete:
        return np.unique(np.linspace(math.ceil(low), math.floor(high), _POINTS).round())
    return np.unique(np.linspace(low, high, _POINTS))


def _wrapped(values: Array, fitted: Any) -> Array:
    """Wrap angles into the period of a circular family that contains its quantiles."""
    parameters = fitted._family._definition.parameters
    radian = next(fitted._params[each.name] for each in parameters if each.sets_period)
    low, high = fitted.ppf(0.5) - math.pi * radian, fitted.ppf(0.5) + math.pi * radian
    return low + (values - low) % (high - low)
