"""Funnels, curved ridges, heavy tails, skews, several modes and extreme units."""

import numpy as np
from scipy import optimize, stats

import probad as pb
from benchmarks.hard_posteriors.case import LEVELS, Case, by_quadrature, identity


def _closed_form(log_density, parameters, data, **marginals):
    quantiles = {name: each.ppf(LEVELS) for name, each in marginals.items()}
    return Case(log_density, parameters, data, lambda: quantiles)


def _funnel(width, v, x):
    return -0.5 * ((v / width) ** 2 + len(x) * v + (x @ x) * np.exp(-v))


def funnel(size, width):
    """Neal's funnel, in which v is the log of the other entries' variance."""
    parameters = {"v": pb.real(), "x": pb.real(shape=size)}
    return _closed_form(_funnel, parameters, {"width": width}, v=stats.norm(0, width))


def _banana(curvature, x, y):
    return -0.5 * (x * x + ((y - curvature * x * x) ** 2).sum())


def banana(size, curvature):
    parameters = {"x": pb.real(), "y": pb.real(shape=size)}
    return _closed_form(_banana, parameters, {"curvature": curvature}, x=stats.norm())


def _independent_t(df, x):
    return -0.5 * (df + 1) * np.log1p(x * x / df).sum()


def independent_t(size, df):
    return _closed_form(_independent_t, {"x": pb.real(shape=size)}, {"df": df}, x=stats.t(df))


def half_cauchy(size):
    parameters = {"x": pb.positive(shape=size)}
    return _closed_form(_independent_t, parameters, {"df": 1.0}, x=stats.halfcauchy())


def _multivariate_t(df, precision, x):
    return -0.5 * (df + len(x)) * np.log1p(x @ precision @ x / df)


def multivariate_t(size, df):
    lags = np.abs(np.subtract.outer(range(size), range(size)))
    data = {"df": df, "precision": np.linalg.inv(0.9**lags)}
    return _closed_form(_multivariate_t, {"x": pb.real(shape=size)}, data, x=stats.t(df))


def _gamma(shape, x):
    return ((shape - 1) * np.log(x) - x).sum()


def gamma(size, shape):
    parameters = {"x": pb.positive(shape=size)}
    return _closed_form(_gamma, parameters, {"shape": shape}, x=stats.gamma(shape))


def _separated(x, a, b):
    prior = -np.log1p((a / 10) ** 2) - np.log1p((b / 2.5) ** 2)
    return prior - np.logaddexp(0.0, -np.sign(x) * (a + b * x)).sum()


def separated_logistic():
    """Complete separation, so that the slope has the tail of its Cauchy prior."""
    x = np.linspace(-1.9, 2.3, 12)

    def marginal(a, log_b):
        b = np.exp(log_b)
        rows = np.logaddexp(0, -np.sign(x) * (a[..., None] + b[..., None] * x)).sum(axis=-1)
        return log_b - np.log1p((a / 10) ** 2) - np.log1p((b / 2.5) ** 2) - rows

    axes = {"a": (0, 3, identity), "b": (2, 0.05, np.exp)}
    parameters = {"a": pb.real(), "b": pb.positive()}
    return Case(_separated, parameters, {"x": x}, lambda: by_quadrature(marginal, axes, 401, 7, 1))


def _no_events(events, base, effect):
    return events * base - np.exp(base) - np.exp(base + effect) - np.log1p((effect / 2.5) ** 2)


def no_events(events=9.0):
    """Poisson counts with none in the treated arm, so the log rate ratio has one Cauchy tail."""

    def marginal(effect):
        return -events * np.logaddexp(0, effect) - np.log1p((effect / 2.5) ** 2)

    return Case(
        _no_events,
        {"base": pb.real(), "effect": pb.real()},
        {"events": events},
        lambda: by_quadrature(marginal, {"effect": (-5, 3, identity)}, 1001, 12),
    )


def _collinear(y, x, intercept, metres, feet):
    residuals = y - intercept - metres * x - feet * x / 0.3048
    return -0.5 * (residuals @ residuals) - np.log1p(metres * metres)


def collinear(rows=25):
    """One predictor in two units. Only one slope has a prior, so a narrow ridge has its tails."""
    x = np.linspace(0, 2, rows)
    data = {"y": np.random.default_rng(26).normal(1 + 2 * x), "x": x}
    parameters = {name: pb.real() for name in ("intercept", "metres", "feet")}
    return _closed_form(_collinear, parameters, data, metres=stats.cauchy())


def _line(y, x, a, b, sigma):
    residuals = (y - a - b * x) / sigma
    return -0.5 * (residuals @ residuals) - (len(y) + 1) * np.log(sigma)


def line(rows, *, x_range=(-1, 1), level=0.0, noise=1.0, seed=0):
    """A regression under Jeffreys' prior, in any units. With few rows it is a funnel."""
    x, df = np.linspace(*x_range, rows), rows - 2
    y = np.random.default_rng(seed).normal(level + noise * (x - x.mean()) / x.std(), noise)
    fit = stats.linregress(x, y)
    squares = ((y - y.mean() - fit.slope * (x - x.mean())) ** 2).sum()
    quantiles = {
        "a": stats.t(df, fit.intercept, fit.intercept_stderr).ppf(LEVELS),
        "b": stats.t(df, fit.slope, fit.stderr).ppf(LEVELS),
        "sigma": np.sqrt(squares / stats.chi2(df).isf(LEVELS)),
    }
    parameters = {"a": pb.real(), "b": pb.real(), "sigma": pb.positive()}
    return Case(_line, parameters, {"y": y, "x": x}, lambda: quantiles)


def _scaled_t(centres, scales, x):
    return -5.5 * np.log1p(((x - centres) / scales) ** 2 / 10).sum()


def mixed_units(size, decades):
    """Independent t variables whose scales span many decades, each 30 scales from 0."""
    scales = np.logspace(decades / 2, -decades / 2, size)
    data, first = {"centres": 30 * scales, "scales": scales}, stats.t(10, 30 * scales[0], scales[0])
    return _closed_form(_scaled_t, {"x": pb.real(shape=size)}, data, x=first)


def _two_modes(weight, width, x):
    wide, narrow = (x + 1) / width, (x - 1) / (width / 3)
    log_odds = np.log(weight / (1 - weight)) + len(x) * np.log(3.0)
    return np.logaddexp(-0.5 * (wide @ wide), log_odds - 0.5 * (narrow @ narrow))


def two_modes(size, weight, width):
    """A normal at -1, and one a third as wide at 1 that has the probability `weight`."""

    def excess(x, level):
        parts = stats.norm.cdf(x, [-1, 1], [width, width / 3])
        return parts @ [1 - weight, weight] - level

    quantiles = {"x": np.array([optimize.brentq(excess, -20, 20, (each,)) for each in LEVELS])}
    data = {"weight": weight, "width": width}
    return Case(_two_modes, {"x": pb.real(shape=size)}, data, lambda: quantiles)
