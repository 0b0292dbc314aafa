"""The figure of a fit: its data against the fitted distribution, with the delta method's band."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.backends.arguments import Column
from probad.backends.hardware import CPU
from probad.data.names import listing
from probad.distributions._core.family import Family
from probad.errors import ProbadError
from probad.inference.intervals.confint import normal_quantile
from probad.inference.optimum import Optimum
from probad.inference.report.figures import new_figure, percent, pyplot
from probad.modeling.families import family_term
from probad.modeling.terms import Term
from probad.plotting import panels
from probad.plotting.empirical import Empirical
from probad.plotting.survival import survival

_POINTS = 400
# The mass over the data's range that a function can have if it is a density.
_PLAUSIBLE_MASS = (0.3, 1.05)


def fit_figure(optimum: Optimum, level: float) -> Any:
    return _FitFigure(optimum, level).draw()


class _FitFigure:
    def __init__(self, optimum: Optimum, level: float) -> None:
        self._density = density = optimum.model
        self._optimum, self._level, self._z = optimum, level, normal_quantile(level)
        self._theta = optimum.theta
        self._cov_factor = optimum.theta_cov_factor
        self._family = density.family if isinstance(density.family, Family) else None
        arguments = density.data.arguments.items()
        self._columns = {name: a.values for name, a in arguments if isinstance(a, Column)}
        self._is_of_sample = bool(density.data.dask and not density.data.dask.is_sample_whole)
        if self._family is None and [c.ndim for c in self._columns.values()] != [1]:
            has = f"the columns {listing(self._columns)}" if self._columns else "no rows"
            has += ", with several numbers in a row" if len(self._columns) == 1 else ""
            raise ProbadError(
                f"plot() draws a family, or a function of one column of numbers, but "
                f"{density.name} has {has}. For a curve of your own, derived() gives values with "
                "their intervals. plot_profile(name) draws any fit's profile."
            )
        pyplot()  # before the work, in case it is missing

    @np.errstate(all="ignore")
    def draw(self) -> Any:
        ends = list(self._columns.values())
        if self._family is None:
            return self._of_function(*next(iter(self._columns.items())))
        fitted = self._family(**self._density.layout.values(self._theta))
        is_discrete = self._family._definition.formulas.is_discrete
        if len(ends) == 2 and (ends[0] != ends[1]).any():
            return self._of_censored(fitted, *ends, is_discrete=is_discrete)
        return self._of_family(fitted, ends[0], is_discrete)

    def _of_family(self, fitted: Any, values: NDArray[Any], is_discrete: bool) -> Any:
        from scipy.special import betaincinv

        if fitted._family._definition.is_circular and np.isinf(fitted.support()).all():
            low, high = _one_turn(fitted)
            values = low + (values - low) % (high - low)
        sample = self._sample(values)
        histogram = sample.histogram(is_discrete)
        x = _grid(histogram.edges[0], histogram.edges[-1], is_discrete)
        curve = self._density_curve("fit", x, *self._logs(self._family_term("logpdf", x)))
        observed, positions = sample.thinned()
        tails = np.array([[1 - self._level], [1 + self._level]]) / 2
        ranks = sample.size * positions + 0.5, sample.size * (1 - positions) + 0.5
        quantiles, band = fitted.ppf(positions), fitted.ppf(betaincinv(*ranks, tails))

        figure, (left, right) = self._figure(2)
        panels.draw_density(left, histogram, curve, is_discrete)
        left.set_xlabel(_axis_label("value", histogram.hidden))
        label = f"{percent(self._level)} range under the fit"
        panels.draw_quantiles(right, quantiles, observed, None if is_discrete else band, label)
        return figure

    def _of_censored(self, fitted: Any, lower: Array, upper: Array, *, is_discrete: bool) -> Any:
        weights = self._density.data.weights
        weights = np.ones(len(lower)) if weights is None else weights
        estimate = survival(lower, upper, weights, is_discrete)
        ends = np.concatenate([lower[weights > 0], upper[weights > 0]])
        low, high = ends[np.isfinite(ends)].min(), ends[np.isfinite(ends)].max()
        margin = 0.05 * (high - low) or 0.5 * abs(low) or 0.5
        x = _grid(max(low - margin, fitted.support()[0]), high + margin, is_discrete)
        logs, slopes = self._logs(self._family_term("logsf", x))
        band = self._spread(slopes)
        if band is not None:  # on the scale of the log of the cumulative hazard
            band = np.exp(logs * np.exp(np.nan_to_num(band / logs)))
        curve = panels.Curve("fit", x, np.exp(logs), band, self._band_label())
        middles = estimate.starts / 2 + estimate.ends / 2
        positions = np.cumsum(estimate.masses) - estimate.masses / 2
        least = 0.1 * weights[weights > 0].min() / weights.sum()  # less is left by the iteration
        is_seen = np.isfinite(middles) & (estimate.masses > least)
        seen = np.flatnonzero(is_seen)[:: 1 + is_seen.sum() // (5 * _POINTS)]
        quantiles = fitted.ppf(positions[seen]) if seen.size else np.zeros(0)

        figure, (left, right) = self._figure(2)
        panels.draw_survival(left, estimate, curve, is_discrete)
        left.set_xlabel("value")
        panels.draw_quantiles(right, quantiles, middles[seen], None, "")
        return figure

    def _of_function(self, name: str, values: NDArray[Any]) -> Any:
        """Whole numbers may be counts, so the function is then asked about no others."""
        sample, rows = self._sample(values), self._density.parts[0]
        is_discrete = bool((sample.values % 1 == 0).all())
        histogram = sample.histogram(is_discrete)
        # Beyond the data it may be undefined.
        low, high = histogram.edges[[0, -1]].clip(*sample.values[[0, -1]])
        x = _grid(low, high, is_discrete)
        given = x if values.dtype.kind == "f" else x.astype(values.dtype)
        assert rows.remake is not None
        data = self._density.data.arguments | {name: Column(given)}
        logs, slopes = self._logs(rows.remake(data=data, weights=None, hardware=CPU))
        widths = np.gradient(x) if len(x) > 1 else np.ones(1)
        peak = logs[np.isfinite(logs)].max(initial=-math.inf)
        masses = np.nan_to_num(np.exp(logs - peak), posinf=0.0) * widths
        log_mass, label = peak + np.log(masses.sum() / (1 - histogram.hidden)), "fit"
        if not _PLAUSIBLE_MASS[0] < np.exp(log_mass) < _PLAUSIBLE_MASS[1]:
            # Constants were left out, or it is the intensity of an extended fit.
            logs, label = logs - log_mass, "fit, scaled to the data's area"
            slopes = slopes - masses @ slopes / masses.sum()
        figure, (axes,) = self._figure(1)
        curve = self._density_curve(label, x, logs, slopes)
        panels.draw_density(axes, histogram, curve, is_discrete)
        axes.set_xlabel(_axis_label(name, histogram.hidden))
        return figure

    def _figure(self, columns: int) -> tuple[Any, NDArray[Any]]:
        title, problems = f"Fit of {self._density.name}", self._optimum.problems
        if self._is_of_sample:
            title += f", with a sample of {len(next(iter(self._columns.values()))):,} rows"
        figure, grid = new_figure(title, problems, 1, columns)
        return figure, grid[0]

    def _sample(self, values: NDArray[Any]) -> Empirical:
        weights, size = self._density.data.weights, self._density.nobs or 0.0
        if weights is not None and (self._density.weight_kind == "sampling" or self._is_of_sample):
            size = 1 / np.square(weights / weights.sum()).sum()  # Kish's effective size
        return Empirical(values.astype(np.float64, copy=False), weights, size)

    def _family_term(self, kernel: str, x: Array) -> Term:
        assert self._family is not None
        variate = "k" if self._family._definition.formulas.is_discrete else "x"
        return family_term(self._family, kernel, self._density.layout, {variate: Column(x)})

    def _logs(self, term: Term) -> tuple[Array, Array]:
        """Each row's value, and its slopes along the columns of the covariance's root."""
        own = self._theta[term.entries]
        logs = term.row_sum.row_values(own)
        slopes = np.zeros((len(logs), self._cov_factor.shape[1]))
        if own.size and self._optimum.is_trusted.all():
            slopes = (
                term.row_sum.row_gradients(own, range(len(logs))) @ self._cov_factor[term.entries]
            )
        return logs, np.where(np.isfinite(logs)[:, None], slopes, 0.0)

    def _spread(self, slopes: Array) -> Array | None:
        """How far a logarithm's interval reaches down and up. None if an error is withheld."""
        if not (slopes.size and self._optimum.is_trusted.all()):
            return None
        return np.outer([-self._z, self._z], np.linalg.norm(slopes, axis=1))

    def _density_curve(self, label: str, x: Array, logs: Array, slopes: Array) -> panels.Curve:
        """Symmetric, since beside an edge of the support the logarithm's error has no limit."""
        y, spread = np.exp(logs), self._spread(slopes)
        band = None if spread is None else (y * (1 + spread)).clip(0)
        return panels.Curve(label, x, y, band, self._band_label())

    def _band_label(self) -> str:
        return f"{percent(self._level)} confidence"


def _grid(low: float, high: float, is_discrete: bool) -> Array:
    if is_discrete:
        return np.unique(np.linspace(math.ceil(low), math.floor(high), _POINTS).round())
    return np.unique(np.linspace(low, high, _POINTS))


def _one_turn(fitted: Any) -> tuple[float, float]:
    """The turn of a circular family that its quantiles lie in."""
    parameters = fitted._family._definition.parameters
    radian = next(fitted._params[each.name] for each in parameters if each.sets_period)
    return fitted.ppf(0.5) - math.pi * radian, fitted.ppf(0.5) + math.pi * radian


def _axis_label(name: str, hidden: float) -> str:
    return f"{name} ({100 * hidden:.2g}% of the data lie further out)" if hidden else name
